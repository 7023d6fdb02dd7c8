"""Decoding, inference and association, overlapped: a thread reads, a pool detects, the caller takes them in order."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..contracts.detector import MIN_SCORE, Detector, Engine
from ..core.arrays import BOX_CLASS, BOX_COLUMNS, Boxes, TrackRows
from ..core.table import embeddings_of
from ..media.frames import Frame
from ..media.tensors import Feeder
from .tiles import in_tiles


class FrameDetector:
    """A frame's boxes, in the frame's pixels. Calls may overlap: each takes engines that no other is using."""

    def __init__(
        self,
        detector: Detector,
        engines: Callable[[], Mapping[str, Engine]],
        classes: Sequence[str] | None = None,
        min_score: float = MIN_SCORE,
        tiles: int = 1,
    ) -> None:
        self.detector, self.engines, self.min_score, self.tiles = detector, engines, min_score, tiles
        computed = detector.model.classes
        self.classes = tuple(classes or computed)
        # Classes that could not be cut from the graph are dropped here.
        self._renumbered = np.array([self.classes.index(name) if name in self.classes else -1 for name in computed])
        self._idle: list[tuple[Mapping[str, Engine], Feeder]] = []

    def __call__(self, frame: Frame) -> Boxes:
        return self._whole(frame) if self.tiles == 1 else in_tiles(self._whole, frame, self.tiles)

    def _whole(self, frame: Frame) -> Boxes:
        try:
            engines, feeder = self._idle.pop()
        except IndexError:
            engines, feeder = self.engines(), Feeder(self.detector.model.preprocess)
        if self.detector.own_size:
            boxes = self.detector.find(engines, frame.image(), self.min_score)
        else:
            tensor, at = feeder(frame)
            boxes = at.to_source(self.detector.detect(engines, tensor, self.min_score))
        self._idle.append((engines, feeder))
        if self.classes != self.detector.model.classes:
            boxes[:, BOX_CLASS] = self._renumbered[boxes[:, BOX_CLASS].astype(int)]
            boxes = boxes[boxes[:, BOX_CLASS] >= 0]
        return boxes


def track_frame(tracker: Any, frame: Frame, boxes: Boxes, motion: Any = None) -> TrackRows:
    """Give a tracker what a detector has found, and whatever else of the frame it needs."""
    image, vectors = frame.image() if tracker.needs_pixels else None, embeddings_of(boxes)
    return tracker.update(
        boxes[:, :BOX_COLUMNS], timestamp=frame.timestamp, frame=image, embeddings=vectors, motion=motion
    )
