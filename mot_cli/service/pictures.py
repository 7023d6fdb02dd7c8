"""A camera's live picture. Nothing is converted, drawn or encoded until someone asks for it."""

import math
from collections import deque
from dataclasses import replace

import cv2
import numpy as np

from ..core.arrays import ID, X2, Image
from ..core.table import Basis, detection_rows
from ..media.privacy import HOLD_SECONDS, Veil, finds_people
from ..runtime.pipeline import Result

MAX_WIDTH, VIEW_WIDTH = 1280, 640
JPEG_QUALITY = 75
BOX_COLOUR = (120, 255, 90)


class Pictures:
    """Takes only frames that the detector has looked at, since in others a face may be where no box is."""

    def __init__(self) -> None:
        self._earlier: deque[Result] = deque()
        self._latest: tuple[Result, ...] = ()
        self._emptiest: tuple[Result, ...] = ()
        self._made: tuple[object, bytes] = (None, b"")

    def add(self, result: Result) -> None:
        now = result.frame.timestamp or 0.0
        while len(self._earlier) > 1 and (self._earlier[0].frame.timestamp or 0.0) < now - HOLD_SECONDS:
            self._earlier.popleft()
        self._latest = (*self._earlier, result)
        self._earlier.append(replace(result, frame=result.frame.without_pixels()))
        if not self._emptiest or _crowding(result) <= _crowding(self._emptiest[-1]):
            self._emptiest = self._latest

    def live(self, width: int, hides_faces: bool) -> bytes | None:
        """As JPEG, with the tracks' boxes. Those who look at the same time share the work."""
        if not (results := self._latest):
            return None
        (made, jpeg), wanted = self._made, (results[-1].frame.number, width, hides_faces)
        if made != wanted:
            image = _picture(results, min(width, MAX_WIDTH), hides_faces)
            scale = image.shape[1] / results[-1].frame.size[0]
            for box in (results[-1].tracks[:, :ID] * scale).round().astype(int).tolist():
                cv2.rectangle(image, box[:X2], box[X2:], BOX_COLOUR, 1 + (image.shape[1] > 400))
            self._made = wanted, (jpeg := _encoded(image))
        return jpeg

    def background(self) -> bytes | None:
        """The frame with the fewest people since the last call. It is stored, so its faces are always hidden."""
        results, self._emptiest = self._emptiest, ()
        return _encoded(_picture(results, VIEW_WIDTH, True)) if results else None


def _crowding(result: Result) -> float:
    return math.inf if result.basis == Basis.UNRELIABLE else len(result.detections)


def _picture(results: tuple[Result, ...], width: int, hides_faces: bool) -> Image:
    """The last of these frames. A place stays hidden for a moment after its person was last detected."""
    last = results[-1]
    size = last.frame.size
    width = min(width, size[0])
    shape = width, max(1, round(size[1] * width / size[0]))
    image = np.asarray(cv2.resize(last.frame.image(), shape, interpolation=cv2.INTER_AREA), np.uint8)
    if hides_faces:
        veil = Veil(last.classes)
        for result in results:
            veil.mark(result.tracks, size, 0)
            veil.mark(detection_rows(result.detections), size, 0)
        if last.basis >= Basis.UNRELIABLE or not finds_people(last.classes):
            veil.mark_all(0)
        veil.cover(image, 0)
    return image


def _encoded(image: Image) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()
