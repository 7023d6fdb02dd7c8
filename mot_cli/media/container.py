"""Opening a video file, and when it was recorded."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import av

from ..core.errors import MotError

EARLIEST_YEAR = 2001  # a camera whose clock was never set starts in 1904, 1970 or 2000
# Before PyAV 19, which has no such option, a title that is not UTF-8 would make the whole file unreadable.
ANY_METADATA: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}


@contextmanager
def opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """A video file's container, and its stream of pictures."""
    try:
        # A playlist posing as a video must not make FFmpeg open the network.
        with av.open(str(path), options={"protocol_whitelist": "file"}, **ANY_METADATA) as container:
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise MotError(f"{path}: holds no video that can be decoded")
            yield container, stream
    except av.FFmpegError as error:
        raise MotError(f"{path}: cut off, damaged or not a video ({error.strerror})") from None


def recorded_at(video: Path) -> float | None:
    """The file's `creation_time` in UTC seconds, if it has one that can be believed."""
    with opened(video) as (container, _):
        text = container.metadata.get("creation_time", "")
    with suppress(ValueError):
        moment = datetime.strptime(text, "%Y-%m-%dT%H:%M:%S.%fZ").replace(tzinfo=timezone.utc)
        return moment.timestamp() if moment.year >= EARLIEST_YEAR else None
    return None
