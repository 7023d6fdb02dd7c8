"""Tiled inference: small objects are looked for in overlapping parts of a frame, and large ones in all of it."""

from collections.abc import Callable
from itertools import product

import numpy as np

from ..core.arrays import BOX_SCORE, MAX_BOXES_PER_FRAME, X1, X2, Y1, Y2, Boxes
from ..media.frames import Frame, Picture
from .suppress import suppress

OVERLAP = 0.2  # of a tile's side; an object smaller than this is whole in at least one tile
EDGE = 0.01  # of a tile's side; a box this near to a cut is taken to be cut
SAME_OBJECT = 0.45  # IoU


def in_tiles(detect: Callable[[Frame], Boxes], frame: Frame, count: int) -> Boxes:
    """The boxes from `count` x `count` tiles, which have the frame's aspect, and from the whole frame."""
    image = frame.image()
    whole = np.array(image.shape[1::-1])
    size = np.ceil(whole / (count - (count - 1) * OVERLAP)).astype(int)
    coarse = detect(frame)
    found = [coarse[(coarse[:, [X2, Y2]] - coarse[:, [X1, Y1]] > size * OVERLAP / 2).any(1)]]
    for x, y in product(*np.linspace(0, whole - size, count).round().astype(int).T):
        start = np.array([x, y])
        boxes = detect(Picture(frame.number, frame.timestamp, image[y : y + size[1], x : x + size[0]]))
        cut = (boxes[:, [X1, Y1]] < EDGE * size) & (start > 0)
        cut |= (boxes[:, [X2, Y2]] > (1 - EDGE) * size) & (start + size < whole)
        boxes[:, :BOX_SCORE] += x, y, x, y
        found.append(boxes[~cut.any(1)])
    return suppress(np.concatenate(found), SAME_OBJECT, MAX_BOXES_PER_FRAME).astype(float)
