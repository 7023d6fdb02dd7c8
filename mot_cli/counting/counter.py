"""Counts by interval of time, from frames of tracks as they come."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ..core.arrays import CLASS, ID, X1, X2, Y1, Y2, TrackRows
from ..core.classes import PARTS
from ..core.zones import Zones
from . import rules
from .rules import Floats, Indices

BODY_MARGIN, PART_MARGIN = 0.2, 1.25  # in box heights; either is about 30 cm
OUTAGE_SECONDS = 2.0  # a longer wait for a frame is time that was not observed
MAX_EMPTY_INTERVALS = 10_000  # a longer gap is a clock being set
HEAT_CELLS = 128
EDGE = 1e-6


@dataclass(frozen=True)
class Interval:
    start: float
    observed: float
    """Seconds of it that frames covered."""
    tally: Floats
    """By zone, class and `rules` column."""


class Counter:
    """Times are seconds on one clock, and intervals start at multiples of `every`."""

    def __init__(self, zones: Zones, classes: Sequence[str], fps: float, every: float) -> None:
        self.zones, self.classes, self.period, self.every = zones, tuple(classes), 1 / fps, every
        self.parts = np.array([name.lower() in PARTS for name in classes])
        self.heat = np.zeros((len(classes), HEAT_CELLS, HEAT_CELLS))
        """Seconds that people spent in each cell, by class."""
        self.total = self._blank()
        self.total_observed = 0.0
        self._tally, self._observed = self._blank(), 0.0
        self._index: int | None = None
        self._last_time = -np.inf
        self._keys = np.empty(0, np.int64)  # sorted; a key is an id and a class in one number
        self._memory = np.empty((len(zones), 0, rules.MEMORY))

    def see(self, rows: TrackRows, ends: Indices, times: Floats, size: tuple[int, int]) -> list[Interval]:
        """Take some frames, whose rows end at `ends`. Returns the intervals that are over."""
        waits = np.diff(times, prepend=self._last_time)
        weights = np.where((waits > 0) & (waits <= max(OUTAGE_SECONDS, 3 * self.period)), waits, self.period)
        self._last_time = times[-1]
        cuts = [0, *np.flatnonzero(np.diff(self._indices(times))) + 1, len(times)]
        over: list[Interval] = []
        for first, stop in pairwise(cuts):
            over += self.wait(times[first])
            start, frames = ends[first - 1] if first else 0, slice(first, stop)
            self._follow(rows[start : ends[stop - 1]], ends[frames] - start, times[frames], weights[frames], size)
        return over

    def wait(self, now: float) -> list[Interval]:
        """Let time pass. Returns the intervals that are over, unobserved ones too."""
        before, index = self._index, int(self._indices(now))
        if before is None or index == before:
            self._index = index
            return []
        if now - self._last_time > rules.LOST_SECONDS or index > before + 1:
            self._lapse(now)  # what an outage ends belongs to the last interval that was observed
        over = [self._close()]
        if index - before <= MAX_EMPTY_INTERVALS:
            over += [Interval(skipped * self.every, 0.0, self._blank()) for skipped in range(before + 1, index)]
        self._index = index
        return over

    def finish(self) -> list[Interval]:
        """End every track and visit, and the interval that is under way."""
        self._lapse(np.inf)
        return [] if self._index is None else [self._close()]

    def figures(self, tally: Floats, observed: float) -> Iterator[tuple[str, str, dict[str, Any]]]:
        """Each zone and class with its named figures; with none, if nothing was observed."""
        for (zone, corners), by_class in zip(self.zones.items(), tally, strict=True):
            for name, row in zip(self.classes, by_class.tolist(), strict=True):
                if not (observed or any(row)):
                    yield zone, name, {}
                elif len(corners) == 2:
                    counts = int(row[rules.FORWARD]), int(row[rules.BACKWARD])
                    yield zone, name, dict(sorted(zip(directions(corners), counts, strict=True)))
                else:
                    yield zone, name, _area_figures(row, observed)

    def _indices(self, times: Any) -> Any:
        return np.floor(times / self.every + EDGE)

    def _follow(self, rows: TrackRows, ends: Indices, times: Floats, weights: Floats, size: tuple[int, int]) -> None:
        kinds = rows[:, CLASS].astype(np.int64)
        keys = rows[:, ID].astype(np.int64) * len(self.classes) + kinds
        known = np.union1d(self._keys, keys)
        memory = np.zeros((len(self.zones), len(known), rules.MEMORY))
        memory[:, np.searchsorted(known, self._keys)] = self._memory
        self._keys, self._memory = known, memory

        # A body stands on the middle of its lower edge, and a head is at its centre.
        parts, heights = self.parts[kinds], rows[:, Y2] - rows[:, Y1]
        places = np.column_stack([(rows[:, X1] + rows[:, X2]) / 2, rows[:, Y2] - parts * heights / 2]) / size
        places = places.clip(EDGE, 1 - EDGE)
        aspect = size[0] / size[1], 1
        margins = np.where(parts, PART_MARGIN, BODY_MARGIN) * heights
        at_edge = np.minimum(rows[:, :X2], size - rows[:, X2:ID]).min(axis=1) < margins
        points = np.column_stack([places * aspect, margins / size[1], at_edge])
        slots, owners = np.searchsorted(known, keys), known % len(self.classes)
        for corners, remembered, tally in zip(self.zones.values(), memory, self._tally, strict=True):
            shape, before = np.array(corners) * aspect, self.total_observed + self._observed
            rules.follow(shape, points, slots, ends, times, weights, before, owners, remembered, tally, self.period)
        self._lapse(times[-1])
        self._observed += weights.sum()
        column, row = (places * HEAT_CELLS).astype(int).T
        np.add.at(self.heat, (kinds, row, column), np.repeat(weights, np.diff(ends, prepend=0)))

    def _lapse(self, now: float) -> None:
        for remembered, tally in zip(self._memory, self._tally, strict=True):
            rules.lapse(self._keys % len(self.classes), remembered, tally, float(now), self.period)
        alive = self._memory[..., rules.SEEN].any(axis=0)
        self._keys, self._memory = self._keys[alive], np.ascontiguousarray(self._memory[:, alive])

    def _close(self) -> Interval:
        interval = Interval((self._index or 0) * self.every, float(self._observed), self._tally)
        self.total[..., rules.SUMS] += self._tally[..., rules.SUMS]
        self.total[..., rules.MAXIMA] = np.maximum(self.total, self._tally)[..., rules.MAXIMA]
        self.total_observed += interval.observed
        self._tally, self._observed = self._blank(), 0.0
        return interval

    def _blank(self) -> Floats:
        return np.zeros((len(self.zones), len(self.classes), rules.TALLY))


def directions(corners: Sequence[Sequence[float]]) -> tuple[str, str]:
    """What FORWARD and BACKWARD over a line look like in the picture, whichever end was given first."""
    (x0, y0), (x1, y1) = corners
    if abs(x1 - x0) >= abs(y1 - y0):
        return ("down", "up") if x1 > x0 else ("up", "down")
    return ("left", "right") if y1 > y0 else ("right", "left")


def _area_figures(row: list[float], observed: float) -> dict[str, Any]:
    figures: dict[str, Any] = {"entries": int(row[rules.ENTRIES]), "exits": int(row[rules.EXITS])}
    if observed:
        figures |= {"occupancy_mean": round(row[rules.PRESENCE] / observed, 3), "occupancy_max": int(row[rules.PEAK])}
    if row[rules.EXITS]:
        figures["dwell_mean"] = round(row[rules.DWELL] / row[rules.EXITS], 2)
        figures["dwell_max"] = round(row[rules.LONGEST], 2)
    return figures
