"""A picture to draw on, in blue, green and red or in a video's own planes, and the strokes that are drawn on it.

A video is drawn on without converting its colours, which would take as long as encoding it.
"""

from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Image
from ..core.compiled import kernel
from .frames import Frame, Size, scaled

Colour: TypeAlias = tuple[int, int, int]
"""A value for each of a canvas's channels."""
Point: TypeAlias = tuple[int, int]
Bytes: TypeAlias = NDArray[np.uint8]

BT601 = 0.299, 0.114
FONT = cv2.FONT_HERSHEY_SIMPLEX
TRAIL_POINTS = 32
_LONGEST = 2**15  # pixels; a longer line has an end far outside any picture
TICK, X, Y = range(3)  # a trail's columns
_PLACE_X, _PLACE_Y, _EDGE, _CORE = range(4)  # an outline's
_stroke = kernel(_nrt=False)


class Canvas(NamedTuple):
    pixels: Bytes
    """In one dimension."""
    width: int
    height: int
    channels: tuple[tuple[int, int, int, int], ...]
    """For each: where it starts, the steps to the next row and column, and 1 if it has half the resolution."""

    @classmethod
    def on(cls, image: Image) -> "Canvas":
        """What is drawn shows in the image."""
        if not (image.flags.c_contiguous and image.flags.writeable):
            raise ValueError("only a contiguous and writeable image can be drawn on")
        height, width, _ = image.shape
        return cls(image.reshape(-1), width, height, tuple((start, 3 * width, 3, 0) for start in range(3)))

    @classmethod
    def of(cls, frame: Frame, size: Size) -> "Canvas":
        """A copy of a frame as Y, Cb and Cr in 4:2:0 and the limited range. The sides of `size` are even."""
        width, height = size
        area = width * height
        channels = (0, width, 1, 0), (area, width // 2, 1, 1), (area * 5 // 4, width // 2, 1, 1)
        if (given := frame.planes()) is None:
            pixels = cv2.cvtColor(scaled(frame.image(), size), cv2.COLOR_BGR2YUV_I420)
            return cls(np.asarray(pixels, np.uint8).reshape(-1), width, height, channels)
        canvas = cls(np.empty(area * 3 // 2, np.uint8), width, height, channels)
        limited = (219 / 255, 16), (224 / 255, 128 - 128 * 224 / 255), (224 / 255, 128 - 128 * 224 / 255)
        for source, plane, (gain, shift) in zip(given.arrays, canvas.planes(), limited, strict=True):
            if source.shape == plane.shape:
                plane[:] = source
            else:
                cv2.resize(source, plane.shape[::-1], plane)
            if given.full_range:
                cv2.convertScaleAbs(plane, plane, gain, shift)
        return canvas

    def planes(self) -> list[Bytes]:
        """Those of a video's canvas."""
        return [
            self.pixels[start : start + (self.height >> half) * row].reshape(-1, row)
            for start, row, _, half in self.channels
        ]


def colour_of(blue: float, green: float, red: float, luma: tuple[float, float] | None) -> Colour:
    """From shares of 0 to 1. `luma` has red's and blue's part in a video's Y; None is for an image's canvas."""
    if luma is None:
        return round(255 * blue), round(255 * green), round(255 * red)
    y = luma[0] * red + luma[1] * blue + (1 - sum(luma)) * green
    return (
        round(16 + 219 * y),
        round(128 + 112 * (blue - y) / (1 - luma[1])),
        round(128 + 112 * (red - y) / (1 - luma[0])),
    )


def lettering(lines: list[str], size: float) -> Bytes:
    """How much ink each pixel of a label has."""
    (_, height), below = cv2.getTextSize("Ag", FONT, size, 1)
    width, pitch = max(cv2.getTextSize(line, FONT, size, 1)[0][0] for line in lines), height + below
    ink = np.zeros((pitch * len(lines) + 2, width + 4), np.uint8)
    for index, line in enumerate(lines):
        cv2.putText(ink, line, (2, index * pitch + height), FONT, size, 255, 1, cv2.LINE_AA)
    return ink


def outline_of(shapes: list[NDArray[np.int32]], size: Size, thickness: int) -> NDArray[np.int32]:
    """The pixels of lines and closed shapes: x, y, and how much a wide edge and a narrow core cover each."""
    edge, core = np.zeros((2, size[1], size[0]), np.uint8)
    for mask, width in (edge, thickness + 2), (core, thickness):
        for corners in shapes:
            cv2.polylines(mask, [corners], len(corners) > 2, 255, width, cv2.LINE_AA)
    y, x = np.nonzero(edge)
    return np.column_stack([x, y, edge[y, x], core[y, x]]).astype(np.int32)


@_stroke
def draw_outline(canvas: Canvas, outline: NDArray[np.int32], edge: Colour, core: Colour) -> None:
    """`outline` is `outline_of` this canvas's size."""
    for channel in range(3):
        start, row, step, half = canvas.channels[channel]
        for index in range(len(outline)):
            x, y = outline[index, _PLACE_X], outline[index, _PLACE_Y]
            if not (x | y) & half:
                at = start + (y >> half) * row + (x >> half) * step
                edged = _mixed(canvas.pixels[at] + 0, edge[channel], outline[index, _EDGE] + 0)
                canvas.pixels[at] = _mixed(edged, core[channel], outline[index, _CORE] + 0)


@_stroke
def draw_label(canvas: Canvas, ink: Bytes, left: int, top: int, paper: Colour, letters: Colour) -> None:
    """It is moved into the picture if it would leave it."""
    height, width = min(ink.shape[0], canvas.height), min(ink.shape[1], canvas.width)
    left, top = min(max(left, 0), canvas.width - width), min(max(top, 0), canvas.height - height)
    for channel in range(3):
        start, row, step, half = canvas.channels[channel]
        for y in range(0, height, 1 + half):
            first = start + ((top + y) >> half) * row + (left >> half) * step
            for x in range((width + half) >> half):
                canvas.pixels[first + x * step] = _mixed(paper[channel], letters[channel], ink[y, x << half] + 0)


@_stroke
def draw_box(canvas: Canvas, x1: int, y1: int, x2: int, y2: int, thickness: int, colour: Colour) -> None:
    out = thickness // 2
    x1, y1, x2, y2 = x1 - out, y1 - out, x2 - out + thickness, y2 - out + thickness
    fill(canvas, x1, y1, x2, y1 + thickness, colour)
    fill(canvas, x1, y2 - thickness, x2, y2, colour)
    fill(canvas, x1, y1, x1 + thickness, y2, colour)
    fill(canvas, x2 - thickness, y1, x2, y2, colour)


@_stroke
def draw_trail(canvas: Canvas, trail: NDArray[np.int64], tick: int, end: Point, thickness: int, colour: Colour) -> None:
    """Note where a trail ends at this tick of time, and draw its last TRAIL_POINTS ticks. `trail` is their ring."""
    trail[tick % TRAIL_POINTS, TICK] = tick
    trail[tick % TRAIL_POINTS, X], trail[tick % TRAIL_POINTS, Y] = end
    for earlier in range(tick - 1, tick - TRAIL_POINTS, -1):
        at = earlier % TRAIL_POINTS
        if trail[at, TICK] == earlier:
            start = trail[at, X], trail[at, Y]
            draw_line(canvas, start, end, thickness, colour)
            end = start


@_stroke
def draw_line(canvas: Canvas, start: Point, end: Point, thickness: int, colour: Colour) -> None:
    across, down = end[0] - start[0], end[1] - start[1]
    steps = max(abs(across), abs(down))
    for step in range(steps if steps < _LONGEST else 0):
        x = start[0] + (2 * across * step + steps) // (2 * steps) - thickness // 2
        y = start[1] + (2 * down * step + steps) // (2 * steps) - thickness // 2
        fill(canvas, x, y, x + thickness, y + thickness, colour)


@_stroke
def fill(canvas: Canvas, x1: int, y1: int, x2: int, y2: int, colour: Colour) -> None:
    """The part of a rectangle that is in the picture. Its ends are excluded."""
    x1, y1, x2, y2 = max(x1, 0), max(y1, 0), min(x2, canvas.width), min(y2, canvas.height)
    if x1 < x2 and y1 < y2:
        for channel in range(3):
            start, row, step, half = canvas.channels[channel]
            for y in range(y1 >> half, (y2 + half) >> half):
                for x in range(x1 >> half, (x2 + half) >> half):
                    canvas.pixels[np.uint64(start + y * row + x * step)] = colour[channel]


@_stroke
def _mixed(below: int, above: int, cover: int) -> int:
    return (below * (255 - cover) + above * cover + 127) // 255
