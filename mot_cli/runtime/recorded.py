"""Runs a pipeline on a recording, and stores its boxes in chunks as they come."""

from collections.abc import Callable
from contextlib import closing

from ..core.chunks import ChunkWriter
from ..core.detection_settings import ALL
from ..core.spans import ASSUMED_FPS, Span
from ..core.table import Basis
from ..media.frames import Missing
from ..media.location import Location
from ..media.sources import Source
from .pipeline import Pipeline, Result


def record(
    source: Source,
    span: Span,
    pipeline: Pipeline,
    detections: ChunkWriter | None,
    tracks: ChunkWriter | None,
    each: Callable[[Result], None],
    time_before: float | None = None,
) -> list[int]:
    """Returns the number of frames of each Basis. `time_before` is the time at which an earlier run stopped."""
    frames = [0] * len(Basis)
    before = Missing(span[0] - 1, time_before, source.size)
    gaps = None if pipeline.schedule.rate == ALL else pipeline.schedule.longest_gap
    with closing(pipeline.run(source.frames(span, gaps), after=before, last=span[1])) as results:
        for result in results:
            number, time, seen = result.frame.number, result.frame.timestamp, not result.skipped
            if detections:
                detections.add_boxes(number, time, result.detections, result.basis, seen)
            if tracks:
                tracks.add(number, time, result.tracks, result.basis, seen)
            frames[result.basis] += 1
            each(result)
    for writer in filter(None, (detections, tracks)):
        writer.flush()
    return frames


def notes_on(frames: list[int], compressed: bool) -> list[str]:
    """What a summary must say of a run with so many frames of each Basis."""
    texts = {
        Basis.ORIGINAL: "were done by the original model" if compressed else "",
        Basis.UNRELIABLE: "are unreliable, as the compressed model disagrees with its original",
        Basis.LOST: "are lost to damage, and their time is left unobserved",
    }
    return [
        f"{frames[basis]} of {sum(frames)} frames {text}" for basis, text in texts.items() if text and frames[basis]
    ]


def rate_notes(location: Location, fps: float | None) -> list[str]:
    """Pictures have no clock, and a wrong rate changes every lifetime and dwell."""
    assumed = location.images and not (fps or location.fps)
    return [f"pictures have no frame rate, so {ASSUMED_FPS:g} is assumed; give --fps"] if assumed else []
