"""Rows for the frames that the detector has skipped. All of them have the detection index -1."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..core.arrays import CLASS, DETECTION, FRAME, ID, X2, TrackRows
from ..core.spans import ASSUMED_FPS
from ..core.table import Table, rounded_tracks, stack
from .overlap import Floats

MAX_LEAD_SECONDS = 0.3  # a box goes on at its speed for this long, and a new one is shown this long before it is seen
SPEED_SECONDS = 0.15  # over which a speed is averaged
_CLASSES = 1 << 14  # more than a model may have
_NO_ROWS: TrackRows = np.empty((0, FRAME))


class Filler:
    """Is told the tracks of each detected frame in turn, and gives those of the frames between and after them."""

    def __init__(self, rounds: bool = True) -> None:
        self.rounds = rounds
        self._rows, self._time = _NO_ROWS, 0.0
        self._speeds: Floats | None = None  # of each row's edges, if frames were skipped before it
        self._predicted = False

    def advance(self, rows: TrackRows, time: float, skipped: Sequence[float] = ()) -> list[TrackRows]:
        """Take a detected frame. Returns the rows at the `skipped` times, which lie between it and the last one.

        A track that both have moves on a straight line. One that ends lasts for half of the gap. One that begins
        has the whole gap, since a tracker shows a track only after it has seen it before.
        """
        before, start, speeds = self._rows, self._time, self._speeds
        self._rows, self._time, self._speeds = rows, time, None
        predicted, self._predicted = self._predicted, False
        if not ((len(skipped) or predicted) and (len(before) or len(rows))):
            return [_NO_ROWS] * len(skipped)
        gap = max(time - start, 1e-9)
        earlier, later = _common(before, rows)
        moved = (rows[later, :ID] - before[earlier, :ID]) / gap
        onwards = np.zeros((len(before), ID)) if speeds is None else speeds
        self._speeds = np.zeros((len(rows), ID))
        share = 1.0 if speeds is None else gap / (gap + SPEED_SECONDS)
        self._speeds[later] = _as_shift(onwards[earlier] + share * (moved - onwards[earlier]))
        onwards[earlier] = moved

        spent = np.subtract(skipped, start)
        grid = self._moved(before, onwards, spent)
        if len(earlier) == len(before) == len(rows):
            return list(grid)
        new, half = np.delete(rows, later, axis=0), min(gap / 2, MAX_LEAD_SECONDS)
        new[:, DETECTION] = -1
        between = []
        for each, seconds in zip(grid, (spent + 1e-6).tolist(), strict=True):
            old = each if seconds < half else each[earlier]
            between.append(np.concatenate([old, new]) if gap - seconds < MAX_LEAD_SECONDS else old)
        return between

    def predict(self, time: float) -> TrackRows:
        """The rows of a frame after the last detected one, where there is no later one to wait for."""
        self._predicted = True
        if not len(self._rows):
            return _NO_ROWS
        speeds = np.zeros((len(self._rows), ID)) if self._speeds is None else self._speeds
        return self._moved(self._rows, speeds, np.array([min(time - self._time, MAX_LEAD_SECONDS)]))[0]

    def _moved(self, rows: TrackRows, speeds: Floats, seconds: Floats) -> Floats:
        """(times, rows, columns)."""
        grid = np.empty((len(seconds), len(rows), FRAME))
        grid[:] = rows
        grid[..., :ID] += seconds[:, None, None] * speeds
        grid[..., DETECTION] = -1
        return rounded_tracks(grid) if self.rounds else grid


def _common(before: TrackRows, after: TrackRows) -> tuple[list[int], list[int]]:
    """Where the tracks that both have stand in each. A body and its part may share an id."""
    places = {key: at for at, key in enumerate((after[:, ID] * _CLASSES + after[:, CLASS]).tolist())}
    keys = (before[:, ID] * _CLASSES + before[:, CLASS]).tolist()
    earlier = [at for at, key in enumerate(keys) if key in places]
    return earlier, [places[keys[at]] for at in earlier]


def _as_shift(speeds: Floats) -> Floats:
    """Both corners at their mean speed, since a box that went on shrinking would turn inside out."""
    middle = (speeds[:, :X2] + speeds[:, X2:]) / 2
    return np.concatenate([middle, middle], axis=1)


def filled(tables: Iterable[Table], rounds: bool = True) -> Iterator[Table]:
    """Successive tables of tracks, in which the rows of skipped frames are made anew from those around them."""
    filler = Filler(rounds)
    unfinished: deque[Table] = deque()
    done: deque[tuple[int, TrackRows]] = deque()
    waiting: dict[int, float] = {}

    def finished() -> Iterator[Table]:
        while unfinished and len(done) > unfinished[0].last - unfinished[0].first:
            table = unfinished.popleft()
            yield replace(table, rows=stack(done.popleft() for _ in range(table.first, table.last + 1)))

    for table in tables:
        if table.skipped is None and not waiting:
            if table.last >= table.first:
                filler = Filler(rounds)
                filler.advance(table.between(table.last, table.last).rows[:, :FRAME], _time(table, table.last))
            yield table
            continue
        unfinished.append(table)
        for number, rows in table.by_frame():
            if table.skipped is not None and table.skipped[number - table.first]:
                waiting[number] = _time(table, number)
                continue
            between = filler.advance(rows[:, :FRAME], _time(table, number), list(waiting.values()))
            done += [*zip(waiting, between, strict=True), (number, rows[:, :FRAME])]
            waiting = {}
        yield from finished()
    done += [(number, filler.predict(time)) for number, time in waiting.items()]
    yield from finished()


def _time(table: Table, number: int) -> float:
    if table.timestamps is None:
        return (number - 1) / (table.fps or ASSUMED_FPS)
    return float(table.timestamps[number - table.first])
