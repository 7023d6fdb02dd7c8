"""From an image to a model's input, and from the input's pixels back to the image's."""

from dataclasses import dataclass

import numpy as np

from .arrays import BOX_SCORE, X1, X2, Y1, Y2, Boxes, Image, Tensor
from .model import Preprocess


@dataclass(frozen=True)
class Placement:
    """The rectangle of the input that an image of `source` (width, height) is scaled into."""

    left: int
    top: int
    width: int
    height: int
    source: tuple[int, int]

    def to_input(self, boxes: Boxes) -> Boxes:
        moved = boxes.astype(np.float64)
        moved[:, X1 : X2 + 1 : 2] = boxes[:, X1 : X2 + 1 : 2] * (self.width / self.source[0]) + self.left
        moved[:, Y1 : Y2 + 1 : 2] = boxes[:, Y1 : Y2 + 1 : 2] * (self.height / self.source[1]) + self.top
        return moved

    def to_source(self, boxes: Boxes) -> Boxes:
        across, down = self.source[0] / self.width, self.source[1] / self.height
        moved = boxes.astype(np.float64)
        moved[:, :BOX_SCORE] = (boxes[:, :BOX_SCORE] - (self.left, self.top) * 2) * ((across, down) * 2)
        return moved


def place(width: int, height: int, steps: Preprocess) -> Placement:
    """Where an image of this size lands in the input."""
    if steps.fit == "stretch":
        return Placement(0, 0, steps.width, steps.height, (width, height))
    scale = min(steps.width / width, steps.height / height)
    across, down = max(1, round(width * scale)), max(1, round(height * scale))
    left, top = ((steps.width - across) // 2, (steps.height - down) // 2) if steps.fit == "centre" else (0, 0)
    return Placement(left, top, across, down, (width, height))


def fit_image(image: Image, steps: Preprocess) -> tuple[Image, Placement]:
    """The image at the input's size, padded, and still blue, green, red."""
    import cv2

    at = place(image.shape[1], image.shape[0], steps)
    canvas = np.full((steps.height, steps.width, 3), steps.padding, np.uint8)
    canvas[at.top : at.top + at.height, at.left : at.left + at.width] = cv2.resize(image, (at.width, at.height))
    return canvas, at


def to_tensor(images: Image, steps: Preprocess) -> Tensor:
    """Normalise one fitted image, or a stack of fitted images or crops."""
    planes = images.reshape(-1, *images.shape[-3:]).transpose(0, 3, 1, 2)
    tensor = np.ascontiguousarray(planes[:, ::-1] if steps.channels == "rgb" else planes, np.float32)
    tensor -= np.array(steps.mean, np.float32)[:, None, None]
    tensor /= np.array(steps.std, np.float32)[:, None, None]
    return tensor


def to_image(tensor: Tensor, steps: Preprocess) -> Image:
    """The fitted image that `to_tensor` made this of."""
    pixels = np.rint(tensor[0].transpose(1, 2, 0) * steps.std + steps.mean).clip(0, 255)
    return np.ascontiguousarray(pixels[..., ::-1] if steps.channels == "rgb" else pixels, np.uint8)
