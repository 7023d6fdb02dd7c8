"""Cuts boxes out of a frame at one size. Of a video's frame, only those pixels have their colours converted."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import ID
from ..media.frames import Frame, Size
from ..media.tensors import colour_matrix
from .overlap import Floats


def cut(frame: Frame, boxes: Floats, size: Size) -> NDArray[np.uint8]:
    """(N, height, width, 3): blue, green, red. Each box must have some of its area inside the frame."""
    planes, (width, height) = frame.planes(), size
    places = (boxes[:, :ID] / (frame.size * 2)).tolist()
    if planes is None:
        image = frame.image()
        return np.array([_scaled(image, place, size) for place in places])
    stacks = [np.concatenate([_scaled(plane, place, size) for place in places]) for plane in planes.arrays]
    colours = cv2.transform(cv2.merge(stacks), colour_matrix(planes.luma, planes.full_range, "bgr"))
    return np.asarray(colours, np.uint8).reshape(-1, height, width, 3)


def _scaled(image: NDArray[np.uint8], place: list[float], size: Size) -> NDArray[np.uint8]:
    """`place` is in shares of the image."""
    (height, width), (left, top, right, bottom) = image.shape[:2], place
    x, y = min(max(int(left * width), 0), width - 1), min(max(int(top * height), 0), height - 1)
    crop = image[y : max(math.ceil(bottom * height), y + 1), x : max(math.ceil(right * width), x + 1)]
    if len(crop) > 3 * size[1]:  # one step would skip most pixels; a true mean of areas takes ten times as long
        crop = np.asarray(cv2.resize(crop, (2 * size[0], 2 * size[1])), np.uint8)
    return np.asarray(cv2.resize(crop, size), np.uint8)
