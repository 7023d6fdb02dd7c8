"""Frames, which hold their pixels in the form they were decoded in until someone needs another."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Image
from ..core.errors import MotError

if TYPE_CHECKING:
    import av

Size: TypeAlias = tuple[int, int]
"""Width and height."""
Sample = TypeVar("Sample", np.uint8, np.uint16)

MAX_SIDE = 16_384
# A pixel's longer side over its shorter: less is a rounding of the frame's size, and more is a broken header.
MIN_STRETCH, MAX_STRETCH = 1.02, 4.0
_PLANAR = re.compile(r"yuv[ja]?4(?:20|22|44)p(?:(10|12)le)?")
_LUMA_FIRST = ("yuv420p", "yuvj420p", "yuvj422p", "nv12", "gray")  # the usual layouts that begin with 8-bit luma
_FULL_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG
# Red's and blue's share of luma by FFmpeg's AVColorSpace: BT.709, unspecified, the two names of BT.601, BT.2020.
_LUMA = {1: (0.2126, 0.0722), 2: (0.299, 0.114), 5: (0.299, 0.114), 6: (0.299, 0.114), 9: (0.2627, 0.0593)}


@dataclass(frozen=True)
class Planes:
    """Y, Cb and Cr at their own resolutions, and how they become colours."""

    arrays: list[NDArray[np.uint8]]
    luma: tuple[float, float]
    full_range: bool


class Frame(ABC):
    shape: Size | None = None
    """The size at which the picture has its true shape, in the rare case that `size` does not give that."""
    utc: float | None = None
    """When a live frame was taken."""

    def __init__(self, number: int, timestamp: float | None) -> None:
        self.number = number
        self.timestamp = timestamp

    @property
    def size(self) -> Size:
        """That of `image()`. Boxes are in these pixels, which are the same for all of a video, sequence or stream."""
        height, width = self.image().shape[:2]
        return width, height

    @abstractmethod
    def image(self) -> Image:
        """The picture, upright."""

    def planes(self) -> Planes | None:
        """The picture before colour conversion and at any resolution, where it can be scaled in that form."""
        return None

    def seconds(self, fps: float) -> float:
        """Its timestamp, or else its time by its number."""
        return (self.number - 1) / fps if self.timestamp is None else self.timestamp

    def small_luma(self, side: int) -> NDArray[np.uint8]:
        """Its brightness with about so many pixels on the longer side. It need not be upright."""
        return np.asarray(cv2.cvtColor(_shrunk(self.image(), side), cv2.COLOR_BGR2GRAY), np.uint8)

    def without_pixels(self) -> "Missing":
        """What is left of it for a step that holds many frames."""
        light = Missing(self.number, self.timestamp, self.size)
        light.utc = self.utc
        return light


class Missing(Frame):
    """A frame whose picture is lost, was not decoded, or is no longer held."""

    def __init__(self, number: int, timestamp: float | None, size: Size) -> None:
        super().__init__(number, timestamp)
        self._size = size

    @property
    def size(self) -> Size:
        return self._size

    def image(self) -> Image:
        raise MotError(f"frame {self.number} has no picture")


class Picture(Frame):
    """Pixels that are in memory already."""

    def __init__(self, number: int, timestamp: float | None, image: Image, utc: float | None = None) -> None:
        super().__init__(number, timestamp)
        self._image, self.utc = image, utc

    def image(self) -> Image:
        return self._image


class ImageFile(Frame):
    """Read by whichever thread first needs it. Without a `size` it keeps its own."""

    def __init__(self, number: int, path: Path, size: Size | None = None) -> None:
        super().__init__(number, None)
        self.path, self._size = path, size
        self._image: Image | None = None

    @property
    def size(self) -> Size:
        return self._size or super().size

    def image(self) -> Image:
        if self._image is None:
            self._image = scaled(read_image(self.path), self._size)
        return self._image


class VideoFrame(Frame):
    """Has its source's `size`, whatever size it was stored at."""

    def __init__(
        self, number: int, timestamp: float | None, decoded: "av.VideoFrame", size: Size, shape: Size | None = None
    ) -> None:
        super().__init__(number, timestamp)
        self.decoded, self._size, self.shape = decoded, size, shape
        self._planes: Planes | None = None

    @property
    def size(self) -> Size:
        return self._size

    def image(self) -> Image:
        upright = np.rot90(self.decoded.to_ndarray(format="bgr24"), _turns(self.decoded))
        return scaled(np.ascontiguousarray(upright, np.uint8), self._size)

    def small_luma(self, side: int) -> NDArray[np.uint8]:
        if self.decoded.format.name in _LUMA_FIRST:
            return _shrunk(_view(self.decoded.planes[0], np.uint8), side)
        arrays = planes_of(self.decoded)
        return _shrunk(arrays[0], side) if arrays else super().small_luma(side)

    def planes(self) -> Planes | None:
        decoded = self.decoded
        if self._planes or (space := decoded.colorspace) not in _LUMA or not (arrays := planes_of(decoded)):
            return self._planes
        if turns := _turns(decoded):
            turn = (cv2.ROTATE_90_COUNTERCLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_CLOCKWISE)[turns - 1]
            arrays = [np.asarray(cv2.rotate(array, turn), np.uint8) for array in arrays]
        self._planes = Planes(arrays, _LUMA[space], decoded.color_range == _FULL_RANGE or "j" in decoded.format.name)
        return self._planes


