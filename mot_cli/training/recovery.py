"""The short training loop, for pruning and quantization alike."""

import ctypes
import math
import platform
from typing import Any, Literal

import torch

from ..core.errors import MotError
from ..core.terminal import progress
from .cascade_examples import Drills
from .examples import Lessons
from .network import Network
from .optimizer import Soap

BATCH = 2  # whole mosaics, so eight tiles
FINAL_SHARE = 0.01  # of the first rate, at the end of the cosine
WARM_UP = 0.05  # of the steps
_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # glibc's mallopt parameters


def cosine(step: int, steps: int) -> float:
    return FINAL_SHARE + (1 - FINAL_SHARE) * (1 + math.cos(math.pi * step / steps)) / 2


def warm_up(step: int, steps: int) -> float:
    return min(1.0, (step + 1) / (WARM_UP * steps))


def keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and faulting it in again takes a third of a step."""
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(_MMAP_MAX, 0)
        library.mallopt(_TRIM_THRESHOLD, 2**31 - 1)


def recover(
    network: Network,
    lessons: Lessons | Drills,
    steps: int,
    rate: float,
    *,
    optimizer: Literal["soap", "adam"] = "soap",
    title: str = "recovering",
) -> list[float]:
    """Train `network.weights` in place, leave it in `eval()` mode, and return each step's loss.

    With `soap`, `rate` is relative to each filter's size: 0.01 rebuilds a heavily pruned model and 0.001 adjusts a
    sound one. With `adam` it is the usual learning rate. Either falls along a cosine to a hundredth.
    """
    keep_freed_memory()
    soap = Soap(network) if optimizer == "soap" else None
    adam = None if soap else torch.optim.Adam(network.weights.values(), rate, fused=True)
    # bfloat16 halves the time where the processor has it, but would blur the rounding that wrappers simulate.
    half = torch.cpu._is_avx512_bf16_supported() and not network.wrappers
    losses = []
    network.train()
    with progress(title, steps) as advance:
        for step in range(steps):
            batch: list[Any] = lessons.batch(BATCH)
            with torch.autocast("cpu", torch.bfloat16, enabled=half):
                maps = network(lessons.inputs(batch))
            loss = lessons.loss([level.float() for level in maps], batch)
            losses.append(loss.item())
            if not math.isfinite(losses[-1]):
                raise MotError(f"training diverged at step {step + 1} of {steps}; try another --seed, or ask for less")
            for weight in network.weights.values():
                weight.grad = None
            loss.backward()
            now = rate * cosine(step, steps)
            if soap:
                soap.step(now * warm_up(step, steps))
            elif adam:
                adam.param_groups[0]["lr"] = now
                adam.step()
            advance()
    network.eval()
    return losses
