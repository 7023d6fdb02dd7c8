"""How often a scene must be detected, judged by how its boxes change from one look to the next.

It uses no tracker, so that all trackers share the same stored detections.
"""

import math

import numpy as np

from ..core.arrays import BOX_CLASS, BOX_COLUMNS, BOX_SCORE, Boxes
from ..core.compiled import kernel
from ..tracking.overlap import Floats, iou

SURE, SEEN = 0.4, 0.25  # a box with the first score is followed back to any with the second
MAX_BOXES = 200  # of more, an even sample is followed
MEMORY_SECONDS = 1.0
# A box's change is the overlap that it has lost since the last look. Small, fast things and a moving camera lose most.
# It weighs more the more the box also overlaps a neighbour's, for whom a tracker could take it.
MAX_CHANGE = 0.7
HURRIED_CHANGE, HURRIED_CROSSING = 0.3, 1.0  # looks come more often than usual, to keep the mean change under this
CALM_CHANGE, CALM_CROSSING = 0.8, 30.0  # they come less often while it stays under this
USUAL_STEP, LONGEST_STEP = 1 / 10, 1 / 6  # seconds
CALMING = 0.005  # seconds that a step may grow in a second: where people have just crossed, they will again
# Where the detector is unsure of all who move, as from overhead, every frame is one more chance to follow them.
CLEAR, MAX_UNCLEAR, UNCLEAR_LOOKS = 0.5, 0.25, 16  # a score; a share of the last so many looks
CLASSES = 16  # that are judged apart, since heads need more looks than bodies; further ones share their sums
GAPS, CHANGES, CROSSINGS, SUMS = range(4)


class Pace:
    def __init__(self) -> None:
        self.step = USUAL_STEP
        """The seconds from one look to the next."""
        self.occupied = True
        """Whether the last look may have seen someone."""
        self._step, self._unclear = USUAL_STEP, 0.0
        self._before: Floats = np.empty((0, BOX_COLUMNS))
        self._time, self._calm, self._sums = -math.inf, USUAL_STEP, np.zeros((CLASSES, SUMS))

    def add(self, boxes: Boxes, time: float) -> None:
        seen = boxes[boxes[:, BOX_SCORE] >= SEEN].astype(np.float64, copy=False)
        gap = time - self._time
        hurried, calm = _steps(seen, self._before, gap, self._sums) if len(seen) else (math.inf, math.inf)
        if hurried == math.inf:  # nothing could be followed, and whoever comes next may be as fast as the last
            self._step = min(self._step, USUAL_STEP)
        else:
            self._calm = min(calm, self._calm + CALMING * gap, LONGEST_STEP)
            self._step = min(hurried, max(self._calm, USUAL_STEP))
        unclear = len(seen) > 0 and gap < 2 * LONGEST_STEP and max(seen[:, BOX_SCORE].tolist()) < CLEAR
        if len(seen) or gap >= 2 * LONGEST_STEP:  # the looks at a still scene let it fade
            self._unclear += (unclear - self._unclear) / UNCLEAR_LOOKS
        self.step = 0.0 if self._unclear > MAX_UNCLEAR else self._step
        self._before, self._time, self.occupied = seen, time, len(seen) > 0


@kernel
def _steps(boxes: Floats, before: Floats, gap: float, sums: Floats) -> tuple[float, float]:
    """Add the boxes to their classes' fading sums. Returns the longest step that each limit allows."""
    fading, followed, hurried, calm = math.exp(-gap / MEMORY_SECONDS), 0, math.inf, math.inf
    for kind in range(CLASSES):
        for column in range(SUMS):
            sums[kind, column] *= fading
    for at in range(0, len(boxes), len(boxes) // MAX_BOXES + 1):
        best, second = -1.0, 0.0
        for other in range(len(before) if boxes[at, BOX_SCORE] >= SURE else 0):
            if before[other, BOX_CLASS] == boxes[at, BOX_CLASS]:
                overlap = iou(boxes[at], before[other])
                best, second = max(best, overlap), max(second, min(best, overlap))
        if best >= 0:
            kind, change = int(boxes[at, BOX_CLASS]) % CLASSES, min(1 - best, MAX_CHANGE)
            sums[kind, GAPS] += min(gap, 2 * LONGEST_STEP)
            sums[kind, CHANGES] += change
            sums[kind, CROSSINGS] += change * second
            followed |= 1 << kind
    for kind in range(CLASSES):
        if followed >> kind & 1:
            gaps, changes, crossings = sums[kind, GAPS], sums[kind, CHANGES] + 1e-9, sums[kind, CROSSINGS]
            hurried = min(hurried, gaps * HURRIED_CHANGE / (changes + HURRIED_CROSSING * crossings))
            calm = min(calm, gaps * CALM_CHANGE / (changes + CALM_CROSSING * crossings))
    return hurried, calm
