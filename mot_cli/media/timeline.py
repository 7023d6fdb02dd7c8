"""One clock and one numbering for a recording, whatever its timestamps do and whichever frames are lost."""

import heapq
import statistics
from collections import deque

MAX_DAMAGED_SECONDS = 600.0  # a longer step beside damage is the join of two recordings
MAX_DISORDER = 16  # frames; a timestamp that is further behind has restarted
DAMAGE_REACH = 6  # frames; damage is noticed in the order of decoding, which is not that of showing


class Timeline:
    """Is told of packets and damage as they are read, and places the frames in order. Stamps are a file's seconds.

    A long step is a pause, unless there is damage beside it: then it holds lost frames, whose numbers are skipped.
    """

    def __init__(self, period: float, longest_pause: float, number: int = 0, origin: float | None = None) -> None:
        """`number` frames come before the first that is placed, and `origin` is the stamp of frame 1."""
        self.number, self.origin, self.longest_pause = number, origin, longest_pause
        self.seconds: float | None = None
        self.leaps: list[tuple[int, float]] = []
        """Each frame at which the file's clock leapt ahead, and by how many seconds."""
        self.restarting = False
        """Whether the packets' timestamps have gone back, and the frames' are about to."""
        self._steps = deque([period], maxlen=60)
        self._awaited: list[float] = []
        self._damage: deque[float] = deque(maxlen=256)
        self._undecodable = False
        self._stamp: float | None = None

    @property
    def period(self) -> float:
        """The usual time between the last frames. Averaging undoes a container's rounding to milliseconds."""
        middle = statistics.median_low(self._steps)
        return statistics.fmean(step for step in self._steps if middle / 1.5 <= step <= middle * 1.5)

    @property
    def awaited(self) -> int:
        """How many packets have not given their frame, after any damage."""
        return len(self._awaited) if self._undecodable else 0

    def expect(self, stamp: float) -> None:
        """Note a packet that is one whole frame. If it gives no picture, its loss is then counted and not estimated."""
        heapq.heappush(self._awaited, stamp)

    def missing_bytes(self, *stamps: float) -> None:
        self._damage.extend(stamps)

    def undecodable(self) -> None:
        self._undecodable = True
        if not self._awaited and self._stamp is not None:
            self._damage.append(self._stamp)

    def place(
        self, stamp: float | None, following: float | None, key: bool, duration: float | None
    ) -> tuple[int, float] | None:
        """The next frame's number and seconds; None for one that damage has put out of turn.

        `following` is the stamp of the frame after it, and `duration` how long a raw stream shows it.
        """
        if stamp is not None and (last := self._stamp) is not None:
            stray = following is not None and last < following and not last < stamp <= following
            if (self._undecodable or self._damage) and (stray or (stamp <= last and not self.restarting)):
                self._damage.append(last)
                return None
            stamp = None if stray else stamp
        failed = []
        while stamp is not None and self._awaited and self._awaited[0] <= stamp:
            if (awaited := heapq.heappop(self._awaited)) < stamp and self._undecodable:
                failed.append(awaited)
        lost = len(failed)
        if self.seconds is None:
            if self.origin is None:
                self.origin = failed[0] if failed else stamp or 0.0
            self.seconds = (stamp or 0.0) - self.origin
        elif stamp is None or self.origin is None:
            if self._stamp is None:  # a raw stream, in which only the decoder can tell of a loss
                lost, self._undecodable = int(self._undecodable), False
            self.seconds += (duration or self.period) * (lost + 1)
        else:
            step = stamp - self.origin - self.seconds
            if not 0 < step < 1.5 * self._steps[-1] or self._damage:
                lost = self._unusual(stamp, step, key, lost)
            if (step := stamp - self.origin - self.seconds) > 0 and not lost:
                self._steps.append(step)
            self.seconds = stamp - self.origin if step > 0 else self.seconds + self.period
        self._stamp = self._stamp if stamp is None else stamp
        self.number += lost + 1
        return self.number, self.seconds

    def _unusual(self, stamp: float, step: float, key: bool, lost: int) -> int:
        """How many frames a step has lost. If the file's clock has restarted or leapt, ours goes on by one period."""
        assert self.origin is not None
        period = self.period
        reach = DAMAGE_REACH * period
        while self._damage and self._damage[0] < stamp - step - reach:
            self._damage.popleft()
        damaged = any(stamp - step - reach <= mark <= stamp + reach for mark in self._damage)
        leapt = step > max(self.longest_pause, MAX_DAMAGED_SECONDS * damaged, 10 * period)
        if leapt or (step <= 0 and self.restarting):
            self.origin += step - period
            self._damage.clear()
            self.restarting = False
            if leapt:
                self.leaps.append((self.number + 1, step - period))
            return 0
        if damaged and not key:  # a decoder may leave out any frame until it has a key frame again
            self._damage.append(stamp)
        return max(lost, round(step / period) - 1) if damaged else lost
