"""Average precision by the protocol of WIDER FACE (Yang et al. 2016), on its easy, medium and hard faces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import BOX_SCORE, X1, X2, Y1, Y2, Boxes

MIN_OVERLAP = 0.5
LEVELS = ("easy", "medium", "hard")


@dataclass(frozen=True)
class Faces:
    """An image's faces, as the makers' evaluation has them."""

    corners: NDArray[np.float64]
    levels: Mapping[str, NDArray[np.bool_]]
    """Which faces count at each of LEVELS."""


THRESHOLDS = 1000
NO_FACE = -1


def level_precisions(found: Sequence[Boxes], truth: Sequence[Faces], min_height: float = 0) -> dict[str, float]:
    """`AP_easy`, `AP_medium` and `AP_hard`, from one array an image. A level without a face is left out."""
    found = [boxes[np.argsort(-boxes[:, BOX_SCORE], kind="stable")] for boxes in found]
    starts = np.cumsum([0, *(len(faces.corners) for faces in truth)])
    nearest = np.concatenate(
        [_nearest(boxes, faces.corners, start) for boxes, faces, start in zip(found, truth, starts, strict=False)]
    )
    is_first = np.zeros(len(nearest), bool)  # a face's best-scoring detection finds it, and any other is false
    is_first[np.unique(nearest, return_index=True)[1]] = True
    scores = _stretched(np.concatenate([boxes[:, BOX_SCORE] for boxes in found]))
    corners = np.concatenate([faces.corners for faces in truth])

    precisions = {}
    for level in LEVELS:
        counted = np.concatenate([faces.levels[level] for faces in truth])
        counted &= corners[:, Y2] - corners[:, Y1] >= min_height
        if counted.any():
            on_counted = np.isin(nearest, np.flatnonzero(counted))
            judged = on_counted | (nearest == NO_FACE)  # a detection of any other face is neither right nor wrong
            hits = _above_thresholds(scores[on_counted & is_first])
            precisions[f"AP_{level}"] = _area(hits / counted.sum(), hits / _above_thresholds(scores[judged]).clip(1))
    return precisions


def _nearest(boxes: Boxes, faces: NDArray[np.float64], start: int) -> NDArray[np.int64]:
    """The face that each box overlaps most, numbered from `start`. The protocol counts both edges' pixels."""
    if not len(faces):
        return np.full(len(boxes), NO_FACE)
    low, high = [X1, Y1], [X2, Y2]
    sides = np.minimum(boxes[:, None, high], faces[:, high]) - np.maximum(boxes[:, None, low], faces[:, low]) + 1
    shared = sides.clip(0).prod(axis=2)
    ours, theirs = ((each[:, high] - each[:, low] + 1).prod(axis=1) for each in (boxes, faces))
    ious = shared / (ours[:, None] + theirs - shared)
    return np.where(ious.max(axis=1) >= MIN_OVERLAP, start + ious.argmax(axis=1), NO_FACE)


def _stretched(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    return (scores - scores.min()) / (np.ptp(scores) or 1) if len(scores) else scores


def _above_thresholds(scores: NDArray[np.float64]) -> NDArray[np.int64]:
    """How many scores reach each threshold, from the highest down to 0."""
    return len(scores) - np.sort(scores).searchsorted(1 - np.arange(1, THRESHOLDS + 1) / THRESHOLDS)


def _area(recall: NDArray[np.float64], precision: NDArray[np.float64]) -> float:
    """As in Pascal VOC: under the best precision at each recall or beyond."""
    return float(np.diff(recall, prepend=0) @ np.maximum.accumulate(precision[::-1])[::-1])
