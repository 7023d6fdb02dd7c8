"""Prunes and repairs one graph of a model."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from mot_cli.api import Job, Model
from mot_cli.api.graph import Graph
from mot_cli.api.pruning import (
    Channels,
    Cost,
    Drills,
    Ranking,
    Survey,
    ready_to_refit,
    refit,
    trim_kernels,
    use_relu,
    with_batch_norm,
)
from mot_cli.api.training import Lessons, Network, recover

from . import strategies
from .criteria import by_weights

if TYPE_CHECKING:
    from . import PruneOptions

RELU, KERNELS = "ReLU activations", "smaller kernels"
REWRITES: dict[str, Callable[[Graph], bool]] = {RELU: use_relu, KERNELS: trim_kernels}
SCENE_IMAGES, GENERAL_IMAGES = 16, 32  # for the survey and the refit
RIDGES, CLEARLY_BETTER = (0.002, 0.05, 0.5), 0.8
RATES, RATE_STEPS, UNSEEN_IMAGES = (0.001, 0.003, 0.009), 24, 8
FINE_TUNING_RATE, NORM_IMAGES = 0.009, 8


class Part:
    """Nothing is measured until it is needed, so the weight criteria work on graphs that torch cannot run."""

    def __init__(self, job: Job, model: Model, name: str, options: "PruneOptions") -> None:
        self.job, self.model, self.name, self.options = job, model, name, options
        self.channels = Channels(ready_to_refit(model.graphs[name]))
        self.sizes = [len(group) for group in self.channels.groups]
        self.rewrites = {name for name, apply in REWRITES.items() if apply(Graph(self.channels.graph.to_model()))}
        """Those that apply to this graph."""

    @cached_property
    def examples(self) -> Any:
        """Lessons or Drills, each of which takes only its own batches."""
        job = self.job
        if job.calls:
            return Drills(job, self.name, job.calls[self.name].inputs)
        return Lessons(job, self.model, varied=self.options.recovery != "finetune")

    @cached_property
    def survey(self) -> Survey:
        one_scene = len(self.job.data) == 1 and self.job.data[0].one_scene
        batch = self.examples.batch(SCENE_IMAGES if one_scene else GENERAL_IMAGES)
        return Survey(self.channels, self.examples.detector, self.examples.inputs(batch), self.job.seed)

    @cached_property
    def _unseen(self) -> list[object]:
        """Images that nothing is fitted to."""
        return self.examples.batch(UNSEEN_IMAGES)

    @cached_property
    def rankings(self) -> list[Ranking]:
        if self.options.criterion == "activation":
            return self.survey.rankings()
        return by_weights(Channels(self.model.graphs[self.name]), self.options.criterion)  # BatchNorm not folded in

    @cached_property
    def widths(self) -> strategies.Strategy:
        if self.options.strategy == "sensitivity":
            return strategies.sensitivity(self.channels, self.survey.rankings(), self.job.accelerator)
        return {"uniform": strategies.uniform, "layerwise": strategies.layerwise}[self.options.strategy](self.channels)

    @cached_property
    def cost(self) -> Cost:
        """Where the model is to run."""
        return Cost(self.channels, self.job.accelerator)

    @cached_property
    def training_cost(self) -> Cost:
        return Cost(self.channels)

    def cut(self, widths: Sequence[int], rewrites: Sequence[str]) -> bytes:
        graph = self.channels.keep(self._kept(widths))
        for name in rewrites:
            REWRITES[name](graph)
        return graph.to_bytes()

    def refitted(self, graph: bytes, widths: Sequence[int]) -> bytes:
        """With needed channels gone, a free fit amplifies faint ones and explodes on new images. A ridge stops it."""
        best, least = None, math.inf
        for ridge in RIDGES:
            network = refit(graph, self.survey, self._kept(widths), ridge)
            loss = self._loss(network)
            if best and loss > CLEARLY_BETTER * least:
                break
            best, least = network, loss
        return _written(best or network)

    def trained(self, graph: bytes, steps: int, rate: float, title: str = "recovering") -> bytes:
        """The paper's methods leave so much to mend that training is steady only with BatchNorm, as it was there."""
        by_paper = self.options.recovery == "finetune" or self.options.criterion != "activation"
        if by_paper and not self.job.calls:
            network = with_batch_norm(graph, self.survey.images[:NORM_IMAGES])
            statistics = network.learn_statistics()
            recover(network, self.examples, steps, rate, title=title)
            statistics = {name: network.constants[name] for name in statistics}  # a GPU has made copies of them
            return ready_to_refit(network.export({**network.weights, **statistics}).SerializeToString())
        network = Network(graph)
        recover(network, self.examples, steps, rate, title=title)
        return _written(network)

    def steps(self, usual: float) -> int:
        return math.ceil(usual * self.options.effort)

    def best_rate(self, graph: bytes) -> float:
        """Models differ tenfold in the rate that they bear, so each is tried for a few steps on the same images."""
        if self.options.recovery == "finetune":
            return FINE_TUNING_RATE
        seed = self.examples.random.integers(2**32)

        def loss(rate: float) -> float:
            self.examples.random = np.random.default_rng(seed)
            steps = min(RATE_STEPS, self.steps(RATE_STEPS))
            return self._loss(Network(self.trained(graph, steps, rate, "choosing a rate")))

        low, middle, high = RATES
        usual = loss(middle)
        return high if loss(high) < usual else low if loss(low) < usual else middle

    def _loss(self, network: Network) -> float:
        with torch.no_grad():
            return self.examples.loss(network(self.examples.inputs(self._unseen)), self._unseen).item()

    def _kept(self, widths: Sequence[int]) -> list[np.ndarray]:
        return [ranking.best(width) for ranking, width in zip(self.rankings, widths, strict=True)]


def _written(network: Network) -> bytes:
    return bytes(network.export().SerializeToString())
