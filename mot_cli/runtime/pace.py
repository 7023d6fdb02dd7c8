"""How often a scene must be detected, judged by how its boxes change from one look to the next.

It uses no tracker, so that all trackers share the same stored detections.
"""

import math

import numpy as np

from ..core.arrays import BOX_CLASS, BOX_SCORE, X2, Boxes
from ..tracking.overlap import Floats

SURE, SEEN = 0.4, 0.25  # a box with the first score is followed back to any with the second
MAX_BOXES = 64
MEMORY_SECONDS = 1.0
# A box's change is the overlap that it has lost since the last look. Small, fast things and a moving camera lose most.
# It weighs more the more the box also overlaps a neighbour's, for whom a tracker could take it.
MAX_CHANGE = 0.7
HURRIED_CHANGE, HURRIED_CROSSING = 0.36, 1.0  # looks come more often than usual, to keep the mean change under this
CALM_CHANGE, CALM_CROSSING = 0.8, 30.0  # they come less often while it stays under this
USUAL_STEP, LONGEST_STEP = 1 / 10, 1 / 6  # seconds


class Pace:
    def __init__(self) -> None:
        self.step = USUAL_STEP
        """The seconds from one look to the next."""
        self.occupied = True
        """Whether the last look may have seen someone."""
        self._before: Boxes | None = None
        self._time = 0.0
        self._sums: dict[float, list[float]] = {}  # by class, the fading sums of gaps, changes and crossings

    def add(self, boxes: Boxes, time: float) -> None:
        boxes = boxes[boxes[:, BOX_SCORE] >= SEEN]
        before, gap = self._before, time - self._time
        self._before, self._time, self.occupied = boxes, time, len(boxes) > 0
        sure = boxes[boxes[:, BOX_SCORE] >= SURE]
        if before is None or not (len(before) and len(sure)):
            self.step = min(self.step, USUAL_STEP)  # whoever comes next may be as fast as the last
            return
        fading, steps = math.exp(-gap / MEMORY_SECONDS), []
        kinds = set(sure[:, BOX_CLASS].tolist() + before[:, BOX_CLASS].tolist())
        for kind in kinds:
            ours, theirs = (each[each[:, BOX_CLASS] == kind] if len(kinds) > 1 else each for each in (sure, before))
            if len(ours) and len(theirs):
                new = min(gap, 2 * LONGEST_STEP) * len(ours), *_changes(ours, theirs)
                old = self._sums.get(kind, (0.0, 0.0, 0.0))
                self._sums[kind] = [fading * part + more for part, more in zip(old, new, strict=True)]
                steps.append(_step(*self._sums[kind]))
        self.step = min(steps, default=USUAL_STEP)


def _step(gaps: float, changes: float, crossings: float) -> float:
    hurried = gaps * HURRIED_CHANGE / (changes + HURRIED_CROSSING * crossings + 1e-9)
    calm = gaps * CALM_CHANGE / (changes + CALM_CROSSING * crossings + 1e-9)
    return min(hurried, max(calm, USUAL_STEP), LONGEST_STEP)


def _changes(boxes: Boxes, before: Boxes) -> tuple[float, float]:
    """The sum of the boxes' changes, and that of each change times the overlap with the nearest other."""
    sample = boxes[:: math.ceil(len(boxes) / MAX_BOXES)]
    overlaps = _overlaps(sample[:, None, :BOX_SCORE], before[:, :BOX_SCORE])
    overlaps.sort()
    changes, scale = np.minimum(1 - overlaps[:, -1], MAX_CHANGE), len(boxes) / len(sample)
    return scale * float(changes.sum()), scale * float(changes @ overlaps[:, -2]) if len(before) > 1 else 0.0


def _overlaps(ours: Floats, theirs: Floats) -> Floats:
    def area(sides: Floats) -> Floats:
        return sides[..., 0] * sides[..., 1]

    sides = np.minimum(ours[..., X2:], theirs[:, X2:]) - np.maximum(ours[..., :X2], theirs[:, :X2])
    shared = area(np.maximum(sides, 0))
    return shared / (area(ours[..., X2:] - ours[..., :X2]) + area(theirs[:, X2:] - theirs[:, :X2]) - shared + 1e-9)
