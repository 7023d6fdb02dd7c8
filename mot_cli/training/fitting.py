"""The long training loop: averaged weights, validation, and checkpoints from which it goes on exactly."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..contracts import registry
from ..core.errors import MotError
from ..core.model import MAIN, Model
from ..core.preprocess import to_tensor
from ..core.samples import Sample
from ..core.terminal import progress, say
from ..core.threads import in_order
from .augment import Collage
from .checkpoints import SAVE_EVERY_SECONDS, VALIDATIONS, Keeper, best_device, half_precision, save, saved
from .optimizer import Soap
from .plan import Plan
from .recovery import cosine, keep_freed_memory, warm_up

MIN_STEPS_BETWEEN = 100


def fit(
    model: Model,
    draw: Callable[[np.random.Generator], Sample],
    validate: Callable[[Model], dict[str, float]],
    plan: Plan,
    seed: int,
    checkpoint: Path,
    identities: Sequence[int] = (),
) -> tuple[Model, int, dict[str, float]]:
    """Train a float model on the samples that `draw` gives. Returns the best average, its step and its scores.

    `identities` counts those of each class, for a detector that learns embeddings.
    """
    keep_freed_memory()
    run = _Run(model, plan, identities, seed)
    if state := saved(checkpoint, run.device):
        run.restore(state)
    family, steps = type(run.detector), model.preprocess
    cropped = family.resize(model, min(plan.crop, steps.width), min(plan.crop, steps.height)) or model
    size = cropped.preprocess.width, cropped.preprocess.height

    def batch(step: int) -> list[Collage]:
        random = np.random.default_rng([abs(seed), step])
        return [Collage(draw, steps, size, plan.zoom, random) for _ in range(plan.batch)]

    between, last_saved, losses = max(MIN_STEPS_BETWEEN, plan.steps // VALIDATIONS), time.monotonic(), []
    with progress("training", plan.steps - run.done) as advance:
        for _, collages in in_order(batch, range(run.done, plan.steps)):
            losses.append(run.step(collages))
            if (plan.steps - run.done) % between == 0:
                scores = validate(model.with_graph(run.finished(run.average)))
                run.offer(scores)
                said = ", ".join(f"{name} {value:.3f}" for name, value in scores.items())
                say(f"step {run.done} of {plan.steps}: loss {np.mean(losses):.3f}, {said}")
                losses.clear()
            if time.monotonic() > last_saved + SAVE_EVERY_SECONDS:
                run.save(checkpoint)
                last_saved = time.monotonic()
            advance()
    return model.with_graph(run.finished(run.best["values"])), run.best["step"], run.best["scores"]


class _Run(Keeper):
    def __init__(self, model: Model, plan: Plan, identities: Sequence[int], seed: int) -> None:
        self.model, self.plan, self.device = model, plan, best_device()
        super().__init__(model.graphs[MAIN], plan.freeze, self.device)
        family = registry.load("detector", model.detector)
        self.detector = family(model, family.Options())
        self.loss_weights = self.detector.loss_weights(identities, seed)
        self.loss_optimizer = torch.optim.Adam(self.loss_weights) if self.loss_weights else None
        with self.device:
            self.optimizer = Soap(self.network)

    def step(self, collages: list[Collage]) -> float:
        images = to_tensor(np.stack([collage.image for collage in collages]), self.model.preprocess)
        with half_precision(self.device):
            maps = self.network(torch.from_numpy(images).to(self.device))
        # A detector's loss is written for the CPU, and the gradient crosses back.
        boxes = [collage.labels for collage in collages], [collage.ignored for collage in collages]
        self.detector.progress = self.done / self.plan.steps
        loss = self.detector.label_loss([level.float().cpu() for level in maps], *boxes)
        if not math.isfinite(loss.item()):
            raise MotError(f"training diverged at step {self.done + 1}; lower --rate, which is {self.plan.rate:g}")
        self.network.zero_grad()
        loss.backward()
        rate = self.plan.rate * cosine(self.done, self.plan.steps) * warm_up(self.done, self.plan.steps)
        with self.device:
            self.optimizer.step(rate)
        if self.loss_optimizer:
            self.loss_optimizer.param_groups[0]["lr"] = rate
            self.loss_optimizer.step()
            self.loss_optimizer.zero_grad()
        self.stepped()
        return loss.item()

    def save(self, path: Path) -> None:
        of_loss = self.loss_optimizer and self.loss_optimizer.state_dict()
        own = {"optimizer": self.optimizer.state(), "loss_weights": self.loss_weights, "loss_optimizer": of_loss}
        save(self.state() | own, path)

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        self.optimizer.restore(state["optimizer"], self.done)
        if self.loss_optimizer:
            for weight, value in zip(self.loss_weights, state["loss_weights"], strict=True):
                weight.detach().copy_(value)
            self.loss_optimizer.load_state_dict(state["loss_optimizer"])
        say(f"Going on from step {self.done} of {self.plan.steps}.")
