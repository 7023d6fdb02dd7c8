"""The training loop for a model of several graphs: each in turn, in rounds that begin by seeking new examples."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..contracts.course import Batch, Course
from ..core.errors import MotError
from ..core.model import Model
from ..core.samples import Sample
from ..core.terminal import progress, say
from .checkpoints import SAVE_EVERY_SECONDS, VALIDATIONS, Keeper, half_precision, save, saved
from .plan import Plan
from .recovery import cosine, keep_freed_memory, warm_up

ROUND = 250  # steps
FILTER_SIZE = 0.1  # a usual weight, which turns `Plan.rate` into Adam's
DECAY = 0.05
STEPS_BEFORE_RECORDING = 3  # the libraries choose their kernels and take their memory in these


def fit_stagewise(
    model: Model,
    course: Course,
    portion: Callable[[np.random.Generator], Sequence[Sample]],
    plan: Plan,
    seed: int,
    checkpoint: Path,
) -> tuple[Model, dict[str, int]]:
    """Train each graph for `plan.steps` on the images that `portion` gives. Returns the best, and their steps."""
    keep_freed_memory()
    runs = {name: _Run(graph, name, course, plan) for name, graph in model.graphs.items()}
    if states := saved(checkpoint, course.device):
        for name, run in runs.items():
            run.restore(states[name])
        say(f"Going on from step {sum(run.done for run in runs.values())} of {plan.steps * len(runs)}.")
    rounds, last_saved, loaded = math.ceil(plan.steps / ROUND), time.monotonic(), None
    for stage, (name, run) in enumerate(runs.items()):
        if not run.best:  # so that fine-tuning never gives weights that validate worse than those it was given
            run.offer(course.scores(model.with_graph(run.finished(run.average), name), name))
        with progress(f"training {name}", plan.steps - run.done) as advance:
            for number in range(math.ceil(run.done / ROUND), rounds):
                random = np.random.default_rng([abs(seed), stage, number])
                generator = torch.Generator(course.device).manual_seed(int(random.integers(2**62)))
                if (samples := portion(random)) is not loaded:
                    course.load(loaded := samples)
                so_far = model.with_graph(run.finished(run.average), name)
                count = min(ROUND, plan.steps - run.done)
                loss = run.learn(course.batches(so_far, name, count, plan.batch, generator), advance) / count
                if (rounds - 1 - number) % math.ceil(rounds / VALIDATIONS) == 0:
                    scores = course.scores(model.with_graph(run.finished(run.average), name), name)
                    run.offer(scores)
                    said = ", ".join(f"{measure} {value:.3f}" for measure, value in scores.items())
                    say(f"{name}, step {run.done} of {plan.steps}: loss {loss:.3f}, {said}")
                if time.monotonic() > last_saved + SAVE_EVERY_SECONDS:
                    save({each.name: each.state() for each in runs.values()}, checkpoint)
                    last_saved = time.monotonic()
        model = model.with_graph(run.finished(run.best["values"]), name)
    return model, {name: run.best["step"] for name, run in runs.items()}


class _Run(Keeper):
    def __init__(self, graph: bytes, name: str, course: Course, plan: Plan) -> None:
        super().__init__(graph, plan.freeze, course.device)
        self.name, self.course, self.plan = name, course, plan
        self.rate = torch.zeros((), device=course.device)
        groups = [
            {"params": [weight for weight in self.trained.values() if (weight.ndim > 1) == decays]}
            | {"weight_decay": DECAY * decays}
            for decays in (True, False)
        ]
        self.optimizer = torch.optim.AdamW(groups, self.rate, fused=True, capturable=self.rate.is_cuda)
        self.step = _Replayed(self._step) if self.rate.is_cuda else self._step

    def learn(self, batches: Iterable[Batch], advance: Callable[[], None]) -> float:
        """Gives the sum of the losses."""
        total, steps = torch.zeros_like(self.rate), self.plan.steps
        for batch in batches:
            self.rate.fill_(FILTER_SIZE * self.plan.rate * cosine(self.done, steps) * warm_up(self.done, steps))
            total += self.step(*batch)
            self.stepped()
            advance()
        if not math.isfinite(total.item()):
            raise MotError(f"{self.name} diverged by step {self.done}; lower --rate, which is {self.plan.rate:g}")
        return total.item()

    def state(self) -> dict[str, Any]:
        return super().state() | {"optimizer": self.optimizer.state_dict()["state"]}

    def restore(self, state: Any) -> None:
        super().restore(state)
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state["optimizer"]})
        for group in self.optimizer.param_groups:  # loading gave each a copy
            group["lr"] = self.rate

    def _step(self, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        self.optimizer.zero_grad()
        with half_precision(self.course.device):
            outputs = self.network(inputs)
        loss = self.course.loss(self.name, [output.float() for output in outputs], targets)
        loss.backward()
        self.optimizer.step()
        return loss.detach()


class _Replayed:
    """A step as one CUDA graph. Launching such small kernels one by one takes longer than running them."""

    def __init__(self, step: Callable[..., torch.Tensor]) -> None:
        self.step, self.calls = step, 0
        self.stream, self.graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def __call__(self, *batch: torch.Tensor) -> torch.Tensor:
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
        return self.loss
