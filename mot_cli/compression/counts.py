"""How many objects a model counts in the held-out frames, against how many their labels have."""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import BOX_CLASS, BOX_SCORE, Boxes
from ..core.model import Model
from ..core.samples import Footage, Sample
from ..models.predictions import detections
from ..tracking.overlap import overlaps

COUNTED_SCORE = 0.45  # about where trackers begin to believe a box
MIN_PRECISION, MIN_OVERLAP = 0.75, 0.5


class HeldOutCounts:
    def __init__(self, model: Model, data: Sequence[Footage]) -> None:
        self._samples = [sample for footage in data for sample in footage.held_out]
        self._found, self._classes = detections(model, self._samples), range(len(model.classes))

    def fair_scores(self) -> list[float]:
        """For each class, the score that as many boxes reach as there are labels, or as many as are mostly right."""
        found, labels = np.concatenate(self._found), np.concatenate([np.asarray(one.labels) for one in self._samples])
        right = np.concatenate(list(map(_on_a_label, self._found, self._samples)))
        fair = []
        for kind in self._classes:
            own = np.flatnonzero(found[:, BOX_CLASS] == kind)
            best = own[np.argsort(-found[own, BOX_SCORE], kind="stable")][
                : np.count_nonzero(labels[:, BOX_CLASS] == kind)
            ]
            precise = best[right[best].cumsum() >= MIN_PRECISION * np.arange(1, len(best) + 1)]
            fair.append(float(found[precise[-1], BOX_SCORE]) if len(precise) else 1.0)
        return fair

    def error(self) -> float:
        """The mean error of a frame's count, as a share of the true one. Doubtful boxes may be counted or not."""
        wrong = labelled = 0
        for sample, boxes in zip(self._samples, self._found, strict=True):
            counted = int(np.count_nonzero(boxes[:, BOX_SCORE] >= COUNTED_SCORE))
            sure, doubtful = len(np.asarray(sample.labels)), len(np.asarray(sample.ignored))
            wrong, labelled = wrong + max(sure - counted, counted - sure - doubtful, 0), labelled + sure
        return wrong / max(labelled, 1)


def _on_a_label(boxes: Boxes, sample: Sample) -> np.ndarray:
    """Whether each box is the best one on a label, sure or doubtful."""
    known = np.concatenate([np.asarray(sample.labels), np.asarray(sample.ignored)], dtype=float)
    ours, theirs = overlaps(np.ascontiguousarray(boxes, float), known, MIN_OVERLAP)[0].T
    pairs = np.flatnonzero(boxes[ours, BOX_CLASS] == known[theirs, BOX_CLASS])
    pairs = pairs[np.argsort(-boxes[ours[pairs], BOX_SCORE], kind="stable")]
    return np.isin(np.arange(len(boxes)), ours[pairs[np.unique(theirs[pairs], return_index=True)[1]]])
