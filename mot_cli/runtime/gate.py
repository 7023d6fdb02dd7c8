"""Tells whether anything has changed since the detector last looked, from a small copy of the luma plane."""

import cv2
import numpy as np
from numpy.typing import NDArray

from ..media.frames import Frame

CELL, MIN_CELLS = 4, 160  # a cell's side in the pixels of the model's input, and the fewest along the longer side
# A cell has changed if it differs by a few levels more than noise explains. The picture's mean change stands for that.
MIN_CHANGE, ABOVE_MEAN, MAX_CHANGE = 4.0, 6.0, 24.0
BUSY_CHANGES, BUSY_LOOKS = 4, 12  # after so many changes in a row, so many frames pass without being compared


class Gate:
    """It learns no background, in which someone could hide, and compares with the last look, so slow change adds up.

    `detail` is the number of pixels that the model sees along the picture's longer side, if that is not all of them.
    """

    def __init__(self, detail: int | None = None) -> None:
        self.detail = detail
        self._seen: NDArray[np.uint8] | None = None
        self._changes = self._unchecked = 0

    def passes(self, frame: Frame, anyway: bool) -> bool:
        """Whether the detector is to look at this frame. If so, later ones are compared with it."""
        if self._unchecked:
            self._unchecked -= 1
            return True
        side = max(frame.size)
        small = frame.small_luma(max(MIN_CELLS, min(self.detail or side, side) // CELL))
        changed = self._seen is None or self._seen.shape != small.shape or _differ(small, self._seen)
        self._changes = self._changes + 1 if changed else 0
        if changed or anyway:
            self._seen = small
        if self._changes == BUSY_CHANGES:
            self._seen, self._changes, self._unchecked = None, BUSY_CHANGES - 2, BUSY_LOOKS
        return changed or anyway


def _differ(one: NDArray[np.uint8], other: NDArray[np.uint8]) -> bool:
    mean = cv2.norm(one, other, cv2.NORM_L1) / one.size
    return cv2.norm(one, other, cv2.NORM_INF) > min(MIN_CHANGE + ABOVE_MEAN * mean, MAX_CHANGE)
