"""Counting one source into its files: a recording all at once, or a live one frame by frame."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import FRAME, Image, TrackRows
from ..core.errors import MotError
from ..core.files import PREFIX
from ..core.spans import ASSUMED_FPS
from ..core.table import Table
from ..core.zones import EXAMPLE, Zones
from ..formats.cells import as_cell, as_utc
from . import sheet
from .counter import Counter, Interval

EVERY_SECONDS = 60.0
VIEWS = 7
FRAMES_AT_ONCE = 100_000


@dataclass(frozen=True)
class Request:
    """What to count, and where it goes. Making one checks it, before any time is spent."""

    zones: Zones
    counts: Path | None = None
    heatmap: Path | None = None
    every: float = EVERY_SECONDS
    camera: str = ""

    def __post_init__(self) -> None:
        if not self.zones and (self.counts or not self.heatmap):
            raise MotError(f"no zones to count in: give --zone, or add to mot.toml a [zones] table such as {EXAMPLE}")
        if not 1 <= self.every < math.inf:
            raise MotError(f"--every is 1 second or more, not {self.every:g}")
        if self.counts:
            sheet.check_sheet(self.counts)
        if self.heatmap:
            from .heat import check_heatmap

            check_heatmap(self.heatmap)


class Counting:
    """What recordings and live sources share. `source` is the name in the file, and must hold no password."""

    def __init__(self, request: Request, classes: Sequence[str], fps: float, source: str) -> None:
        self.request, self.source = request, source
        self.counter = Counter(request.zones, classes, fps, request.every)

    def totals(self) -> dict[str, dict[str, dict[str, Any]]]:
        """Each zone's figures by class, over all the intervals that are over."""
        found: dict[str, dict[str, dict[str, Any]]] = {zone: {} for zone in self.request.zones}
        for zone, name, figures in self.counter.figures(self.counter.total, self.counter.total_observed):
            found[zone][name] = figures
        return found

    def summary(self) -> list[str]:
        """A line for each zone and class."""
        return [
            f"{zone}, {name}: " + ", ".join(f"{key.replace('_', ' ')} {value:g}" for key, value in figures.items())
            for zone, name, figures in self.counter.figures(self.counter.total, self.counter.total_observed)
        ]

    def _rows(self, intervals: Iterable[Interval], times: Callable[[float], dict[str, Any]]) -> list[dict[str, Any]]:
        names = {"camera": as_cell(self.request.camera), "source": as_cell(self.source)}
        return [
            {**times(interval.start), "seconds_observed": round(interval.observed, 2), **names, **figures}
            | {"zone": as_cell(zone), "class": as_cell(name)}
            for interval in intervals
            for zone, name, figures in self.counter.figures(interval.tally, interval.observed)
        ]

    def _draw(self, views: Iterable[Image], size: tuple[int, int]) -> None:
        if self.request.heatmap:
            from .heat import shrunk, write_heatmap

            # Where there are bodies, heads would show the same people a second time.
            parts = self.counter.parts
            seconds = self.counter.heat[parts if parts.all() else ~parts].sum(axis=0)
            write_heatmap(self.request.heatmap, seconds, self.request.zones, [shrunk(v, size) for v in views], size)


class LiveCounting(Counting):
    """Each interval's rows are appended as soon as it is over. Times are UTC, as `time.time` gives them."""

    def __init__(self, request: Request, classes: Sequence[str], fps: float, source: str) -> None:
        super().__init__(request, classes, fps, source)
        self._views: deque[Image] = deque(maxlen=VIEWS)
        self._viewed = -math.inf
        self._size = (1, 1)

    def see(self, rows: TrackRows, size: tuple[int, int], now: float, image: Callable[[], Image]) -> None:
        self._size = size
        if self.request.heatmap and abs(now - self._viewed) >= self.request.every / VIEWS:
            self._views.append(image().copy())
            self._viewed = now
        self._write(self.counter.see(rows, np.array([len(rows)]), np.array([now]), size))

    def wait(self, now: float) -> None:
        """Call this now and then while no frames come."""
        self._write(self.counter.wait(now))

    def close(self) -> None:
        self._write(self.counter.finish())

    def _write(self, intervals: list[Interval]) -> None:
        if intervals and self.request.counts:
            sheet.append(self.request.counts, self._rows(intervals, lambda start: {"utc": as_utc(start)}))
        if intervals and self._views:
            self._draw(self._views, self._size)


class RecordedCounting(Counting):
    """Counts a whole table. `start` is the UTC time of frame 1, where known; `views` are frames for the heat map."""

    def __init__(
        self, request: Request, tracks: Table, source: str, start: float | None, views: Iterable[Image] = ()
    ) -> None:
        assert tracks.size, "zones are shares of the picture"
        super().__init__(request, tracks.classes, tracks.fps or ASSUMED_FPS, f"{source}:{tracks.first}-{tracks.last}")
        origin = start or 0.0

        def times(at: float) -> dict[str, Any]:
            return {"utc": "" if start is None else as_utc(at), "offset": f"{max(at - origin, 0):.3f}"}

        rows = self._rows(self._intervals(tracks, origin), times)
        if request.counts:
            sheet.merge(request.counts, rows)
        self._draw(views, tracks.size)

    def _intervals(self, tracks: Table, origin: float) -> Iterator[Interval]:
        for first in range(tracks.first, tracks.last + 1, FRAMES_AT_ONCE):
            part = tracks.between(first, first + FRAMES_AT_ONCE - 1)
            numbers = np.arange(part.first, part.last + 1)
            ends = np.searchsorted(part.rows[:, FRAME], numbers, "right")
            times = (numbers - 1) * self.counter.period if part.timestamps is None else part.timestamps
            yield from self.counter.see(part.rows, ends, times + origin, part.size or (1, 1))
        yield from self.counter.finish()


def recording_name(name: str, digest: str) -> str:
    """For the `source` column, where it tells two recordings of one name apart."""
    return f"{name}#{digest.removeprefix(PREFIX)[:12]}"
