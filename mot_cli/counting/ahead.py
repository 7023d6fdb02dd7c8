"""A recording's events before it is drawn, so that a video counts each in the frame where it happened."""

from collections.abc import Iterable
from dataclasses import replace

from ..core.table import Table, side_by_side
from .counter import Counter
from .events import Event
from .request import Request
from .tables import FRAMES_AT_ONCE


def events_in(
    request: Request, tracks: Iterable[Table], detections: Iterable[Table], size: tuple[int, int], fps: float
) -> list[Event]:
    """Those that `count` finds, in the order of their times. `size` and `fps` serve where the tracks have none."""
    counter, events = None, []
    for table, found in side_by_side(tracks, detections, FRAMES_AT_ONCE):
        counter = counter or Counter(request.zones, table.classes, table.fps or fps, point=request.point)
        events += counter.update_table(replace(table, size=table.size or size), found)
    return sorted(events + (counter.finish() if counter else []), key=lambda event: event.offset)
