"""The short training that repairs a pruned or quantized network."""

from contextlib import closing
from typing import Literal, Protocol, TypeVar

import torch
from torch import Tensor

from ..core.terminal import progress
from ..core.threads import in_order
from .loop import CPU, Schedule, Trainer, best_device
from .network import Network
from .optimizers import Adam, Soap

BATCH = 2  # whole mosaics, so eight tiles
Example = TypeVar("Example")


class Examples(Protocol[Example]):
    """An endless stream of examples, with their loss. All of its tensors are on the CPU."""

    def batch(self, size: int) -> list[Example]: ...

    def inputs(self, batch: list[Example]) -> Tensor: ...

    def loss(self, maps: list[Tensor], batch: list[Example]) -> Tensor: ...


def recover(
    network: Network,
    lessons: Examples[Example],
    steps: int,
    rate: float,
    *,
    optimizer: Literal["soap", "adam"] = "soap",
    title: str = "recovering",
    device: torch.device | None = None,
) -> list[float]:
    """Train `network.weights` in place, leave it in `eval()` mode where it was, and return each step's loss.

    With `soap`, `rate` is relative to each filter's size: 0.01 rebuilds a heavily pruned model and 0.001 adjusts a
    sound one. With `adam` it is the usual learning rate. Either falls along a cosine to a hundredth.

    Without `device` it trains on CUDA where there is one, unless the network has wrappers: those may hold tensors of
    their own, which would stay behind.
    """

    def next_batch(_: int) -> tuple[Tensor, list[Example]]:
        batch = lessons.batch(BATCH)
        return lessons.inputs(batch), batch

    def loss(maps: list[Tensor], batch: list[Example]) -> Tensor:
        return lessons.loss([level.to(CPU) for level in maps], batch)

    home, losses = network.device, []
    network.move_to(device or (home if network.wrappers else best_device()))
    try:
        chosen = Soap(network) if optimizer == "soap" else Adam(list(network.weights.values()))
        schedule = Schedule(rate, steps, warm_up=optimizer == "soap")
        # With BatchNorm folded away, bfloat16 errs by as much as light pruning does, and training would fit that error.
        remedy = "try another --seed, or ask for less"
        trainer = Trainer(network, loss, {"optimizer": chosen}, schedule, remedy, exact=True)
        # The batches are made ahead while the network trains, by one worker, since they come from one random stream.
        with progress(title, steps) as advance, closing(in_order(next_batch, range(steps), workers=1)) as batches:
            for value in trainer.run(batch for _, batch in batches):
                losses.append(value.item())
                advance()
    finally:
        network.move_to(home).eval()
    return losses
