"""A source whose frames are blurred, darkened, noisy or compressed, at their own resolution."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Image
from ..core.compiled import kernel
from ..core.spans import WHOLE, Span
from .frames import Frame, Missing, Size
from .sources import Gaps, Source

if TYPE_CHECKING:
    from ..core.corruption import Corruption

_POOL = 1 << 18  # Gaussian values, drawn once
_RUN = 192  # successive values of a frame that come from one place in the pool


class Corrupted(Source):
    def __init__(self, clean: Source, corruption: "Corruption") -> None:
        self.clean, self.corruption = clean, corruption
        self.path, self.size, self.shape, self.fps = clean.path, clean.size, clean.shape, clean.fps
        self.first, self.unbroken = CorruptedFrame(clean.first, corruption), clean.unbroken

    @property
    def count(self) -> int:
        return self.clean.count

    def frames(self, span: Span = WHOLE, gaps: Gaps | None = None) -> Generator[Frame, None, None]:
        with closing(self.clean.frames(span, gaps)) as frames:
            for frame in frames:
                yield frame if isinstance(frame, Missing) else CorruptedFrame(frame, self.corruption)

    def some(self, numbers: Sequence[int]) -> Iterator[Frame]:
        return (CorruptedFrame(frame, self.corruption) for frame in self.clean.some(numbers))


class CorruptedFrame(Frame):
    """The work is done by whichever thread first needs the picture."""

    def __init__(self, clean: Frame, corruption: "Corruption") -> None:
        super().__init__(clean.number, clean.timestamp)
        self.clean, self.corruption, self.shape = clean, corruption, clean.shape
        self._image: Image | None = None

    @property
    def size(self) -> Size:
        return self.clean.size

    def image(self) -> Image:
        if self._image is None:
            self._image = corrupt_image(self.clean.image(), self.corruption, self.number)
        return self._image


def corrupt_image(image: Image, corruption: "Corruption", number: int) -> Image:
    """The noise depends on the seed and the frame's number alone, not on threads or on the range of frames."""
    levels = dict(corruption.levels)
    if blur := levels.get("blur"):
        image = np.asarray(cv2.GaussianBlur(image, (0, 0), blur), np.uint8)
    if darkness := levels.get("darkness"):
        image = np.asarray(cv2.convertScaleAbs(image, alpha=1 - darkness), np.uint8)
    if noise := levels.get("noise"):
        starts = np.random.default_rng([corruption.seed, number]).integers(_POOL - _RUN, size=image.size // _RUN + 1)
        image = _noisy(image.ravel(), _pool(noise, corruption.seed), starts).reshape(image.shape)
    if compression := levels.get("compression"):
        _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, max(1, round(100 * (1 - compression)))])
        image = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), np.uint8)
    return image


@lru_cache(maxsize=8)
def _pool(deviation: float, seed: int) -> NDArray[np.int16]:
    return np.random.default_rng(seed).normal(0, 255 * deviation, _POOL).round().astype(np.int16)


@kernel
def _noisy(clean: Image, pool: NDArray[np.int16], starts: NDArray[np.int64]) -> Image:
    """Short runs from random places in the pool. Drawing each value anew would take longer than the model does."""
    noisy = np.empty_like(clean)
    for run, start in enumerate(starts):
        values, added, sums = clean[run * _RUN : (run + 1) * _RUN], pool[start:], noisy[run * _RUN :]
        for index in range(len(values)):
            sums[index] = min(max(np.int16(values[index] + added[index]), np.int16(0)), np.int16(255))
    return noisy
