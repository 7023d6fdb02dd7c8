"""Labels the source's own clock with UTC."""

import math

WINDOW_SECONDS = 10.0  # among this many seconds of frames, at least one was not held up on its way
TOLERANCE_SECONDS = 1.0
STEP_SECONDS = 30.0  # no frame is this late, so a larger difference is a clock being set


class UtcClock:
    """`shift` is what to add to the source's seconds. It follows a clock that is set or drifts, and not late frames."""

    def __init__(self) -> None:
        self.shift: float | None = None
        self._least, self._until = math.inf, -math.inf

    def read(self, offset: float, utc: float) -> bool:
        """Take a frame's two times, and say whether `shift` has changed."""
        shift = utc - offset
        self._least = min(self._least, shift)
        if self.shift is not None and abs(shift - self.shift) <= STEP_SECONDS:
            if offset < self._until:
                return False
            shift = self._least if abs(self._least - self.shift) > TOLERANCE_SECONDS else self.shift
        changed, self.shift = shift != self.shift, shift
        self._least, self._until = math.inf, offset + WINDOW_SECONDS
        return changed
