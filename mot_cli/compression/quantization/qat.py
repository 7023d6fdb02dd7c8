"""Quantization-aware training: fine-tuning through fake quantization. Importing this imports torch."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...contracts.compressor import Job
from ...graph.edit import Graph
from ...training.cascade_examples import CascadeExamples
from ...training.examples import Mosaics
from ...training.loop import best_device
from ...training.network import Network
from ...training.recovery import recover
from .grid import HIGHEST, LOWEST, Grid, Rounded, nearest
from .ptq import Quantization
from .writer import Scheme

TITLE = "training in INT8"
RATE = 0.002
MOMENTUM = 0.995
"""Of the ranges' moving average."""
MOVING_SHARE = 0.5
"""Of the steps. The ranges then stand still, so that the weights settle on the grids that are exported. A
cascade's never move: the extremes of a few candidates say less than the calibration did."""


def train(job: Job, start: Quantization, steps: int) -> Quantization:
    """Eq. 3.9, from the weights and ranges of a post-training quantization."""
    network = FakeQuantized(start, moving_steps=0 if job.calls else round(steps * MOVING_SHARE))
    if job.calls:
        examples = CascadeExamples(job, start.graph, job.calls[start.graph].inputs)
        recover(network, examples, steps, RATE, title=TITLE, device=best_device())
    else:
        recover(network, Mosaics(job, start.source), steps, RATE, title=TITLE, device=best_device())
    return replace(start, scheme=network.scheme())


class FakeQuantized(Network):
    """Computes in float what the graph written from `scheme()` computes in integers."""

    def __init__(self, start: Quantization, moving_steps: int) -> None:
        layout, scheme = start.layout, start.scheme
        graph = Graph(layout.graph.to_bytes())
        producers = graph.producers()
        self.start, self.moving_steps = start, moving_steps
        self.ranges = dict(scheme.ranges)
        self.extremes: dict[str, Tensor] = {}
        self.layers: dict[str, tuple[Rounded, list[str]]] = {}
        """By layer: where its weights began, and the names of its parameters."""
        for name, layer in layout.layers.items():
            if layer.source not in scheme.floating:
                rounded = scheme.weights.get(name) or nearest(layer.weights, layer.bias, scheme.grid(layer.source))
                values = [np.moveaxis(rounded.weights, 0, layer.axis), rounded.bias][: 1 + layer.has_bias]
                names = [graph.add_constant(f"{name}.trained", value) for value in values]
                producers[name].input[1 : 1 + len(names)] = names
                self.layers[name] = rounded, names
        graph.drop_dead()
        super().__init__(graph.to_bytes())

        own = {name for _, names in self.layers.values() for name in names}
        for name in self.weights.keys() - own:  # the scheme has no place for changes to these
            self.constants[name] = self.weights.pop(name).detach()
        for name, (rounded, (weights, *bias)) in self.layers.items():
            layer, scales = layout.layers[name], f"{weights}.scales"
            shape = [-1 if axis == layer.axis else 1 for axis in range(rounded.levels.ndim)]
            self.constants[scales] = torch.tensor(rounded.scales).reshape(shape)  # so that they move with the network
            self.wrap(weights, partial(self._fake_weights, scales))
            if bias:
                self.wrap(bias[0], partial(self._fake_bias, layer.source, scales))
        for point in layout.points:
            if point not in scheme.floating:
                self.wrap(point, partial(self._fake_activation, point))

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = super().forward(images)
        if self.extremes:
            self._move_ranges()
        return maps

    def scheme(self) -> Scheme:
        weights = {}
        for name, (began, (trained, *bias)) in self.layers.items():
            values = self.weights[trained].detach().movedim(self.start.layout.layers[name].axis, 0)
            scales = torch.tensor(began.scales).reshape(-1, *[1] * (values.ndim - 1))
            levels = (values / scales).round().clamp(-HIGHEST, HIGHEST).to(torch.int8).numpy()
            weights[name] = Rounded(
                levels, began.scales, self.weights[bias[0]].detach().numpy().copy() if bias else began.bias
            )
        return replace(self.start.scheme, ranges=dict(self.ranges), weights=weights)

    def _grid(self, point: str) -> Grid:
        return Grid.spanning(self.ranges[point], self.start.scheme.symmetric)

    def _fake_activation(self, point: str, values: Tensor) -> Tensor:
        if self.training and self.moving_steps and point not in self.start.layout.activations:
            self.extremes[point] = torch.stack([values.detach().min(), values.detach().max()])
        grid = self._grid(point)
        clipped = F.hardtanh(values, (LOWEST - grid.zero) * grid.scale, (HIGHEST - grid.zero) * grid.scale)
        clipped.data.div_(grid.scale).round_().mul_(grid.scale)  # Eq. 3.8, out of the gradient's sight
        return clipped

    def _fake_weights(self, name: str, weights: Tensor) -> Tensor:
        scales = self.constants[name]
        rounded = (weights.detach() / scales).round_().clamp_(-HIGHEST, HIGHEST).mul_(scales)
        return rounded + (weights - weights.detach())

    def _fake_bias(self, source: str, scales: str, bias: Tensor) -> Tensor:
        step = self.constants[scales].flatten() * self._grid(source).scale
        return bias + ((bias / step).round() * step - bias).detach()

    def _move_ranges(self) -> None:
        layout, first = self.start.layout, self.start.scheme
        # They are read together, since each read makes the processor wait for a GPU.
        extremes = dict(zip(self.extremes, torch.stack(list(self.extremes.values())).tolist(), strict=True))
        for group in layout.groups:
            seen = [extremes[name] for name in group if name in extremes]
            if seen and self.start.pinned.keys().isdisjoint(group):
                batch = np.array([np.min(seen), np.max(seen)])
                low, high = (MOMENTUM * np.array(self.ranges[group[0]]) + (1 - MOMENTUM) * batch).tolist()
                self.ranges |= dict.fromkeys(group, (low, high))
        for name, step in layout.activations.items():
            # Its own extremes lie on the activation's flat side, so it follows the output's range instead.
            growth = self._grid(step.outputs[0]).scale / first.grid(step.outputs[0]).scale
            self.ranges[name] = first.ranges[name][0] * growth, first.ranges[name][1] * growth
        self.extremes = {}
        self.moving_steps -= 1
