"""The times of a stream's frames, which neither a network's bursts nor a step of this machine's clock distort."""

import time

MAX_CLOCK_JUMP = 5.0  # seconds that the stream's clock may leap ahead of ours
MIN_STEP = 0.001
# A frame is filmed before it arrives, so a label is drawn back briskly, and forward only as fast as clocks drift.
SLOWING, HASTENING = 0.02, 0.001
MAX_LABEL_ERROR = 10.0  # seconds from a frame's arrival; no connection survives a longer burst
MIN_WALL_STEP = 0.25  # seconds; less is the jitter of reading two clocks
# A stream without timestamps is taken to be steady, and is drawn towards its times of arrival.
PERIOD_MEMORY, PULL = 100, 0.02
MAX_LATENESS, MAX_EARLINESS = 3.0, 1.0  # seconds


class Clock:
    """Seconds since the first frame: by the stream's own timestamps, and by ours across an outage or a leap."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._last: tuple[float | None, float, object] | None = None
        self._filmed = 0.0  # by time.monotonic
        self._wall = time.time() - time.monotonic()
        self._period, self._waits = 0.0, 0

    @property
    def utc(self) -> float:
        """When the last frame was filmed. It follows a step of this machine's clock, which `seconds` does not."""
        if abs((wall := time.time() - time.monotonic()) - self._wall) > MIN_WALL_STEP:
            self._wall = wall
        return self._filmed + self._wall

    def read(self, stamp: float | None, arrived: float, connection: object, held: float = 0.0) -> float:
        """`arrived` is by `time.monotonic`. A connection's first frame has been `held` for so long before that."""
        last, self._last = self._last, (stamp, arrived, connection)
        if last is None:
            self._filmed = arrived - held
            return self.seconds
        last_stamp, last_arrived, last_connection = last
        waited, late = arrived - last_arrived, arrived - self._filmed
        if connection is not last_connection:
            step, filmed = waited - held, arrived - held
        elif stamp is None and last_stamp is None:
            step = self._steady_step(waited, late)
            filmed = self._filmed + step
        else:
            step = 0.0 if stamp is None or last_stamp is None else stamp - last_stamp
            step = step if 0 < step < waited + MAX_CLOCK_JUMP else waited
            filmed = self._filmed + step * (1 - SLOWING if step > late else 1 + HASTENING)
        self._filmed = max(self._filmed, min(max(filmed, arrived - MAX_LABEL_ERROR), arrived + MAX_LABEL_ERROR))
        self.seconds += max(step, MIN_STEP)
        return self.seconds

    def _steady_step(self, waited: float, late: float) -> float:
        if late > self._period + MAX_LATENESS:
            return late
        if self._waits or waited > 5 * MIN_STEP:  # the first frames come at once, as FFmpeg has held them back
            self._waits = min(self._waits + 1, PERIOD_MEMORY)
            self._period += (waited - self._period) / self._waits
        return max(0.0, min(late + MAX_EARLINESS, self._period + PULL * (late - self._period)))
