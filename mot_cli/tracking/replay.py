"""Track a whole table of detections, or bind one of tracks."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import FRAME, TrackRows
from ..core.errors import MotError
from ..core.table import Table, boxes_of, stack
from .binder import Binder
from .tracker import TRIAL_FRAMES, Tracker


def replay(tracker: Tracker, table: Table, motion: Mapping[int, ArrayLike] | None = None) -> Table:
    """The tracks that calling `update` on each frame gives. `motion` is by frame number.

    Frames that the detector has skipped get no rows here or from `rebind`; `between.filled` adds them.
    """
    return replace(table, rows=stack(_frames(tracker, table, motion or {})), embeddings=None)


def _frames(tracker: Tracker, table: Table, motion: Mapping[int, ArrayLike]) -> Iterator[tuple[int, TrackRows]]:
    boxes = boxes_of(table.rows)
    frames = table.rows[:, FRAME]
    starts = np.flatnonzero(np.diff(frames, prepend=-np.inf))
    busy = [*frames[starts].astype(np.int64).tolist(), table.last + 1]
    bounds = [*starts.tolist(), len(boxes)]

    number, upcoming = table.first, 0
    while number <= table.last:
        timestamp = vectors = None
        if table.skipped is not None and table.skipped[number - table.first]:
            tracker.skip(motion.get(number))
            upcoming += number == busy[upcoming]
            number += 1
            continue
        if number == busy[upcoming]:
            part = slice(bounds[upcoming], bounds[upcoming + 1])
            seen, vectors = boxes[part], None if table.embeddings is None else table.embeddings[part]
            upcoming += 1
        else:
            seen = boxes[:0]
            skipped = busy[upcoming] - 1 - number if table.skipped is None else 0
            if skipped > 0 and tracker.idle and number - table.first >= TRIAL_FRAMES and tracker.time is not None:
                number += skipped
                timestamp = tracker.time + (skipped + 1) / tracker.fps
        if table.timestamps is not None:
            timestamp = table.timestamps[number - table.first]
        try:
            rows = tracker.update(seen, timestamp=timestamp, embeddings=vectors, motion=motion.get(number))
        except MotError as error:
            raise MotError(f"frame {number}: {error}") from None
        if len(rows):
            yield number, rows
        number += 1


def rebind(binder: Binder, tracks: Table, detections: Table | None = None) -> Table:
    """What calling the binder's `update` on each frame gives. `detections` lend their embeddings, if they have any."""
    frames = tracks.rows[:, FRAME]
    bounds = [*np.flatnonzero(np.diff(frames, prepend=-np.inf)).tolist(), len(frames)]
    vectors = detections.embeddings if detections else None
    detected = detections.rows[:, FRAME].copy() if detections else frames
    bound = []
    for start, stop in pairwise(bounds):
        number = int(frames[start])
        index = number - tracks.first
        if tracks.skipped is not None and tracks.skipped[index]:
            continue
        timestamp = index / binder.fps if tracks.timestamps is None else tracks.timestamps[index]
        own = None if vectors is None else vectors[slice(*detected.searchsorted([float(number), number + 1.0]))]
        try:
            bound.append((number, binder.update(tracks.rows[start:stop, :FRAME], timestamp=timestamp, embeddings=own)))
        except MotError as error:
            raise MotError(f"frame {number}: {error}") from None
    return replace(tracks, rows=stack(bound))
