"""What a long run keeps of a network: its running average, the best average so far, and checkpoints."""

import io
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..core.errors import MotError
from ..core.files import write_bytes
from ..core.terminal import warn
from ..graph.edit import Graph, attribute, with_shapes
from ..graph.rewrite import fold_affine, merge_branches
from .network import Network

AVERAGED_SHARE = 0.05  # the average reaches back over about this share of the steps so far
VALIDATIONS = 10
SAVE_EVERY_SECONDS = 30


class Keeper:
    def __init__(self, graph: bytes, freeze: int, device: torch.device) -> None:
        with device:
            self.network = Network(graph)
        _freeze(self.network, freeze)
        self.trained = {name: weight for name, weight in self.network.weights.items() if weight.requires_grad}
        self.values = {name: weight.detach() for name, weight in self.trained.items()} | self.network.learn_statistics()
        self.average = _copied(self.values)
        self.best: dict[str, Any] = {}
        self.done = 0

    def stepped(self) -> None:
        self.done += 1
        averages = [self.average[name] for name in self.values]
        torch._foreach_lerp_(averages, list(self.values.values()), 1 / (1 + AVERAGED_SHARE * self.done))

    def offer(self, scores: dict[str, float]) -> None:
        """Keep the present average if the sum of its scores is the best so far."""
        if not self.best or sum(scores.values()) >= sum(self.best["scores"].values()):
            self.best = {"values": _copied(self.average), "step": self.done, "scores": scores}

    def finished(self, values: Mapping[str, torch.Tensor]) -> bytes:
        """The graph with these values, and its BatchNorm folded."""
        graph = with_shapes(self.network.export(values))
        fold_affine(graph, ["BatchNormalization"])
        _fold_into_dense(graph)
        merge_branches(graph)
        return graph.to_bytes()

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("done", "values", "average", "best")}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.done, self.average, self.best = state["done"], state["average"], state["best"]
        for name, value in self.values.items():
            value.copy_(state["values"][name])


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def half_precision(device: torch.device) -> torch.autocast:
    """bfloat16, where the hardware has it."""
    fast = torch.cuda.is_bf16_supported(False) if device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=fast, cache_enabled=False)


def save(state: object, path: Path) -> None:
    stream = io.BytesIO()  # torch's own writer turns a full disk into an error that does not name it
    torch.save(state, stream)
    write_bytes(path, stream.getvalue())


def saved(path: Path, device: torch.device) -> Any:
    """What was saved there; None if nothing whole was."""
    if not path.exists():
        return None
    try:
        return torch.load(path, device, weights_only=True)
    except (RuntimeError, EOFError, OSError, pickle.UnpicklingError):
        warn(f"the checkpoint {path} is damaged, so training starts again")
        return None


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


def _freeze(network: Network, count: int) -> None:
    """Leave all that comes before the convolution after the first `count` as it is."""
    convolutions = [index for index, step in enumerate(network.steps) if step.operator == "Conv"]
    if count >= len(convolutions):
        raise MotError(f"--freeze {count} leaves nothing to train: the model has {len(convolutions)} convolutions")
    for step in network.steps[: convolutions[count]]:
        for name in network.weights.keys() & set(step.inputs):
            network.weights[name].requires_grad_(False)
