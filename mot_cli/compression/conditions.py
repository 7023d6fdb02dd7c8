"""What the held-out frames' own light does not show: how a model does at night, under glare and in fog."""

from dataclasses import dataclass, field, replace
from itertools import islice

from ..contracts.compressor import Job
from ..core.arrays import Boxes
from ..core.model import Model
from ..core.samples import Sample, spread
from ..metrics.ap import average_precision
from ..models.predictions import confident, detections
from ..runtime.drift import Comparison, compare
from ..training.lighting import CONDITIONS

FRAMES = 32  # of each source


@dataclass(frozen=True)
class Robustness:
    """Each figure is of the worst source."""

    losses: dict[str, float] = field(default_factory=dict)
    """By condition, the loss of AP50 against the original in the same light. It is negative where there is a gain."""
    disputed: float = 0
    """The share of sure boxes that the drift guard would dispute, in the frames' own light."""


class UnderConditions:
    """The truth is a frame's labels, or else the original's confident boxes in the light that the frame really had."""

    def __init__(self, job: Job) -> None:
        self._sources = [_Source(job, spread(footage.held_out, FRAMES)) for footage in job.data if footage.held_out]

    def __call__(self, model: Model) -> dict[str, float]:
        return self.robustness(model).losses

    def robustness(self, model: Model) -> Robustness:
        each = [source.judge(model) for source in self._sources]
        losses = {name: max(one.losses[name] for one in each) for name in CONDITIONS if each}
        return Robustness(losses, max((one.disputed for one in each), default=0))


class _Source:
    def __init__(self, job: Job, frames: list[Sample]) -> None:
        self.frames = frames
        self.changed = [replace(one, image=change(one.image)) for change in CONDITIONS.values() for one in frames]
        self.seen, under = self._found(job.original)
        labels = [one.labels for one in frames if one.labels is not None]
        self.truth = labels or confident(self.seen, job.detector.confident)
        self.original = {name: self._ap50(found) for name, found in under.items()}

    def judge(self, model: Model) -> Robustness:
        seen, under = self._found(model)
        losses = {name: round(self.original[name] - self._ap50(found), 4) for name, found in under.items()}
        return Robustness(losses, sum(map(compare, seen, self.seen), Comparison()).share)

    def _found(self, model: Model) -> tuple[list[Boxes], dict[str, list[Boxes]]]:
        """The boxes in the frames' own light, and under each condition."""
        found, count = iter(detections(model, self.frames + self.changed)), len(self.frames)
        return list(islice(found, count)), {name: list(islice(found, count)) for name in CONDITIONS}

    def _ap50(self, found: list[Boxes]) -> float:
        ignored = [one.ignored for one in self.frames if one.ignored is not None]
        return average_precision(found, self.truth, ignored or None)["AP50"] if any(map(len, self.truth)) else 0
