"""What one graph of a cascade learns from: its real inputs, mirrored and relit, with the original graph's answers."""

from dataclasses import dataclass

import numpy as np
import torch

from ..contracts.compressor import Job
from ..core.arrays import Tensor
from ..engines.selection import open_engine

CANDIDATES_AN_EXAMPLE = 16
LIGHT = 0.2  # the largest change of contrast, and of brightness in units of the inputs' deviation


@dataclass(frozen=True)
class Candidates:
    inputs: Tensor
    outputs: list[Tensor]


class CascadeExamples:
    """As `Mosaics`. Labels say nothing of a single stage, so the teacher teaches even if the job has them."""

    def __init__(self, job: Job, graph: str, inputs: Tensor) -> None:
        self.detector = job.detector(job.model, job.detector.Options())
        self.random = np.random.default_rng(job.seed)
        self._inputs, self._teacher = inputs, open_engine(job.original.graphs[graph])
        self._count = CANDIDATES_AN_EXAMPLE if self._teacher.batched else 1
        self._span, self._deviation = (inputs.min(), inputs.max()), inputs[: self._count].std()
        self.images = len(inputs) // self._count

    def batch(self, size: int) -> list[Candidates]:
        return [self._example() for _ in range(size)]

    def inputs(self, batch: list[Candidates]) -> torch.Tensor:
        return torch.from_numpy(np.concatenate([example.inputs for example in batch]))

    def loss(self, maps: list[torch.Tensor], batch: list[Candidates]) -> torch.Tensor:
        answers = zip(*(example.outputs for example in batch), strict=True)
        return self.detector.distillation_loss(maps, [torch.from_numpy(np.concatenate(each)) for each in answers])

    def _example(self) -> Candidates:
        chosen = self._inputs[self.random.integers(len(self._inputs), size=self._count)]
        if self.random.random() < 0.5:
            chosen = chosen[..., ::-1]
        gain, shift = self.random.uniform(-LIGHT, LIGHT, (2, self._count, *[1] * (chosen.ndim - 1))).astype(np.float32)
        inputs = np.ascontiguousarray(np.clip(chosen * (1 + gain) + shift * self._deviation, *self._span))
        return Candidates(inputs, [output.copy() for output in self._teacher(inputs)])
