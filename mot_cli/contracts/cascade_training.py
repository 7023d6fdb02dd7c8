"""The contract by which a detector of several graphs is trained."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import torch

from ..core.model import Model
from ..core.samples import Sample

Batch: TypeAlias = tuple[torch.Tensor, torch.Tensor]
"""A graph's input and its targets. Every batch of one graph has the same shapes."""


class CascadeTraining(ABC):
    """What each graph learns from. The graphs are trained one after another, in the order of `Model.graphs`.

    A `model` argument is the model so far: the graphs before `name` are finished, and `name` is as it now stands.
    Tensors are on `device`.
    """

    def __init__(self, held_out: Sequence[Sample], teacher: Model | None, device: torch.device) -> None:
        self.held_out, self.teacher, self.device = held_out, teacher, device

    @abstractmethod
    def load(self, samples: Sequence[Sample]) -> None:
        """The images to learn from, until the next call."""

    @abstractmethod
    def batches(self, model: Model, name: str, count: int, size: int, random: torch.Generator) -> Iterator[Batch]:
        """`count` batches for `--batch size`, which depend on no chance but `random`'s."""

    @abstractmethod
    def loss(self, name: str, outputs: Sequence[torch.Tensor], targets: torch.Tensor) -> torch.Tensor:
        """On CUDA its kernels are recorded once and replayed, so it must not read a tensor's values into Python."""

    @abstractmethod
    def scores(self, model: Model, name: str) -> dict[str, float]:
        """Of one graph, on the held-out images. The weights with the highest sum are kept."""
