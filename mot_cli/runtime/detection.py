"""A model's boxes in one frame."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from ..contracts.detector import MIN_SCORE, Detector, Engine
from ..core.arrays import BOX_CLASS, Boxes, Tensor
from ..core.detection_settings import DetectionSettings
from ..core.model import Preprocess
from ..core.preprocess import Placement
from ..core.table import rounded_boxes
from ..media.frames import Frame
from ..media.tensors import Feeder
from .tiles import in_tiles

Feed: TypeAlias = Callable[[Frame], tuple[Tensor, Placement]]


class FrameDetector:
    """A frame's boxes, in the frame's pixels. Calls may overlap: each takes engines that no other is using."""

    def __init__(
        self,
        detector: Detector,
        engines: Callable[[], Mapping[str, Engine]],
        classes: Sequence[str] | None = None,
        min_score: float = MIN_SCORE,
        settings: DetectionSettings | None = None,
    ) -> None:
        self.detector, self.engines, self.min_score = detector, engines, min_score
        self.settings = settings or DetectionSettings()
        self.feeder: Callable[[Preprocess], Feed] = Feeder
        computed = detector.model.classes
        self.classes = tuple(classes or computed)
        # Classes that could not be cut from the graph are dropped here.
        self._renumbered = np.array([self.classes.index(name) if name in self.classes else -1 for name in computed])
        self._idle: list[tuple[Mapping[str, Engine], Feed]] = []

    def __call__(self, frame: Frame) -> Boxes:
        tiles = self.settings.tiles
        return rounded_boxes(self._whole(frame) if tiles == 1 else in_tiles(self._whole, frame, tiles))

    def _whole(self, frame: Frame) -> Boxes:
        try:
            engines, feeder = self._idle.pop()
        except IndexError:
            engines, feeder = self.engines(), self.feeder(self.detector.model.preprocess)
        try:
            if self.detector.own_size:
                boxes = self.detector.find(engines, frame.image(), self.min_score)
            else:
                tensor, at = feeder(frame)
                boxes = at.to_source(self.detector.detect(engines, tensor, self.min_score))
        finally:
            self._idle.append((engines, feeder))
        if self.classes != self.detector.model.classes:
            boxes[:, BOX_CLASS] = self._renumbered[boxes[:, BOX_CLASS].astype(int)]
            boxes = boxes[boxes[:, BOX_CLASS] >= 0]
        return boxes
