"""Runs a pipeline on stored detections, for a tracker or an identity that needs more than their boxes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np

from ..core.arrays import BOX_COLUMNS, TrackRows
from ..core.table import Basis, Table, stack
from ..media.frames import Frame, Missing
from ..media.sources import Source
from .guard import Found
from .pipeline import Pipeline, Unguarded

NO_DETECTION = Unguarded(lambda _: np.empty((0, BOX_COLUMNS)))
"""For such a pipeline, which is handed its boxes."""
_UNKNOWN_SIZE = 1 << 30, 1 << 30


def tracks_of(
    detections: Iterable[Table], source: Source | None, pipeline: Pipeline, each: Callable[[], None]
) -> Iterator[Table]:
    """A table of tracks for each of the successive tables. Skipped frames get no rows."""
    unfinished: deque[Table] = deque()
    done: deque[tuple[int, TrackRows]] = deque()
    pictures: Iterator[Frame] | None = None
    picture: Frame | None = None

    def finished() -> Iterator[Table]:
        while unfinished and len(done) > unfinished[0].last - unfinished[0].first:
            table = unfinished.popleft()
            rows = stack(done.popleft() for _ in range(table.first, table.last + 1))
            yield replace(table, rows=rows, embeddings=None)

    pipeline.filler = None
    with ExitStack() as opened:
        for table in detections:
            unfinished.append(table)
            size = source.size if source else table.size or _UNKNOWN_SIZE
            for index, (basis, skipped) in enumerate(zip(table.bases().tolist(), table.skips().tolist(), strict=True)):
                number = table.first + index
                frame: Frame = Missing(number, None, size)
                if source and not skipped and basis != Basis.LOST:
                    if pictures is None:
                        pictures = opened.enter_context(closing(source.frames((number, source.unbroken))))
                        picture = next(pictures, None)
                    while picture and picture.number < number:
                        picture = next(pictures, None)
                    frame = picture if picture and picture.number == number else frame
                frame.timestamp = None if table.timestamps is None else float(table.timestamps[index])
                results = pipeline.skip(frame) if skipped else pipeline.take(Found(frame, table.as_detected(number)))
                done += [(result.frame.number, result.tracks) for result in results]
                each()
            yield from finished()
    done += [(result.frame.number, result.tracks) for result in pipeline.finish()]
    yield from finished()
