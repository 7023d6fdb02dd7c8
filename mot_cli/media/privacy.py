"""`--blur`: hides heads and faces in videos and pictures."""

import re
from collections.abc import Collection, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import CLASS, ID, SCORE, X2, Image, TrackRows
from ..core.classes import BODIES, PARTS
from ..core.errors import MotError
from ..core.spans import ASSUMED_FPS
from ..core.table import Basis, Table
from .frames import Frame

MIN_SCORE = 0.1  # a doubtful detection is hidden too: a needless blur costs little
SIZE_SCORE = 0.2  # a body that fills the picture needs this much more, since a false one hides so much
HOLD_SECONDS = 0.3  # a place stays hidden through a few missed detections
GRID = 160  # the hidden places are kept on this many cells a side
BLURRED_SIDE = 9  # what replaces them is the picture at this many pixels a side
# The share of a body's height that is hidden, by its width over its height: a wide one is sitting, lying or close by,
# or is a head from a file that names no class.
WHOLE_TOP, CUT_OFF_TOP = ((0.6, 0.75), (0.25, 1)), ((0.3, 0.75), (0.3, 1))
PART_PADDING, BODY_PADDING = 0.3, 0.08  # in box sides
PEOPLE = (*BODIES, "human", "man", "woman", "child", "rider", "cyclist", "player", "worker", "customer")


def finds_people(classes: Sequence[str]) -> bool:
    return bool(_named(classes, (*PEOPLE, *PARTS)).any())


def check_hides(classes: Sequence[str]) -> None:
    """Only what is detected can be hidden, and a video that seems blurred is worse than none."""
    if not finds_people(classes):
        raise MotError(
            f"--blur needs a class of people, such as person, head or face, and the classes are "
            f"{', '.join(classes[:8])}; add one to --classes, or name a file's boxes as in person=FILE"
        )


class Veil:
    """Takes frames in order. Of a body it hides the top, since its head may not have been detected."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.parts = _named(classes, PARTS)
        self.people = self.parts | _named(classes, PEOPLE)
        self.until = np.full((GRID, GRID), -np.inf)

    def mark(self, rows: TrackRows, size: tuple[int, int], seconds: float) -> None:
        """Hide these tracks or detections from now until a little after `seconds`."""
        kinds, sides = rows[:, CLASS].astype(int), (rows[:, X2:ID] - rows[:, :X2]) / size
        needed = MIN_SCORE + SIZE_SCORE * ~self.parts[kinds] * np.sqrt(sides.clip(0, 1).prod(axis=1))
        rows = rows[self.people[kinds] & ((rows[:, ID] >= 0) | (rows[:, SCORE] >= needed))]
        parts, boxes = self.parts[rows[:, CLASS].astype(int)], rows[:, :ID].copy()
        width, height = (boxes[:, 2:] - boxes[:, :2]).T
        aspect, cut_off = width / np.maximum(height, 1), boxes[:, 3] >= 0.97 * size[1]
        share = np.where(cut_off, np.interp(aspect, *CUT_OFF_TOP), np.interp(aspect, *WHOLE_TOP))
        boxes[:, 3] = boxes[:, 1] + np.where(parts, 1, share) * height
        padding = np.where(parts, PART_PADDING, BODY_PADDING) * np.maximum(width, boxes[:, 3] - boxes[:, 1])
        cells = (boxes + padding[:, None] * (-1, -1, 1, 1)) / (*size, *size) * GRID + (0, 0, 1, 1)
        for x1, y1, x2, y2 in cells.clip(0, GRID).astype(int).tolist():
            self.until[y1:y2, x1:x2] = np.maximum(self.until[y1:y2, x1:x2], seconds + HOLD_SECONDS)

    def mark_all(self, seconds: float) -> None:
        """For a frame whose boxes cannot be trusted to show where people are."""
        self.until[:] = np.maximum(self.until, seconds + HOLD_SECONDS)

    def cover(self, image: Image, seconds: float) -> None:
        hidden = self.until >= seconds
        if not hidden.any():
            return
        mask = cv2.resize(hidden.view(np.uint8), image.shape[1::-1], interpolation=cv2.INTER_NEAREST)
        cv2.copyTo(_blurred(image), mask, image)


def veiled(image: Image, classes: Sequence[str], *found: TrackRows) -> Image:
    """A copy of one picture, in which these tracks or detections are hidden."""
    veil, image = Veil(classes), image.copy()
    for rows in found:
        veil.mark(rows, (image.shape[1], image.shape[0]), 0)
    veil.cover(image, 0)
    return image


def still(frame: Frame, tables: Sequence[Table], strict: bool = False) -> Image:
    """A frame's picture, in which what these tables have in it and in its neighbours is hidden.

    All of it is hidden where none of them can be relied on for this frame or, if `strict`, has a class of people
    and a detected frame close by.
    """
    image, informed = frame.image(), not (tables or strict)
    for table in tables:
        reach = round(HOLD_SECONDS * (table.fps or ASSUMED_FPS))
        near = table.between(frame.number - reach, frame.number + reach)
        image = veiled(image, table.classes, near.rows)
        thorough = finds_people(table.classes) and not (near.skipped is not None and near.skipped.all())
        if table.first <= frame.number <= table.last and (thorough or not strict):
            informed |= table.basis is None or table.basis[frame.number - table.first] < Basis.UNRELIABLE
    return image if informed else _blurred(image)


def _blurred(image: Image) -> Image:
    small = cv2.resize(cv2.resize(image, (GRID, GRID)), (BLURRED_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(small, image.shape[1::-1]), np.uint8)


def _named(classes: Sequence[str], words: Collection[str]) -> NDArray[np.bool_]:
    """Which classes have one of the words in their name, as Heads, human_face and VisibleBody do."""
    found = (re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name) for name in classes)
    return np.array([any(word.lower().removesuffix("s") in words for word in each) for each in found], bool)
