"""The base class of binders, which give a person's body and head (or face) one id."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import CLASS, DETECTION, ID, MAX_BOXES_PER_FRAME, X1, X2, Y1, Y2, TrackRows
from ..core.classes import paired_classes
from ..core.compiled import kernel
from ..core.errors import MotError
from ..core.options import option
from .order import ROOM_PER_ROW, left_to_right
from .overlap import Floats, Indices
from .tracker import Clocked, as_embeddings
from .tracks import MAX_COORDINATE, MIN_SIZE, ROW_COLUMNS

_CLOCK_DECIMALS = 6  # so that timestamps and a frame rate that say the same give the same ids
_HASH = 2654435761  # Knuth's multiplier


@dataclass(frozen=True)
class BinderOptions:
    """Every binder's options extend these."""

    body: str | None = option(None, "the class of the bodies [default: person]")
    part: str | None = option(None, "the class of the parts [default: head, else face]")


class Binder(Clocked):
    """Renumbers a tracker's rows, frame by frame, so that a body and its part share an id. A subclass writes `step`."""

    Options: ClassVar[type] = BinderOptions

    def __init__(self, options: BinderOptions, classes: Sequence[str], fps: float = 30) -> None:
        super().__init__(fps)
        self.options = options
        self.body, self.part = paired_classes(classes, options.body, options.part)
        """Class indices."""
        self.embeddings: Floats | None = None
        """During `step`: one vector for each of the frame's detections, by detection index, if given."""
        self._stepped: float | None = None

    def step(self, bodies: TrackRows, parts: TrackRows, elapsed: float) -> TrackRows:
        """Rows of both classes, with no id twice in one. It may change its arguments, and add or drop predicted rows.

        Frames with neither a body nor a part are skipped; `elapsed` is the seconds since the last call.
        """
        raise NotImplementedError

    def update(
        self, tracks: ArrayLike, *, timestamp: float | None = None, embeddings: ArrayLike | None = None
    ) -> TrackRows:
        """Bind one frame: `tracks` is what a tracker's `update` returned, and the rest is what that was given.

        Returns rows of the same layout, in which a body and a part with one id are a pair. Rows of other classes pass
        unchanged. Without timestamps, call it for empty frames too.
        """
        rows = _as_rows(tracks)
        vectors = None if embeddings is None or not len(rows) else as_embeddings(embeddings)
        bodies, parts, others = _by_class(rows, self.body, self.part, np.inf if vectors is None else len(vectors) + 0.0)
        if timestamp is None:
            self.time = 0.0 if self.time is None else self.time + self._period
        else:
            self.time = self._stamp = self._read_clock(timestamp)[0]
        if not (len(bodies) or len(parts)):
            return others
        elapsed = self._period if self._stepped is None else max(self.time - self._stepped, 0.0)
        self._stepped, self.embeddings = self.time, vectors
        try:
            bound = self.step(bodies, parts, round(elapsed, _CLOCK_DECIMALS))
        finally:
            self.embeddings = None
        return np.concatenate([bound, others]) if len(others) else bound


@kernel
def find_ids(known: Floats, wanted: Floats) -> Indices:
    """For each wanted id, where it first stands among the known, or -1. A hash table keeps the time linear."""
    size = 8
    while size < 2 * len(known):
        size *= 2
    slots, found = np.empty(size, np.int64), np.empty(len(wanted), np.int64)
    for slot in range(size):
        slots[slot] = -1
    for index in range(len(known) + len(wanted)):
        id_ = known[index] if index < len(known) else wanted[index - len(known)]
        slot = (int(id_) * _HASH >> 16) & (size - 1)
        while slots[slot] >= 0 and known[slots[slot]] != id_:
            slot = (slot + 1) & (size - 1)
        if index >= len(known):
            found[index - len(known)] = slots[slot]
        elif slots[slot] < 0:
            slots[slot] = index
    return found


@kernel
def _by_class(rows: TrackRows, body: int, part: int, vectors: float) -> tuple[TrackRows, TrackRows, TrackRows]:
    """The bodies and the parts, from left to right, and the rest as they came.

    As in trackers, a box that is not finite or has no area is skipped.
    """
    picked, counts = np.empty((3, len(rows)), np.int64), np.zeros(3, np.int64)
    for row in range(len(rows)):
        group = 0 if rows[row, CLASS] == body else 1 if rows[row, CLASS] == part else 2
        x1, y1, x2, y2 = rows[row, X1], rows[row, Y1], rows[row, X2], rows[row, Y2]
        sound = (abs(x1) + abs(y1) + abs(x2) + abs(y2) < MAX_COORDINATE) & (min(x2 - x1, y2 - y1) >= MIN_SIZE)
        picked[group, counts[group]] = row
        counts[group] += sound
        if not 0 <= rows[row, ID] < np.inf:
            raise MotError("a row has no id, so it is a detection; track first, then bind")
        if not rows[row, DETECTION] < vectors:
            raise MotError("a row's detection index has no embedding; give those that the tracker was given")
    groups, room = np.empty((3, len(rows), ROW_COLUMNS), np.float64), np.empty(ROOM_PER_ROW * len(rows), np.int64)
    for group in range(3):
        order = picked[group][: counts[group]]
        if group < 2:
            left_to_right(rows, order, room)
        for at in range(len(order)):
            for column in range(ROW_COLUMNS):
                groups[group, at, column] = rows[order[at], column]
    for group in range(2):
        ids = groups[group, : counts[group], ID]
        for row, first in enumerate(find_ids(ids, ids)):
            if first != row:
                raise MotError("an id appears twice in one class; an id is one box of a class in a frame")
    return groups[0, : counts[0]], groups[1, : counts[1]], groups[2, : counts[2]]


def _as_rows(tracks: ArrayLike) -> TrackRows:
    layout = f"tracks must be (N, {ROW_COLUMNS}): x1, y1, x2, y2, id, score, class, detection index"
    try:
        rows = np.array(tracks, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise MotError(f"{layout}: {error}") from None
    if rows.ndim and not len(rows):
        return np.empty((0, ROW_COLUMNS))
    if rows.ndim != 2 or rows.shape[1] != ROW_COLUMNS:
        raise MotError(f"{layout}; their shape is {rows.shape}")
    if len(rows) > MAX_BOXES_PER_FRAME:
        raise MotError(f"{len(rows):,} tracks in one frame, and the limit is {MAX_BOXES_PER_FRAME:,}")
    return rows
