"""What a frame goes through: the detector, the tracker, any binder and the drift watch."""

from dataclasses import dataclass
from typing import Any

from ..core.arrays import Boxes, TrackRows
from ..core.table import embeddings_of
from ..media.frames import Frame
from .drift import DriftWatch
from .pipeline import FrameDetector, track_frame


@dataclass(frozen=True)
class Chain:
    """`detector` may be called on several frames at once; `step` takes them in order."""

    detector: FrameDetector
    tracker: Any
    binder: Any = None
    watch: DriftWatch | None = None

    @property
    def paired(self) -> tuple[int, int] | None:
        """The class indices of bound bodies and parts."""
        return (self.binder.body, self.binder.part) if self.binder else None

    @property
    def drift(self) -> str | None:
        return self.watch.check.verdict.status if self.watch else None

    def step(self, frame: Frame, boxes: Boxes) -> TrackRows:
        if self.watch:
            self.watch.see(frame, boxes)
        rows = track_frame(self.tracker, frame, boxes)
        if self.binder is None:
            return rows
        return self.binder.update(rows, timestamp=frame.timestamp, embeddings=embeddings_of(boxes))
