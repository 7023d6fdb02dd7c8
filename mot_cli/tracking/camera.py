"""Camera motion: a 2x3 affine from one frame's pixels to the next's, estimated from the frames or read from a file."""

import math
from itertools import dropwhile
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import ID, Image
from ..core.errors import MotError
from ..core.spans import MAX_FRAME_NUMBER
from .overlap import Floats

MAX_ZOOM = 100.0
MAX_SHIFT = 1e9
_GMC_COLUMNS = 7

_WORKING_SIDE = 480  # pixels: frames are shrunk by a whole factor, to about this
_CORNERS = 150
_MIN_CORNERS = 8
_FLOW_WINDOW = 11, 11
_INLIER_PIXELS = 1.0


def as_affine(motion: ArrayLike) -> Floats:
    """A checked copy of one frame's motion."""
    try:
        affine = np.array(motion, np.float64, order="C")
        (xx, xy, x), (yx, yy, y) = affine.tolist()
        sound = (
            abs(xx) + abs(xy) + abs(yx) + abs(yy) < MAX_ZOOM
            and abs(xx * yy - xy * yx) > MAX_ZOOM**-2
            and abs(x) + abs(y) < MAX_SHIFT
        )
    except (TypeError, ValueError):
        sound = False
    if not sound:
        raise MotError("camera motion must be a finite, invertible 2x3 affine, such as [[1, 0, dx], [0, 1, dy]]")
    return affine


def read_gmc(path: Path | str) -> dict[int, Floats]:
    """Motion by frame number from 1, from BoT-SORT's format: a frame index from 0 and six numbers on each line."""
    from ..formats.lines import fields_of, filled_lines, is_title  # no bundle reads a file of motion

    motions = {}
    for number, line in dropwhile(lambda numbered: is_title(numbered[1]), filled_lines(Path(path))):
        try:
            index, affine = _parse_gmc_row(fields_of(line))
        except (MotError, ValueError) as error:
            raise MotError(f"{path} line {number}: {error}") from None
        motions[index + 1] = affine
    if not motions:
        raise MotError(f"{path} holds no motion; expected lines of a frame and a 2x3 affine")
    return motions


def _parse_gmc_row(fields: list[str]) -> tuple[int, Floats]:
    if len(fields) != _GMC_COLUMNS:
        raise ValueError(f"expected {_GMC_COLUMNS} columns (a frame and a 2x3 affine), found {len(fields)}")
    index, *values = map(float, fields)
    if not (index.is_integer() and 0 <= index < MAX_FRAME_NUMBER):
        raise ValueError(f"the frame must be a whole number from 0, not {fields[0]}")
    return int(index), as_affine([values[:3], values[3:]])


class MotionEstimator:
    """Follows background corners by sparse optical flow, and fits shift, rotation and zoom to them by RANSAC."""

    def __init__(self) -> None:
        self._last: tuple[np.ndarray, np.ndarray] | None = None
        self._shape: tuple[int, ...] = ()

    def forget(self) -> None:
        """The next frame does not follow the last one seen."""
        self._last = None

    def estimate(self, frame: Image, boxes: Floats) -> Floats | None:
        """The motion since the last frame. None for a first frame, a new size, a cut or a bare background."""
        import cv2

        height, width = frame.shape[:2]
        factor = max(1, min(round(max(height, width) / _WORKING_SIDE), height, width))
        size = width // factor, height // factor
        whole = frame[: size[1] * factor, : size[0] * factor]
        grey = cv2.cvtColor(cv2.resize(whole, size, interpolation=cv2.INTER_LINEAR), cv2.COLOR_BGR2GRAY)

        background = np.full_like(grey, 255)
        for x1, y1, x2, y2 in np.maximum(boxes[:, :ID] / factor, 0).tolist():
            background[int(y1) : math.ceil(y2), int(x1) : math.ceil(x2)] = 0
        corners = cv2.goodFeaturesToTrack(grey, _CORNERS, qualityLevel=0.01, minDistance=12, mask=background)

        last = self._last if frame.shape == self._shape else None
        self._last, self._shape = None if corners is None else (grey, corners), frame.shape
        affine = None if last is None else _fit(*last, grey)
        if affine is not None:
            # A small pixel p is centred on the frame's factor * p + offset.
            offset = np.full(2, (factor - 1) / 2)
            affine[:, 2] = factor * affine[:, 2] + offset - affine[:, :2] @ offset
        return affine


def _fit(before: np.ndarray, corners: np.ndarray, after: np.ndarray) -> Floats | None:
    import cv2

    moved, status, _ = cv2.calcOpticalFlowPyrLK(before, after, corners, corners.copy(), winSize=_FLOW_WINDOW)
    found = status.ravel() > 0
    if found.sum() < _MIN_CORNERS:
        return None
    affine, inliers = cv2.estimateAffinePartial2D(corners[found], moved[found], ransacReprojThreshold=_INLIER_PIXELS)
    if affine is None or inliers.sum() < max(_MIN_CORNERS, found.sum() / 5):
        return None
    return np.array(affine, np.float64)
