"""A few frames of a source, however long it is, and small pictures of them."""

import base64
from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from ..core.arrays import X1, X2, Y1, Y2, Boxes, Image
from ..media.frames import Frame
from ..steps.clips import Clip
from .elements import Outline, Picture

JPEG_QUALITY = 70
Region = tuple[int, int, int, int]
"""Left, top, right and bottom."""


def frames_of(clip: Clip, numbers: Iterable[int]) -> Iterator[Frame]:
    """In order, and as the detector saw them."""
    return clip.open().some(sorted(set(numbers)))


def around(box: Boxes, image: Image) -> Region:
    """A square about a box, with room for its neighbours, within the image."""
    height, width = image.shape[:2]
    side = int(min(max(1.8 * (box[X2] - box[X1]), 1.8 * (box[Y2] - box[Y1]), 64), width, height))
    left = int(np.clip((box[X1] + box[X2] - side) / 2, 0, width - side))
    top = int(np.clip((box[Y1] + box[Y2] - side) / 2, 0, height - side))
    return left, top, left + side, top + side


def picture(image: Image, side: int, boxes: Iterable[tuple[Boxes, str, str]], region: Region | None = None) -> Picture:
    """With `side` pixels on its longer side. Each box comes with its style and label."""
    left, top, right, bottom = region or (0, 0, image.shape[1], image.shape[0])
    scale = side / max(right - left, bottom - top)
    size = max(1, round((right - left) * scale)), max(1, round((bottom - top) * scale))
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    small = cv2.resize(image[top:bottom, left:right], size, interpolation=method)
    jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
    outlines = []
    for box, style, label in boxes:
        if box[X2] > left and box[X1] < right and box[Y2] > top and box[Y1] < bottom:
            x, y, width, height = box[X1] - left, box[Y1] - top, box[X2] - box[X1], box[Y2] - box[Y1]
            x, y, width, height = (round(each * scale) for each in (x, y, width, height))
            outlines.append(Outline(x, y, width, height, style, label))
    return Picture(base64.b64encode(jpeg.tobytes()).decode(), *size, outlines)
