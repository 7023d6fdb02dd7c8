"""Stand-ins for a file's frames that are held back, so that their pictures need not stay in memory."""

import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from ..core.arrays import Image
from ..core.errors import MotError
from ..media.frames import Frame, Planes

Again: TypeAlias = Callable[[int, int], Iterable[Frame]]
"""Decodes a file's frames once more, from the first number to the last, both included."""


class Stretch:
    """Frames that are decoded again if anyone asks for them. Asked for in order, each is decoded once."""

    def __init__(self, again: Again) -> None:
        self.again, self.last = again, 0
        self._lock = threading.Lock()
        self._frames: Iterator[Frame] = iter(())
        self._frame: Frame | None = None

    def frame(self, number: int) -> Frame:
        with self._lock:
            if self._frame is None or self._frame.number > number:
                self._frames = iter(self.again(number, self.last))
                self._frame = next(self._frames, None)
            while self._frame is not None and self._frame.number < number:
                self._frame = next(self._frames, None)
            if self._frame is None or self._frame.number != number:
                raise MotError(f"frame {number} could not be read a second time; has the file changed?")
            return self._frame


class HeldFrame(Frame):
    """Has all that its frame has but the picture, which it gets from its stretch."""

    def __init__(self, frame: Frame, stretch: Stretch) -> None:
        super().__init__(frame.number, frame.timestamp)
        self._size, self.shape, self.stretch = frame.size, frame.shape, stretch
        stretch.last = frame.number

    @property
    def size(self) -> tuple[int, int]:
        return self._size

    def decoded(self) -> Frame:
        return self.stretch.frame(self.number)

    def image(self) -> Image:
        return self.decoded().image()

    def planes(self) -> Planes | None:
        return self.decoded().planes()
