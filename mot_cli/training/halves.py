"""How training uses several cores without its threads waiting for each other.

torch's own threads meet after every operator, a thousand times a step. When another process has one of their cores,
each meeting lasts until the system gives that core back, and training crawls. So each half of a batch goes through
the network on a thread of its own, and the two meet twice a step. A small batch stays on one thread, and leaves the
other core to the making of the next batch. The result does not depend on the machine's load.
"""

import copy
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import torch
from torch import Tensor

from ..core.machine import cores
from .network import Network

SPARE_CORES = 2  # are never given to threads that meet after every operator
LEAST_BATCH = 8  # a smaller one gains nothing from halving, and would leave BatchNorm too few images
_allowed: int | None = None


@contextmanager
def few_threads() -> Iterator[int]:
    """Hold torch to as many threads as cannot hold each other up. Yields the number of cores that may be used."""
    global _allowed
    outer, before = _allowed, torch.get_num_threads()
    _allowed = outer or min(before, cores())
    torch.set_num_threads(max(1, (_allowed - SPARE_CORES) // 2))
    try:
        yield _allowed
    finally:
        _allowed = outer
        torch.set_num_threads(before)


class Halves:
    """Takes the two halves of a batch through `network` side by side. `forward` runs a network on some inputs."""

    def __init__(self, network: Network, forward: Callable[[Network, Tensor], list[Tensor]]) -> None:
        learning = {name for step in network.steps if step.attributes.get("learning") for name in step.inputs[3:]}
        self._network, self._twin, self._forward = network, copy.copy(network), forward
        # The twin shares the weights. The running statistics follow the first half alone, so that no update is lost.
        self._twin.constants = network.constants | {name: network.constants[name].clone() for name in learning}
        self._pool = ThreadPoolExecutor(1)

    def backward(self, inputs: Tensor, loss: Callable[[list[Tensor]], Tensor]) -> Tensor:
        """Add the gradient of the whole batch's loss to the weights', and return that loss."""
        first, second = inputs.tensor_split(2)
        other = self._pool.submit(self._forward, self._twin, second)
        halves = self._forward(self._network, first), other.result()
        cut = [[output.detach().requires_grad_() for output in outputs] for outputs in halves]
        value = loss([torch.cat(pair) for pair in zip(*cut, strict=True)])
        value.backward()
        # A sum of two terms is the same in either order, so it does not matter which thread adds its share first.
        done = self._pool.submit(_continue_back, halves[1], cut[1])
        _continue_back(halves[0], cut[0])
        done.result()
        return value

    def close(self) -> None:
        self._pool.shutdown()


def _continue_back(outputs: list[Tensor], cut: list[Tensor]) -> None:
    slopes = {output: end.grad for output, end in zip(outputs, cut, strict=True) if output.requires_grad}
    reached = {output: slope for output, slope in slopes.items() if slope is not None}
    torch.autograd.backward(list(reached), list(reached.values()))
