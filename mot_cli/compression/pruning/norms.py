"""Puts back the BatchNorm that export folded away, for as long as a badly damaged graph is trained.

Without it, one bad step grows through the layers, and the network ends up finding nothing. `ready_to_refit` folds it.
"""

from collections.abc import Callable

import torch
from onnx import helper
from torch import Tensor

from ...graph.edit import with_shapes
from ...graph.rewrite import is_plain_convolution
from ...training.network import Network

EPSILON = 1e-5
LEAST_PLACES = 16  # a smaller map, as after a pooling, has too few values for the statistics of a small batch


@torch.no_grad()
def with_batch_norm(source: bytes, images: Tensor) -> Network:
    """The same function, with a BatchNorm by these images' statistics after each convolution but the last ones."""
    graph, inner = with_shapes(source), set[str]()
    for node in reversed(graph.nodes):
        if node.op_type == "Conv" or inner.intersection(node.output):
            inner.update(node.input)
    moments: dict[str, tuple[Tensor, Tensor]] = {}

    def recorder(name: str) -> Callable[[Tensor], Tensor]:
        def record(values: Tensor) -> Tensor:
            if values.ndim == 4 and values[0, 0].numel() >= LEAST_PLACES:
                moments[name] = torch.var_mean(values, (0, 2, 3))
            return values

        return record

    watched = Network(source)
    for node in graph.nodes:
        if node.output[0] in inner and is_plain_convolution(graph, node):
            watched.wrap(node.output[0], recorder(node.output[0]))
    watched(images)
    for node in list(graph.nodes):
        if (name := node.output[0]) in moments:
            variance, mean = (part.numpy() for part in moments[name])
            parts = {"scale": (variance + EPSILON) ** 0.5, "shift": mean, "mean": mean, "variance": variance}
            constants = [graph.add_constant(f"{name}.{part}", value) for part, value in parts.items()]
            node.output[0] = graph.fresh(f"{name}.raw")
            norm = helper.make_node("BatchNormalization", [node.output[0], *constants], [name], epsilon=EPSILON)
            graph.nodes.insert(graph.nodes.index(node) + 1, norm)
    return Network(graph.to_bytes())
