"""From the networks' outputs to boxes. Until the last step, a box's score is its face logit less its background's."""

import numpy as np
from numpy.typing import NDArray

from mot_cli.api import Preprocess
from mot_cli.api.arrays import BOX_COLUMNS, X1, X2, Y1, Y2, Boxes, Image
from mot_cli.api.detection import Engine, kernel, run_on_pixels

from .mosaic import OVERLAP, STRIDE, WINDOW, Size

BACKGROUND, FACE = 0, 1
NEIGHBOURHOOD = 9  # the windows that one candidate may stand for
OFFSETS = BOX_COLUMNS
"""A candidate is a box with four more columns: how far its network moves x1, y1, x2 and y2, as shares of its sides."""
COLUMNS = OFFSETS + 4


def passing(engine: Engine, sheet: Image, steps: Preprocess, margin: float) -> tuple[NDArray[np.integer], Boxes, Boxes]:
    """The windows that P-Net scores at least `margin`: their cells in its maps, counted by rows, scores and offsets.

    Hardware that picks them itself has `above(images, margin)`, giving cells, logits (n, 2) and offsets (n, 4).
    """
    if hasattr(engine, "above"):
        cells, logits, offsets = engine.above(sheet[None], margin)
        scores = logits[:, FACE] - logits[:, BACKGROUND]
        kept = scores >= margin
        return cells[kept], scores[kept], offsets[kept]
    logits, offsets = run_on_pixels(engine, sheet[None], steps)
    scores = (logits[0, FACE] - logits[0, BACKGROUND]).ravel()
    cells = np.flatnonzero(scores >= margin)
    return cells, scores[cells], offsets.reshape(4, -1)[:, cells].T


@kernel
def proposals(
    cells: NDArray[np.int64], sheet: Size, pieces: NDArray[np.int64], zoom: NDArray[np.float64], found: Boxes
) -> NDArray[np.bool_]:
    """Write the corners of the windows at these cells, best first, in `found`, and say which are candidates.

    One that straddles two pieces is not. Nor is one that overlaps a better by more than half, which on one level
    means just its neighbours. `zoom` is the size of each level's pixel in the frame.
    """
    columns, rows = (sheet[0] - OVERLAP) // STRIDE, (sheet[1] - OVERLAP) // STRIDE
    covered, kept = np.zeros((rows + 2, columns + 2), np.bool_), np.zeros(len(cells), np.bool_)
    for index in range(len(cells)):
        row, column = divmod(cells[index], columns)
        if covered[row + 1, column + 1]:
            continue
        for piece in range(len(pieces)):
            level, x, y, width, height, left, top = pieces[piece]
            across, down = STRIDE * column - left, STRIDE * row - top
            if 0 <= across <= width - WINDOW and 0 <= down <= height - WINDOW:
                found[index, X1], found[index, X2] = (
                    (x + across) * zoom[level, 0],
                    (x + across + WINDOW) * zoom[level, 0],
                )
                found[index, Y1], found[index, Y2] = (y + down) * zoom[level, 1], (y + down + WINDOW) * zoom[level, 1]
                kept[index] = True
                for near in range(NEIGHBOURHOOD):
                    covered[row + near // 3, column + near % 3] = True
                break
    return kept


@kernel
def moved(candidates: Boxes, square: bool) -> Boxes:
    """With their offsets applied; for a network to come, grown to squares about their centres."""
    boxes = candidates.copy()
    for box in boxes:
        width, height = box[X2] - box[X1], box[Y2] - box[Y1]
        x1, x2 = box[X1] + box[OFFSETS + X1] * width, box[X2] + box[OFFSETS + X2] * width
        y1, y2 = box[Y1] + box[OFFSETS + Y1] * height, box[Y2] + box[OFFSETS + Y2] * height
        side = max(x2 - x1, y2 - y1)
        across, down = ((side - x2 + x1) / 2, (side - y2 + y1) / 2) if square else (0.0, 0.0)
        box[X1], box[Y1], box[X2], box[Y2] = x1 - across, y1 - down, x2 + across, y2 + down
    return boxes
