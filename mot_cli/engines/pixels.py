"""How a cascade's 8-bit images reach an engine: as they are if it takes them so, else normalised."""

from collections.abc import Sequence
from functools import cache
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..contracts.detector import Engine
from ..core.arrays import Tensor
from ..core.compiled import kernel
from ..core.model import Preprocess

Images: TypeAlias = NDArray[np.uint8]
"""(count, height, width, 3), blue, green, red; contiguous."""


class PixelEngine(Protocol):
    """An engine of INT8 hardware may have this method too, and so spare the host the normalising."""

    def on_pixels(self, images: Images) -> Sequence[Tensor]:
        """What the engine gives for `to_tensor(images, model.preprocess)`."""


def run_on_pixels(engine: Engine | PixelEngine, images: Images, steps: Preprocess) -> Sequence[Tensor]:
    """A graph's outputs for at least one image. They may be overwritten by the engine's next call."""
    if hasattr(engine, "on_pixels"):
        return engine.on_pixels(images)
    count, height, width, _ = images.shape
    tensor = np.empty((count, 3, height, width), np.float32)
    _normalise(images.reshape(count, -1), *_constants(steps), steps.channels == "rgb", tensor.reshape(count, 3, -1))
    return engine(tensor)


@cache
def _constants(steps: Preprocess) -> tuple[Tensor, Tensor]:
    return np.array(steps.mean, np.float32), np.reciprocal(np.array(steps.std, np.float32))


@kernel
def _normalise(images: NDArray[np.uint8], mean: Tensor, gain: Tensor, rgb: bool, planes: Tensor) -> None:
    b, g, r = (2, 1, 0) if rgb else (0, 1, 2)
    blue_mean, green_mean, red_mean = mean[b], mean[g], mean[r]
    blue_gain, green_gain, red_gain = gain[b], gain[g], gain[r]
    for index in range(len(images)):
        pixels, blue, green, red = images[index], planes[index, b], planes[index, g], planes[index, r]
        for at in range(len(blue)):
            blue[at] = (np.float32(pixels[3 * at]) - blue_mean) * blue_gain
            green[at] = (np.float32(pixels[3 * at + 1]) - green_mean) * green_gain
            red[at] = (np.float32(pixels[3 * at + 2]) - red_mean) * red_gain
