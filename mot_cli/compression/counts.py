"""How many objects a model counts in the held-out frames, against how many their labels have."""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import BOX_CLASS, BOX_SCORE
from ..core.model import Model
from ..core.samples import Footage
from ..models.predictions import detections

COUNTED_SCORE = 0.45  # about where trackers begin to believe a box


class HeldOutCounts:
    def __init__(self, model: Model, data: Sequence[Footage]) -> None:
        self._samples = [sample for footage in data for sample in footage.held_out]
        self._found, self._classes = detections(model, self._samples), range(len(model.classes))

    def fair_scores(self) -> list[float]:
        """For each class, the score that as many boxes reach as there are labels."""
        found, labels = np.concatenate(self._found), np.concatenate([np.asarray(one.labels) for one in self._samples])
        fair = []
        for kind in self._classes:
            scores = np.sort(found[found[:, BOX_CLASS] == kind, BOX_SCORE])[::-1]
            wanted = min(np.count_nonzero(labels[:, BOX_CLASS] == kind), len(scores))
            fair.append(float(scores[wanted - 1]) if wanted else COUNTED_SCORE)
        return fair

    def error(self) -> float:
        """The mean error of a frame's count, as a share of the true one. Doubtful boxes may be counted or not."""
        wrong = labelled = 0
        for sample, boxes in zip(self._samples, self._found, strict=True):
            counted = np.count_nonzero(boxes[:, BOX_SCORE] >= COUNTED_SCORE)
            sure, doubtful = len(np.asarray(sample.labels)), len(np.asarray(sample.ignored))
            wrong, labelled = wrong + max(sure - counted, counted - sure - doubtful, 0), labelled + sure
        return wrong / max(labelled, 1)
