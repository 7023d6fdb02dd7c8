"""The counter as the two frame loops of `runtime` call it."""

import time
from collections.abc import Callable, Iterable, Sequence

from ..core.arrays import Image, TrackRows
from ..core.spans import ASSUMED_FPS
from ..core.table import Table
from .intervals import EVERY_SECONDS, Counts
from .outputs import VIEWS, counting_for
from .recording import Recording
from .request import Request

__all__ = ["EVERY_SECONDS", "VIEWS", "LiveCounting", "RecordedCounting", "Request", "recording_name"]


class LiveCounting:
    def __init__(self, request: Request, classes: Sequence[str], fps: float, source: str) -> None:
        self.counting, self.first, self.last = counting_for(request, classes, fps, source), 0.0, time.time()
        self.wait = lambda now: self.counting.wait(now - self.last)
        self.close, self.summary = self.counting.finish, self.counting.summary

    def see(self, rows: TrackRows, size: tuple[int, int], now: float, image: Callable[[], Image]) -> None:
        self.first, self.last = self.first or now, now
        self.counting.update(rows, None, size, now - self.first, now)
        if self.counting.wants_view:
            self.counting.add_view(image())

    def totals(self) -> Counts:
        return self.counting.counts


class RecordedCounting:
    def __init__(
        self, request: Request, tracks: Table, source: str, start: float | None, views: Iterable[Image] = ()
    ) -> None:
        name, _, digest = source.rpartition("#")
        recording = Recording(name, digest, first=tracks.first, start=start)
        counting = counting_for(request, tracks.classes, tracks.fps or ASSUMED_FPS, recording)
        counting.update_table(tracks)
        for view in views:
            counting.add_view(view)
        counting.finish()
        self.summary = counting.summary


def recording_name(name: str, digest: str) -> str:
    return f"{name}#{digest}"
