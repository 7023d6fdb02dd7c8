"""`--video`: a picture of the tracks."""

from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import MotError
from ..core.files import Place
from ..core.records import Record
from ..core.terminal import progress
from ..media.video_names import check_video_name
from ..workspace.context import Context
from .clips import Clip

if TYPE_CHECKING:
    from ..core.table import Table


def blurred_in(record: Record, context: Context) -> "list[Table]":
    """After `--blur`, what every picture that a later stage makes must hide too."""
    digests = (record.get("detections"), record.get("tracks")) if record.get("blur") else ()
    return [context.table(digest) for digest in digests if digest is not None]


def check_video(video: Place | None, clip: Clip | None) -> None:
    check_video_name(video)
    if video and not (clip and clip.digest):
        raise MotError("--video needs a SOURCE with pictures")


def draw_tracks(
    tracks: str, clip: Clip, output: Path, paired: list[int] | None, context: Context, blurred: str | None = None
) -> None:
    """`paired` are the class indices of bound bodies and parts. `blurred` is the digest of the detections to hide."""

    def draw(path: Path) -> None:
        from ..media.annotate import write_video

        hidden = context.chunks(blurred) if blurred else None
        with progress(output.name, sum(chunk.last - chunk.first + 1 for chunk in context.chunks(tracks))) as step:
            write_video(clip.open(), context.chunks(tracks), path, step, paired, hidden)

    suffix = output.suffix.lower()
    key: dict[str, object] = {"tracks": tracks, "source": clip.digest, "fps": clip.rate, "suffix": suffix}
    key |= {"paired": paired, "blurred": blurred, **clip.corruption.fields}
    result = context.step("video", key, lambda: {"video": context.cache.put_file(draw, suffix)})
    context.cache.copy(result["video"], output)
