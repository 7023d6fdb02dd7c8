"""`mot train` for a model of one graph: collages, validation, and checkpoints from which it goes on exactly."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..contracts import registry
from ..core.model import MAIN, Model
from ..core.preprocess import to_tensor
from ..core.samples import Sample
from ..core.terminal import progress, say
from ..core.threads import in_order
from .augment import Collage
from .averaging import VALIDATIONS, AveragedWeights, describe
from .checkpoints import Checkpoint
from .loop import CPU, Schedule, Trainer
from .network import Network
from .optimizers import Adam, Optimizer, Soap
from .plan import Plan

MIN_STEPS_BETWEEN = 100


def train_graph(
    model: Model,
    draw: Callable[[np.random.Generator], Sample],
    validate: Callable[[Model], dict[str, float]],
    plan: Plan,
    seed: int,
    path: Path,
    device: torch.device,
    identities: Sequence[int] = (),
) -> tuple[Model, int, dict[str, float]]:
    """Train a float model on the samples that `draw` gives. Returns the best average, its step and its scores.

    `path` is the checkpoint's. `identities` counts those of each class, for a detector that learns embeddings.
    """
    family, preprocess = registry.load("detector", model.detector), model.preprocess
    detector = family(model, family.Options())
    cropped = family.resize(model, min(plan.crop, preprocess.width), min(plan.crop, preprocess.height)) or model
    size = cropped.preprocess.width, cropped.preprocess.height

    def batch(step: int) -> tuple[Tensor, list[Collage]]:
        random = np.random.default_rng([abs(seed), step])
        collages = [Collage(draw, preprocess, size, plan.zoom, random) for _ in range(plan.batch)]
        return torch.from_numpy(to_tensor(np.stack([each.image for each in collages]), preprocess)), collages

    def loss(maps: list[Tensor], collages: list[Collage]) -> Tensor:
        # A detector's loss is written for the CPU, and the gradient crosses back.
        detector.progress = trainer.done / plan.steps
        labels, ignored = [each.labels for each in collages], [each.ignored for each in collages]
        return detector.label_loss([level.to(CPU) for level in maps], labels, ignored)

    network = Network(model.graphs[MAIN]).move_to(device).freeze(plan.freeze)
    average = AveragedWeights(network)
    optimizers: dict[str, Optimizer] = {"optimizer": Soap(network)}
    if loss_weights := detector.loss_weights(identities, seed):
        optimizers["loss_optimizer"] = Adam(loss_weights, fused=False)
    remedy = f"lower --rate, which is {plan.rate:g}"
    trainer = Trainer(network, loss, optimizers, Schedule(plan.rate, plan.steps), remedy, average)

    checkpoint = Checkpoint(path)
    if state := checkpoint.load(device):
        trainer.restore(state)
        for weight, value in zip(loss_weights, state["loss_weights"], strict=True):
            weight.detach().copy_(value)
        say(f"Going on from step {trainer.done} of {plan.steps}.")
    between, losses = max(MIN_STEPS_BETWEEN, plan.steps // VALIDATIONS), []
    with progress("training", plan.steps - trainer.done) as advance:
        for value in trainer.run(made for _, made in in_order(batch, range(trainer.done, plan.steps))):
            losses.append(value.item())
            if (plan.steps - trainer.done) % between == 0:
                scores = validate(model.with_graph(average.graph()))
                average.offer(scores, trainer.done)
                say(f"step {trainer.done} of {plan.steps}: {describe(losses, scores)}")
                losses.clear()
            if checkpoint.due:
                checkpoint.save(trainer.state() | {"loss_weights": loss_weights})
            advance()
    assert average.best, "the last step is validated"
    return model.with_graph(average.best_graph()), average.best["step"], average.best["scores"]
