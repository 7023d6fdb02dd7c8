"""Non-maximum suppression within each class."""

import numpy as np

from ..core.arrays import BOX_CLASS, BOX_SCORE, X1, X2, Y1, Y2, Boxes
from ..core.compiled import kernel

_FARTHEST = 1e6  # pixels
_AREA = BOX_SCORE  # the kept boxes' table has no use for scores


def suppress(boxes: Boxes, iou: float, limit: int, nested: bool = False) -> Boxes:
    """Up to `limit` boxes, best first, none overlapping a better one of its class by more than `iou`.

    With `nested`, the overlap is counted as a share of the smaller box, not of the union.
    Boxes that are empty or not finite are dropped. The time is at most proportional to `len(boxes) * limit`.
    """
    boxes = np.ascontiguousarray(boxes, np.float32)
    order = np.empty(len(boxes), np.int64)
    _fill_keys(boxes, order)
    order.sort()
    kept = np.empty((BOX_CLASS + 1, min(limit, len(order))), np.float32)
    return boxes.take(order[: _keep_best(boxes, order, float(iou), nested, kept)], axis=0)


@kernel(_nrt=False, nogil=False)
def _fill_keys(boxes: np.ndarray, keys: np.ndarray) -> None:
    """INT8 scores often tie, and which of those boxes stays must not depend on the processor or on the threshold.

    So the row goes under the score's bits: on many boxes, a stable sort takes six times as long.
    """
    for row in range(len(boxes)):
        keys[row] = -np.int64(np.float32(boxes[row, BOX_SCORE]).view(np.int32)) << 32 | row


@kernel(_nrt=False)
def _keep_best(boxes: np.ndarray, order: np.ndarray, most: float, nested: bool, kept: np.ndarray) -> int:
    """Replace the first keys by the survivors' rows, and count them. `kept` is by column, so its loop vectorises."""
    iou = np.float32(most)
    count = 0
    zero = np.float32(0)
    for rank in range(len(order)):
        if count == kept.shape[1]:
            break
        row = order[rank] & 0xFFFFFFFF
        x1, y1, x2, y2, kind = boxes[row, X1], boxes[row, Y1], boxes[row, X2], boxes[row, Y2], boxes[row, BOX_CLASS]
        if not (-_FARTHEST < x1 < x2 < _FARTHEST and -_FARTHEST < y1 < y2 < _FARTHEST and boxes[row, BOX_SCORE] >= 0):
            continue
        area = (x2 - x1) * (y2 - y1)
        covered = False
        for other in range(count):
            across = max(min(x2, kept[X2, other]) - max(x1, kept[X1, other]), zero)
            down = max(min(y2, kept[Y2, other]) - max(y1, kept[Y1, other]), zero)
            common = across * down
            whole = min(area, kept[_AREA, other]) if nested else area + kept[_AREA, other] - common
            covered |= (common > iou * whole) & (kind == kept[BOX_CLASS, other])
        if not covered:
            for column in range(BOX_CLASS + 1):
                kept[column, count] = boxes[row, column]
            kept[_AREA, count] = area
            order[count] = row
            count += 1
    return count
