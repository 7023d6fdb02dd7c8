"""`mot train` for a model of several graphs: each in turn, in rounds that begin by seeking new examples."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from ..contracts.cascade_training import CascadeTraining
from ..core.model import Model
from ..core.samples import Sample
from ..core.terminal import progress, say
from .averaging import VALIDATIONS, AveragedWeights, describe
from .checkpoints import Checkpoint
from .loop import Schedule, Trainer
from .network import Network
from .optimizers import Adam
from .plan import Plan

ROUND = 250  # steps
FILTER_SIZE = 0.1  # a usual weight, which turns `Plan.rate` into Adam's
DECAY = 0.05


def train_cascade(
    model: Model,
    training: CascadeTraining,
    portion: Callable[[np.random.Generator], Sequence[Sample]],
    plan: Plan,
    seed: int,
    path: Path,
) -> tuple[Model, dict[str, int]]:
    """Train each graph for `plan.steps` on the images that `portion` gives. Returns the best, and their steps.

    `path` is the checkpoint's.
    """
    trainers, steps = {}, {}
    schedule, remedy = Schedule(FILTER_SIZE * plan.rate, plan.steps), f"lower --rate, which is {plan.rate:g}"
    for name, graph in model.graphs.items():
        network = Network(graph).move_to(training.device).freeze(plan.freeze)
        adam = Adam([weight for weight in network.weights.values() if weight.requires_grad], DECAY, replay=True)
        loss, averaged = partial(training.loss, name), AveragedWeights(network)
        trainers[name] = Trainer(network, loss, {"optimizer": adam}, schedule, remedy, averaged, replay=True)

    checkpoint = Checkpoint(path)
    if states := checkpoint.load(training.device):
        for name, trainer in trainers.items():
            trainer.restore(states[name])
        say(f"Going on from step {sum(each.done for each in trainers.values())} of {plan.steps * len(trainers)}.")
    rounds, loaded = math.ceil(plan.steps / ROUND), None
    for stage, (name, trainer) in enumerate(trainers.items()):
        average = trainer.average
        assert average
        if not average.best:  # so that fine-tuning never gives weights that validate worse than those it was given
            average.offer(training.scores(model.with_graph(average.graph(), name), name), 0)
        with progress(f"training {name}", plan.steps - trainer.done) as advance:
            for number in range(math.ceil(trainer.done / ROUND), rounds):
                random = np.random.default_rng([abs(seed), stage, number])
                generator = torch.Generator(training.device).manual_seed(int(random.integers(2**62)))
                if (samples := portion(random)) is not loaded:
                    training.load(loaded := samples)
                so_far, count = model.with_graph(average.graph(), name), min(ROUND, plan.steps - trainer.done)
                losses = []
                for value in trainer.run(training.batches(so_far, name, count, plan.batch, generator)):
                    losses.append(value)
                    advance()
                if (rounds - 1 - number) % math.ceil(rounds / VALIDATIONS) == 0:
                    scores = training.scores(model.with_graph(average.graph(), name), name)
                    average.offer(scores, trainer.done)
                    say(f"{name}, step {trainer.done} of {plan.steps}: {describe(list(map(float, losses)), scores)}")
                if checkpoint.due:
                    checkpoint.save({graph: each.state() for graph, each in trainers.items()})
        assert average.best
        model, steps[name] = model.with_graph(average.best_graph(), name), average.best["step"]
    return model, steps
