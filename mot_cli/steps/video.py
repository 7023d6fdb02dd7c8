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
from .counting import request_for

if TYPE_CHECKING:
    from ..core.table import Table
    from ..counting.request import Request


def blurred_in(record: Record, context: Context) -> "list[Table]":
    """After `--blur`, what every picture that a later stage makes must hide too."""
    digests = (record.get("detections"), record.get("tracks")) if record.get("blur") else ()
    return [context.table(digest) for digest in digests if digest is not None]


def check_video(video: Place | None, clip: Clip | None) -> None:
    check_video_name(video)
    if video and not (clip and clip.digest):
        raise MotError("--video needs a SOURCE with pictures")


def zones_to_draw(video: Place | None, record: Record | None, context: Context) -> "Request | None":
    """The record's or the camera's, if there are any and there is a video."""
    if not (video and context.setting("zones", None, record)):
        return None
    return request_for(None, None, None, None, record, context)


def draw_tracks(
    tracks: str,
    clip: Clip,
    output: Path,
    paired: list[int] | None,
    context: Context,
    blurred: str | None = None,
    counting: "Request | None" = None,
    detections: str | None = None,
) -> None:
    """`paired` are the class indices of bound bodies and parts. `blurred` is the digest of the detections to hide.

    The zones of `counting` are drawn with their counts, which the `detections` of the tracks make more exact.
    """
    zones = counting.zones if counting else None

    def draw(path: Path) -> None:
        from ..media.annotate import write_video

        hidden = context.chunks(blurred) if blurred else None
        source, events = clip.open(), []
        if counting and zones:
            from ..counting.ahead import events_in

            found = context.chunks(detections) if detections else ()
            events = events_in(counting, context.chunks(tracks), found, source.size, source.fps)
        with progress(output.name, sum(chunk.last - chunk.first + 1 for chunk in context.chunks(tracks))) as step:
            write_video(source, context.chunks(tracks), path, step, paired, hidden, zones, events)

    suffix = output.suffix.lower()
    key: dict[str, object] = {"tracks": tracks, "source": clip.digest, "fps": clip.rate, "suffix": suffix}
    key |= {"paired": paired, "blurred": blurred, **clip.corruption.fields}
    if counting and zones:
        key |= {"zones": list(zones.items()), "point": counting.point, "detections": detections}
    result = context.step("video", key, lambda: {"video": context.cache.put_file(draw, suffix)})
    context.cache.copy(result["video"], output)
