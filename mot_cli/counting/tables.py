"""Counts a recording's stored tracks, a chunk at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, TypeAlias

from ..core.arrays import Image
from ..core.spans import ASSUMED_FPS
from ..core.table import Table, side_by_side
from .outputs import VIEWS, RecordedCounting
from .recording import Recording
from .request import Request

if TYPE_CHECKING:
    from ..media.sources import Source

Tables: TypeAlias = Callable[[], Iterable[Table]]
"""Reads successive tables from their start."""

FRAMES_AT_ONCE = 100_000  # a file's few rows may be millions of frames apart


def count_tables(
    request: Request,
    recording: Recording,
    tracks: Tables,
    detections: Tables,
    *,
    source: "Callable[[], Source] | None",
    blur: bool,
    counted: Callable[[Table], Table] = lambda table: table,
) -> RecordedCounting:
    """Count, and write the request's files. `counted` gives the part of a table to count, with its size and rate."""
    tables = map(counted, tracks())
    table = opening = next(tables)
    counting = RecordedCounting(request, opening.classes, opening.fps or ASSUMED_FPS, recording)
    counting.reports_events = bool(request.events)
    for table, found in side_by_side(chain([opening], tables), detections(), FRAMES_AT_ONCE):
        counting.update_table(table, found)
    if request.heatmap and source:
        for view in _views(source(), opening.first, table.last, [tracks, detections] if blur else [tracks], blur):
            counting.add_view(view)
    counting.finish()
    return counting


def _views(source: "Source", first: int, last: int, hidden: Sequence[Tables], strict: bool) -> Iterator[Image]:
    """Some pictures for the heat map, in which the heads of these tracks and detections are hidden."""
    from ..media.privacy import HOLD_SECONDS, still

    frames = list(source.spread(first, last, VIEWS))
    nearby: list[list[Table]] = [[] for _ in frames]
    for table in chain.from_iterable(read() for read in hidden):
        reach = round(HOLD_SECONDS * (table.fps or ASSUMED_FPS))
        for frame, tables in zip(frames, nearby, strict=True):
            if table.first - reach <= frame.number <= table.last + reach:
                part = table.between(frame.number - reach, frame.number + reach)
                tables.append(replace(part, rows=part.rows.copy(), embeddings=None))
    return (still(frame, tables, strict) for frame, tables in zip(frames, nearby, strict=True))
