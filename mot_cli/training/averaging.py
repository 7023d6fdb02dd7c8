"""What a long run keeps of a network: the running average of its weights, and the best average so far."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TypedDict

import numpy as np
import torch

from ..graph.edit import Graph, attribute, with_shapes
from ..graph.rewrite import fold_affine, merge_branches
from .checkpoints import Saved
from .network import Network

AVERAGED_SHARE = 0.05  # the average reaches back over about this share of the steps so far
VALIDATIONS = 10


class Validated(TypedDict):
    values: dict[str, torch.Tensor]
    step: int
    scores: dict[str, float]


class AveragedWeights:
    """Covers the weights that are not frozen. From now on the network's BatchNorm learns, and is averaged too."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.values = {name: weight.detach() for name, weight in network.weights.items() if weight.requires_grad}
        self.values |= network.learn_statistics()
        self.average = _copied(self.values)
        self.best: Validated | None = None

    def update(self, done: int) -> None:
        averages = [self.average[name] for name in self.values]
        torch._foreach_lerp_(averages, list(self.values.values()), 1 / (1 + AVERAGED_SHARE * done))

    def offer(self, scores: dict[str, float], step: int) -> None:
        """Keep the present average if the sum of its scores is the best so far."""
        if not self.best or sum(scores.values()) >= sum(self.best["scores"].values()):
            self.best = {"values": _copied(self.average), "step": step, "scores": scores}

    def graph(self, values: Mapping[str, torch.Tensor] | None = None) -> bytes:
        """The graph with the present average, or else with these values. Its BatchNorm is folded."""
        graph = with_shapes(self.network.export(values or self.average))
        fold_affine(graph, ["BatchNormalization"])
        _fold_into_dense(graph)
        merge_branches(graph)
        return graph.to_bytes()

    def best_graph(self) -> bytes:
        return self.graph(self.best["values"] if self.best else None)

    def state(self) -> dict[str, object]:
        return {"values": self.values, "average": self.average, "best": self.best}

    def restore(self, state: Mapping[str, Saved]) -> None:
        self.average, self.best = state["average"], state["best"]
        for name, value in self.values.items():
            value.copy_(state["values"][name])


def describe(losses: Sequence[float], scores: Mapping[str, float]) -> str:
    """A validation, with the losses since the one before."""
    return ", ".join(f"{name} {value:.3f}" for name, value in {"loss": fmean(losses), **scores}.items())


def _fold_into_dense(graph: Graph) -> None:
    """What `fold_affine` does for a BatchNorm after a convolution, for one after a dense layer."""
    producers, consumers = graph.producers(), graph.consumers()
    for node in [node for node in graph.nodes if node.op_type == "BatchNormalization"]:
        dense = producers.get(node.input[0])
        if dense is None or dense.op_type != "Gemm" or len(consumers[node.input[0]]) > 1:
            continue
        parts = [graph.constants[name] for name in (*dense.input[1:], *node.input[1:]) if name in graph.constants]
        if len(parts) == 6 and attribute(dense, "transB") and attribute(dense, "beta", 1) == 1:
            rows, bias, scale, shift, mean, variance = parts
            gain = scale / np.sqrt(variance + attribute(node, "epsilon", 1e-5))
            folded = {"weight": rows * gain[:, None], "bias": (bias - mean) * gain + shift}
            dense.input[1:] = [graph.add_constant(f"{node.output[0]}.{part}", value) for part, value in folded.items()]
            dense.output[0] = node.output[0]
            graph.nodes.remove(node)
    graph.drop_dead()


def _copied(values: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name: value.clone() for name, value in values.items()}
