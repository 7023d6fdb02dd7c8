"""Cheap signs that a compressed model should be checked now: the light has changed, or something moves unseen."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import BOX_SCORE, Boxes
from ..media.frames import Frame, Size

COLUMNS, ROWS = 64, 48
LIGHT_CHANGE = 0.2  # of the picture's contrast, for the brightness and for the contrast itself
COLOUR_CHANGE = 5.0  # levels of Cb or Cr
MIN_CONTRAST = 15.0
MOVEMENT = 0.25  # of the picture's contrast
ABOVE_USUAL = 4.0
LEARNING_RATE = 0.05
MIN_MOVING_CELLS = 5
MARGIN = 0.25  # of a box's size, for limbs and shadows
CALM_SAMPLES = 4
MAX_SAVED, FRAMES_AN_ANSWER = 6.0, 50


@dataclass(frozen=True, slots=True)
class Thumbnail:
    luma: NDArray[np.uint8]
    """(ROWS, COLUMNS)."""
    brightness: float
    contrast: float
    colour: tuple[float, ...]
    """The means of Cb and Cr, and their deviations, which fall to nothing when a camera goes over to infrared."""

    @classmethod
    def of(cls, frame: Frame) -> "Thumbnail":
        """It reads only some of the pixels, so its cost does not grow with the frame."""
        twice = 2 * COLUMNS, 2 * ROWS
        if planes := frame.planes():
            luma = cv2.resize(planes.arrays[0], twice)
            chroma = [cv2.resize(plane, (COLUMNS // 4, ROWS // 4)) for plane in planes.arrays[1:]]
        else:
            luma, *chroma = cv2.split(cv2.cvtColor(cv2.resize(frame.image(), twice), cv2.COLOR_BGR2YCrCb))
        luma = cv2.resize(luma, (COLUMNS, ROWS), interpolation=cv2.INTER_AREA)
        brightness, contrast, *colour = (part.item() for plane in (luma, *chroma) for part in cv2.meanStdDev(plane))
        return cls(np.asarray(luma, np.uint8), brightness, max(contrast, MIN_CONTRAST), tuple(colour))

    def lit_otherwise(self, other: "Thumbnail") -> bool:
        light = max(abs(self.brightness - other.brightness), abs(self.contrast - other.contrast))
        colour = max(abs(mine - its) for mine, its in zip(self.colour, other.colour, strict=True))
        return light > LIGHT_CHANGE * other.contrast or colour > COLOUR_CHANGE


class Movement:
    """Compares successive thumbnails. It learns how much each cell usually changes, and so ignores leaves and noise."""

    def __init__(self, seen_score: float) -> None:
        self.seen_score = seen_score
        self._luma: NDArray[np.uint8] | None = None
        self._usual = np.zeros((ROWS, COLUMNS), np.float32)
        self._covered: list[tuple[slice, slice]] = []
        self._samples, self._moved = 0, -CALM_SAMPLES

    def unseen(self, thumbnail: Thumbnail, boxes: Boxes, size: Size) -> bool:
        """Whether something keeps moving where no box is. Once is not enough: that is anyone at the picture's edge."""
        before, self._luma = self._luma, thumbnail.luma
        covered_before, self._covered = self._covered, self._cells(boxes, size)
        if before is None:
            return False
        change = cv2.absdiff(thumbnail.luma, before)
        for cells in covered_before + self._covered:
            change[cells] = 0
        moving = np.count_nonzero(change > ABOVE_USUAL * self._usual + np.float32(MOVEMENT * thumbnail.contrast))
        self._samples += 1
        cv2.accumulateWeighted(change, self._usual, max(LEARNING_RATE, 1 / self._samples))
        if moving < MIN_MOVING_CELLS:
            return False
        earlier, self._moved = self._moved, self._samples
        return self._samples - earlier < CALM_SAMPLES

    def _cells(self, boxes: Boxes, size: Size) -> list[tuple[slice, slice]]:
        def span(start: float, end: float, scale: float) -> slice:
            margin = MARGIN * (end - start)
            return slice(max(0, int((start - margin) * scale)), max(0, int((end + margin) * scale) + 1))

        corners = boxes[boxes[:, BOX_SCORE] >= self.seen_score, :BOX_SCORE].tolist()
        return [(span(y1, y2, ROWS / size[1]), span(x1, x2, COLUMNS / size[0])) for x1, y1, x2, y2 in corners]


class Backoff:
    """Answers a new sign at once, and ever more rarely while it goes on. `step` is the frames between two samples.

    A sign that comes and goes all day would be new each time, so answers are also saved up at a steady rate.
    """

    def __init__(self, step: int, longest: int) -> None:
        self.step, self.longest = step, longest
        self._gap = self._answered = self._shown = 0
        self._saved = MAX_SAVED

    def due(self, number: int, shown: bool) -> bool:
        if shown:
            if number - self._shown > CALM_SAMPLES * self.step:
                self._gap = 0
            self._shown = number
        return shown and number - self._answered >= self._gap and self._saved_at(number) >= 1

    def answered(self, number: int) -> None:
        self._saved = self._saved_at(number) - 1
        self._gap, self._answered = min(2 * max(self._gap, self.step), self.longest), number

    def _saved_at(self, number: int) -> float:
        return min(MAX_SAVED, self._saved + (number - self._answered) / FRAMES_AN_ANSWER)
