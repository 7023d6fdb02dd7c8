"""Accuracy on held-out frames, against the original model."""

from collections.abc import Sequence

from ..contracts import registry
from ..contracts.compressor import Verdict
from ..core.arrays import Boxes
from ..core.model import Model
from ..core.samples import Footage
from ..metrics.ap import average_precision
from ..models.predictions import confident, detections

BUDGET_WITH_LABELS, BUDGET_WITHOUT = 0.02, 0.03
# The brought model has most of the committee's votes, so the labels share its mistakes. Against ground truth, a new
# network that is this far behind it by those labels is level with it or ahead.
BUDGET_OF_A_STUDENT = 0.05


class HeldOutAccuracy:
    """Scores a model on each source's held-out frames: by their labels if they have them, else by agreement."""

    def __init__(
        self, original: Model, data: Sequence[Footage], max_drop: float | None = None, by_committee: bool = False
    ) -> None:
        self.data, self._kind = data, "committee " if by_committee else ""
        self.labels = all(sample.labels is not None for footage in data for sample in footage.held_out)
        self.budget = max_drop if max_drop is not None else BUDGET_WITH_LABELS if self.labels else BUDGET_WITHOUT
        found = [detections(original, footage.held_out) for footage in data]
        least = registry.load("detector", original.detector).confident
        self._teacher = [confident(boxes, least) for boxes in found]
        self._original = [self._scores(boxes, footage) for boxes, footage in zip(found, data, strict=True)]

    def __call__(self, model: Model) -> Verdict:
        sources, drops = {}, []
        for footage, teacher, original in zip(self.data, self._teacher, self._original, strict=True):
            found = detections(model, footage.held_out)
            scores = {"agreement": average_precision(found, teacher)["AP50"], **self._scores(found, footage)}
            scores |= {f"original {name}": value for name, value in original.items()}
            measure = f"{self._kind}AP50"
            drops.append(original[measure] - scores[measure] if self.labels else 1 - scores["agreement"])
            sources[footage.name] = {name: round(value, 4) for name, value in scores.items()}
        return Verdict(round(max(drops), 4), self.budget, sources)

    def _scores(self, found: Sequence[Boxes], footage: Footage) -> dict[str, float]:
        if not self.labels:
            return {}
        labels = [sample.labels for sample in footage.held_out if sample.labels is not None]
        ignored = [sample.ignored for sample in footage.held_out if sample.ignored is not None]
        return {self._kind + name: value for name, value in average_precision(found, labels, ignored or None).items()}
