"""Frames to input tensors. Video is scaled plane by plane first, so colours are converted at the input's size only."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Tensor
from ..core.compiled import kernel
from ..core.model import Preprocess
from ..core.preprocess import Placement, fit_image, place, to_tensor
from .frames import Frame, Size, scaled


class Feeder:
    """Fills one tensor again and again; each thread has its own."""

    def __init__(self, steps: Preprocess) -> None:
        self.steps = steps
        self.mean = np.array(steps.mean, np.float32)
        self.gain = np.reciprocal(np.array(steps.std, np.float32))
        self.at: Placement | None = None
        self.sizes: tuple[Size, Size | None] | None = None

    def __call__(self, frame: Frame) -> tuple[Tensor, Placement]:
        planes = frame.planes()
        if planes is None:
            image, at = fit_image(scaled(frame.image(), frame.shape), self.steps)
            return to_tensor(image, self.steps), replace(at, source=frame.size) if frame.shape else at
        if self.at is None or self.sizes != (frame.size, frame.shape):
            self.sizes = frame.size, frame.shape
            self.at = replace(place(*frame.shape or frame.size, self.steps), source=frame.size)
            blank = np.full((self.steps.height, self.steps.width, 3), self.steps.padding, np.uint8)
            self.tensor = to_tensor(blank, self.steps)
            self.scaled = np.empty((3, self.at.height, self.at.width), np.uint8)
        for plane, small in zip(planes.arrays, self.scaled, strict=True):
            cv2.resize(plane, (self.at.width, self.at.height), small)
        matrix = _colour_matrix(planes.luma, planes.full_range, self.steps.channels)
        _convert(self.scaled, matrix, self.mean, self.gain, self.tensor[0], self.at.left, self.at.top)
        return self.tensor, self.at


@cache
def _colour_matrix(luma: tuple[float, float], full_range: bool, channels: str) -> NDArray[np.float32]:
    """For each output channel, the factors of Y, Cb and Cr, and a constant (ITU-R BT.601 and BT.709)."""
    red, blue = luma
    green = 1 - red - blue
    to_red, to_blue = 2 * (1 - red), 2 * (1 - blue)
    factors = np.array([[1, 0, to_red], [1, -to_blue * blue / green, -to_red * red / green], [1, to_blue, 0]])
    if not full_range:
        factors *= (255 / 219, 255 / 224, 255 / 224)
    matrix = np.column_stack([factors, -factors @ (0 if full_range else 16, 128, 128)])
    return np.ascontiguousarray(matrix if channels == "rgb" else matrix[::-1], np.float32)


@kernel(fastmath=True)
def _convert(
    planes: NDArray[np.uint8],
    matrix: NDArray[np.float32],
    mean: NDArray[np.float32],
    gain: NDArray[np.float32],
    tensor: NDArray[np.float32],
    left: int,
    top: int,
) -> None:
    _, height, width = planes.shape
    black, white = np.float32(0), np.float32(255)
    for channel in range(3):
        of_y, of_cb, of_cr, constant = matrix[channel]
        shift, scale = mean[channel], gain[channel]
        for row in range(height):
            y, cb, cr = planes[0, row], planes[1, row], planes[2, row]
            out = tensor[channel, top + row, left : left + width]
            for x in range(width):
                value = of_y * np.float32(y[x]) + of_cb * np.float32(cb[x]) + of_cr * np.float32(cr[x]) + constant
                out[x] = (min(max(value, black), white) - shift) * scale
