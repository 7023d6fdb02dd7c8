"""The names that a drawn video may have, and may replace."""

from contextlib import suppress
from pathlib import Path

from ..core.errors import MotError
from ..core.files import Place

VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov")
VIDEO_COMMENT = "drawn by mot"


def check_video_name(video: Place | None) -> None:
    if video and Path(video).suffix.lower() not in VIDEO_SUFFIXES:
        raise MotError(f"{video}: a video's extension is one of {', '.join(VIDEO_SUFFIXES)}")


def check_is_drawn(video: Path) -> None:
    """A video whose name the user did not give is replaced only if an earlier run drew it. Any other may be footage."""
    if video.is_file():
        from .container import opened

        with suppress(MotError), opened(video.absolute()) as (file, _):
            if file.metadata.get("comment") == VIDEO_COMMENT:
                return
        raise MotError(f"{video} would be overwritten, and may be footage; move it, or give --video another folder")
