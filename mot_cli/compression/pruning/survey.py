"""Which channels and places matter to a model's loss, measured on images.

The outputs are disturbed at random, and the gradient of the distillation loss is followed back. Its square estimates
the loss's curvature at every activation (the Fisher information), so damage is comparable from layer to layer.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from onnx import NodeProto
from torch import Tensor

from ...contracts.detector import Detector
from ...graph.edit import Graph, attribute
from ...graph.rewrite import is_plain_convolution
from ...training.network import Network
from .channels import Channels
from .trace import Ids

NOISE = 0.3  # added to the head maps: small enough for the loss to be about quadratic
BATCH, CANDIDATES = 2, 64  # at a time
PLACES = 1500  # drawn from each batch for a covariance
EVEN_SHARE = 0.3  # of the places that are drawn anywhere; the others are drawn where the loss is sensitive
RIDGE = 1e-3


@dataclass(frozen=True)
class Ranking:
    """A group's indices from the first to go to the last, and the loss that each adds once those before it are gone."""

    order: Ids
    damage: np.ndarray

    def best(self, count: int) -> Ids:
        return np.sort(self.order[len(self.order) - count :])


class Survey:
    def __init__(self, channels: Channels, detector: Detector, images: Tensor, seed: int) -> None:
        self.channels, self.images = channels, images
        self.random = torch.Generator().manual_seed(seed)
        self._moments: dict[tuple[int, str], list[tuple[Tensor, Tensor]]] = defaultdict(list)
        self._attention: dict[str, list[Tensor]] = defaultdict(list)
        mixed = {name for name in channels.trace.mixed if name in channels.trace.layouts}
        self.convolved = {node.output[0] for node in channels.graph.nodes if _can_refit(channels.graph, node)}
        watched = Network(channels.graph.to_model()).requires_grad_(False)
        for name in mixed | self.convolved:
            watched.wrap(name, self._watcher(name, name in mixed, name in self.convolved))
        for batch in images.split(CANDIDATES if channels.graph.batched else BATCH):
            maps = watched(batch.clone().requires_grad_())
            disturbed = [level + NOISE * torch.randn(level.shape, generator=self.random) for level in maps]
            loss = detector.distillation_loss(disturbed, [level.detach() for level in maps])
            (loss + 0 * sum(level.sum() for level in maps)).backward()  # also through maps that the loss leaves out

    def places(self, convolved: str, count: int) -> Tensor:
        """Flat indices into the images, rows and columns of a convolution's output, mostly where it matters."""
        return self._draw(torch.cat(self._attention[convolved]), count)

    def rankings(self) -> list[Ranking]:
        """Greedily, the next to go is the channel that the others predict best, for its weight in the loss."""
        by_group = defaultdict(list)
        for (group, _), batches in self._moments.items():
            samples, curvatures = zip(*batches, strict=True)
            covariance = torch.cat(samples, 1).double().cov(correction=0).reshape(len(samples[0]), -1)
            by_group[group].append((covariance.numpy(), torch.stack(curvatures).mean(0).numpy()))
        return [_eliminate(len(group), by_group[index]) for index, group in enumerate(self.channels.groups)]

    def _draw(self, energy: Tensor, count: int) -> Tensor:
        chances = energy / (energy.sum() + 1e-30) * (1 - EVEN_SHARE) + EVEN_SHARE / len(energy)
        ladder = (torch.arange(count) + torch.rand(1, generator=self.random)) / count
        return torch.searchsorted(chances.double().cumsum(0), ladder).clamp_(max=len(energy) - 1)

    def _watcher(self, name: str, mixed: bool, convolved: bool) -> Callable[[Tensor], Tensor]:
        axis = self.channels.trace.layouts[name].axis
        units = self.channels.units(name)
        owners = self.channels.group_of[units]
        # By group, (units, places of each): a unit has several after a flatten, or in a grouped convolution.
        places = {
            group: np.flatnonzero(owners == group)[np.argsort(units[owners == group], kind="stable")].reshape(
                len(self.channels.groups[group]), -1
            )
            for group in np.unique(owners[owners >= 0]).tolist()
            if mixed
        }

        def note(values: Tensor, gradient: Tensor) -> None:
            squares = gradient.movedim(axis, -1).reshape(-1, len(units)).square()
            energy = squares.sum(1)
            if convolved:
                self._attention[name].append(energy)
            if places:
                drawn = values.movedim(axis, -1).reshape(-1, len(units))[self._draw(energy, min(PLACES, len(energy)))].T
                curvature = squares.sum(0)
                for group, chosen in places.items():
                    self._moments[group, name].append((drawn[chosen].flatten(1), curvature[chosen].sum(1)))

        def watch(values: Tensor) -> Tensor:
            seen = values.detach()
            values.register_hook(lambda gradient: note(seen, gradient))
            return values

        return watch


def _can_refit(graph: Graph, node: NodeProto) -> bool:
    """A dense layer counts as a convolution with one place, if it has a row and a bias for each output."""
    if node.op_type != "Gemm":
        return is_plain_convolution(graph, node)
    form = [attribute(node, name, usual) for name, usual in (("alpha", 1), ("beta", 1), ("transA", 0), ("transB", 0))]
    shapes = [graph.constants[name].shape for name in node.input[1:] if name in graph.constants]
    return form == [1, 1, 0, 1] and len(shapes) == 2 and shapes[1] == shapes[0][:1]


def _eliminate(size: int, readers: Sequence[tuple[np.ndarray, np.ndarray]]) -> Ranking:
    """`readers` holds the covariance and the curvatures of a group's channels in each tensor where they are mixed."""
    if not readers:
        return Ranking(np.arange(size), np.zeros(size))
    covariances, curvatures = (np.stack(part) for part in zip(*readers, strict=True))
    variances = np.diagonal(covariances, axis1=1, axis2=2)
    precisions = np.linalg.inv(covariances + np.eye(size) * (RIDGE * variances + 1e-12)[:, None])
    left = np.ones(size, bool)
    order, damage = [], []
    for _ in range(size):
        # One over the precision is the variance that the remaining channels leave unexplained.
        costs = (curvatures[:, left] / np.diagonal(precisions, axis1=1, axis2=2)[:, left]).sum(0)
        order.append(index := np.flatnonzero(left)[costs.argmin()])
        damage.append(costs.min())
        left[index] = False
        column = precisions[:, :, index : index + 1].copy()
        precisions -= column * (column / column[:, index : index + 1]).swapaxes(1, 2)
    return Ranking(np.array(order), np.array(damage))
