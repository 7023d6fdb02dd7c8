"""The one training loop. `mot train`, pruning's recovery, quantization-aware training and cascades all run it.

They differ in what they give it: batches, a loss, optimizers and a schedule. The loop yields after each step, and
that is where a caller validates, saves a checkpoint or stops early.
"""

import ctypes
import math
import platform
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch import Tensor

from ..core.errors import MotError
from .averaging import AveragedWeights
from .checkpoints import Saved
from .halves import LEAST_BATCH, Halves, few_threads
from .network import Network
from .optimizers import Optimizer

Targets = TypeVar("Targets")

CPU = torch.device("cpu")
FINAL_SHARE = 0.01  # of the first rate, at the end of the cosine
WARM_UP = 0.05  # of the steps
STEPS_BEFORE_RECORDING = 3  # the libraries choose their kernels and take their memory in these
REPLAYS_BETWEEN_CHECKS = 50  # reading a loss makes the processor wait for the GPU
_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # glibc's mallopt parameters


def best_device() -> torch.device:
    return torch.device("cuda") if torch.cuda.is_available() else CPU


@dataclass(frozen=True)
class Schedule:
    """The rate falls along a cosine to a hundredth of `rate`. With `warm_up`, it first rises from nothing."""

    rate: float
    steps: int
    warm_up: bool = True

    def at(self, step: int) -> float:
        cosine = FINAL_SHARE + (1 - FINAL_SHARE) * (1 + math.cos(math.pi * step / self.steps)) / 2
        return self.rate * cosine * (min(1.0, (step + 1) / (WARM_UP * self.steps)) if self.warm_up else 1)


class Trainer(Generic[Targets]):
    """Trains a network on the device that it is on; see `Network.move_to`.

    `loss` takes the network's outputs, on that device, and a batch's targets. `optimizers` go by their names in a
    checkpoint. `remedy` ends the error for a loss that is no longer finite. `replay` promises that every batch's
    targets are one tensor of one shape, and that neither the loss nor an optimizer reads a value into Python. On CUDA
    a step is then recorded once and replayed. With `exact` the network never computes in bfloat16.
    """

    def __init__(
        self,
        network: Network,
        loss: Callable[[list[Tensor], Targets], Tensor],
        optimizers: Mapping[str, Optimizer],
        schedule: Schedule,
        remedy: str,
        average: AveragedWeights | None = None,
        replay: bool = False,
        exact: bool = False,
    ) -> None:
        self.network, self.loss, self.optimizers, self.schedule = network, loss, optimizers, schedule
        self.remedy, self.average = remedy, average
        self._forward = Network.__call__ if exact else _fast_forward
        self.done = 0
        """The number of steps so far."""
        self._replayed = _Replayed(self._step) if replay and network.device.type == "cuda" else None
        self._halves: Halves | None = None

    def run(self, batches: Iterable[tuple[Tensor, Targets]]) -> Iterator[Tensor]:
        """Take one step for each batch of inputs and targets, and yield its loss. A later call goes on from there."""
        _keep_freed_memory()
        self.network.train()
        with self._threads():
            for inputs, targets in batches:
                for optimizer in self.optimizers.values():
                    optimizer.set_rate(self.schedule.at(self.done))
                if self._replayed:
                    assert isinstance(targets, Tensor)
                    loss = self._replayed(inputs.to(self.network.device), targets)
                    if (self.done + 1) % REPLAYS_BETWEEN_CHECKS == 0 or self.done + 1 == self.schedule.steps:
                        self._check(loss)
                else:
                    loss = self._step(inputs.to(self.network.device), targets)
                self.done += 1
                if self.average:
                    self.average.update(self.done)
                yield loss

    def state(self) -> dict[str, object]:
        """All that a checkpoint needs for the run to go on exactly."""
        optimizers = {name: optimizer.state() for name, optimizer in self.optimizers.items()}
        return {"done": self.done, **optimizers, **(self.average.state() if self.average else {})}

    def restore(self, state: Mapping[str, Saved]) -> None:
        self.done = state["done"]
        for name, optimizer in self.optimizers.items():
            optimizer.restore(state[name], self.done)
        if self.average:
            self.average.restore(state)

    @contextmanager
    def _threads(self) -> Iterator[None]:
        with few_threads() as cores:
            # A wrapper may keep what it sees, and expects to see the whole batch.
            if cores > 1 and self.network.device == CPU and not self.network.wrappers:
                self._halves = Halves(self.network, self._forward)
            try:
                yield
            finally:
                if self._halves:
                    self._halves.close()
                self._halves = None

    def _step(self, inputs: Tensor, targets: Targets) -> Tensor:
        for optimizer in self.optimizers.values():
            optimizer.zero_grad()
        if self._halves and len(inputs) >= LEAST_BATCH:
            loss = self._halves.backward(inputs, lambda outputs: self.loss(outputs, targets))
        else:
            loss = self.loss(self._forward(self.network, inputs), targets)
            loss.backward()
        if not self._replayed:
            self._check(loss)
        for optimizer in self.optimizers.values():
            optimizer.step()
        return loss.detach()

    def _check(self, loss: Tensor) -> None:
        if not math.isfinite(loss.item()):
            raise MotError(f"training diverged by step {self.done + 1} of {self.schedule.steps}; {self.remedy}")


def _fast_forward(network: Network, inputs: Tensor) -> list[Tensor]:
    with _half_precision(network):
        outputs = network(inputs)
    return [output.float() for output in outputs]


def _half_precision(network: Network) -> AbstractContextManager[object]:
    """bfloat16 halves the time where the hardware has it, but would blur the rounding that wrappers simulate."""
    kind = network.device.type
    if kind == "cuda":
        fast = torch.cuda.is_bf16_supported(False)
    else:
        fast = kind == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(kind, torch.bfloat16, cache_enabled=False) if fast and not network.wrappers else nullcontext()


def _keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and faulting it in again takes a third of a step."""
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(_MMAP_MAX, 0)
        library.mallopt(_TRIM_THRESHOLD, 2**31 - 1)


class _Replayed:
    """A step as one CUDA graph. Launching such small kernels one by one takes longer than running them."""

    def __init__(self, step: Callable[..., Tensor]) -> None:
        self.step, self.calls = step, 0
        self.stream, self.graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def __call__(self, *batch: Tensor) -> Tensor:
        self.calls += 1
        if self.calls <= STEPS_BEFORE_RECORDING:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                loss = self.step(*batch)
            torch.cuda.synchronize()
            return loss
        if self.calls == STEPS_BEFORE_RECORDING + 1:
            self.batch = [part.clone() for part in batch]
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.loss = self.step(*self.batch)
        for held, part in zip(self.batch, batch, strict=True):
            held.copy_(part)
        self.graph.replay()
        return self.loss.clone()  # the next replay overwrites it