def shown_size(decoded: "av.VideoFrame", pixel_aspect: Fraction | None = None) -> Size:
    """Upright, and with square pixels. The side that was squeezed is stretched, so that no detail is lost."""
    width, height, aspect = decoded.width, decoded.height, pixel_aspect or 1
    if MIN_STRETCH <= max(aspect, 1 / aspect) <= MAX_STRETCH:
        width, height = (round(width * aspect), height) if aspect > 1 else (width, round(height / aspect))
    return (height, width) if _turns(decoded) % 2 else (width, height)


def scaled(image: Image, size: Size | None) -> Image:
    """The image itself if it has this size, or none is asked for."""
    return image if size is None or image.shape[1::-1] == size else np.asarray(cv2.resize(image, size), np.uint8)


def _turns(decoded: "av.VideoFrame") -> int:
    """Quarter turns anticlockwise that make it upright."""
    return round(decoded.rotation / 90) % 4


def _shrunk(array: NDArray[np.uint8], side: int) -> NDArray[np.uint8]:
    """Each pixel is the mean of up to 16 samples, so that the cost does not grow with the picture."""
    height, width = array.shape[:2]
    factor = max(2, round(max(height, width) / side))
    width, height = max(1, width // factor), max(1, height // factor)
    twice = cv2.resize(array, (2 * width, 2 * height)) if factor > 2 else array[: 2 * height, : 2 * width]
    return np.asarray(cv2.resize(twice, (width, height), interpolation=cv2.INTER_AREA), np.uint8)


def _view(plane: "av.video.plane.VideoPlane", kind: type[Sample], channels: int = 1) -> NDArray[Sample]:
    step = np.dtype(kind).itemsize
    return np.ndarray((plane.height, plane.width * channels), kind, memoryview(plane), strides=(plane.line_size, step))


def planes_of(decoded: "av.VideoFrame") -> list[NDArray[np.uint8]]:
    """Y, Cb and Cr in 8 bits, without any alpha; none for other layouts."""
    if (layout := decoded.format.name) == "yuv420p":
        return [_view(plane, np.uint8) for plane in decoded.planes]
    if layout == "nv12":  # what hardware decoders give
        pairs = _view(decoded.planes[1], np.uint8, channels=2).reshape(decoded.planes[1].height, -1, 2)
        return [_view(decoded.planes[0], np.uint8), *(np.asarray(plane, np.uint8) for plane in cv2.split(pairs))]
    if layout == "yuyv422" and not decoded.width % 2:  # what USB cameras give
        packed = _view(decoded.planes[0], np.uint8, channels=2)
        luma, chroma = cv2.split(packed.reshape(decoded.height, -1, 2))
        return [np.asarray(plane, np.uint8) for plane in (luma, *cv2.split(chroma.reshape(decoded.height, -1, 2)))]
    if not (planar := _PLANAR.fullmatch(layout)):
        return []
    if not planar[1]:
        return [_view(plane, np.uint8) for plane in decoded.planes[:3]]
    scale = 2.0 ** (8 - int(planar[1]))
    return [np.asarray(cv2.convertScaleAbs(_view(p, np.uint16), alpha=scale), np.uint8) for p in decoded.planes[:3]]


def read_image(path: Path) -> Image:
    """A photo in 8-bit colour, turned as its EXIF data says."""
    data = np.fromfile(path, np.uint8)
    try:
        image = cv2.imdecode(data, cv2.IMREAD_COLOR)
    except cv2.error as error:
        if "CV_IO_MAX_IMAGE" in error.err:  # OpenCV has refused it by its header
            raise MotError(f"{path}: past the limit of {MAX_SIDE} pixels a side") from None
        image = None
    if image is None:
        raise MotError(f"{path}: damaged, or not an image")
    check_size(image.shape[1], image.shape[0], path)
    return np.asarray(image, np.uint8)


def check_size(width: int, height: int, path: Path | str) -> None:
    if max(width, height) > MAX_SIDE:
        raise MotError(f"{path}: frames of {width}x{height} are past the limit of {MAX_SIDE} pixels a side")
