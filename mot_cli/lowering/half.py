"""Half precision, simulated: every weight and every node's result is rounded to it. Sums inside a node are not."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import NodeProto, TensorProto

from ..core.arrays import Tensor
from ..engines.onnx_session import open_session
from ..graph.edit import with_shapes
from .qdq import QDQ

LARGEST = float(np.finfo(np.float16).max)
_EXACT_ARGUMENTS = {"Clip", "Resize", *QDQ}  # bounds and scales, which compilers read as parameters


@dataclass(frozen=True)
class Peak:
    node: NodeProto
    value: float
    """The largest magnitude in one of the node's weights or results."""


def run_in_half(written: bytes, tensors: Sequence[Tensor]) -> tuple[list[list[Tensor]], list[Peak]]:
    """Each input's outputs; and in running order, how large the values were before they were rounded."""
    graph = with_shapes(written)
    sources, graph.nodes = graph.nodes, []
    renamed: dict[str, str] = {}
    watched: dict[str, NodeProto] = {}

    def round_off(names: Iterable[str], node: NodeProto) -> None:
        for name in names:
            if name and name not in renamed and graph.type_of(name) == TensorProto.FLOAT:
                size = graph.append("Abs", [name], f"{name}.size")
                watched[graph.append("ReduceMax", [size], f"{name}.peak", keepdims=0)] = node
                half = graph.append("Cast", [name], f"{name}.half", to=TensorProto.FLOAT16)
                renamed[name] = graph.append("Cast", [half], f"{name}.rounded", to=TensorProto.FLOAT)

    for node in sources:
        round_off(node.input[: 1 if node.op_type in _EXACT_ARGUMENTS else None], node)
        node.input[:] = [renamed.get(name, name) for name in node.input]
        graph.nodes.append(node)
        round_off(node.output, node)
    count = len(graph.outputs)
    graph.outputs = [*(renamed.get(name, name) for name in graph.outputs), *watched]
    results = run_as_written(graph.to_bytes(), tensors)
    values = np.max([each[count:] for each in results], axis=0).tolist()
    return [each[:count] for each in results], list(map(Peak, watched.values(), values))


def run_as_written(graph: bytes, tensors: Sequence[Tensor]) -> list[list[Tensor]]:
    """Each input's outputs, with none of the engine's rewrites, which would fuse the roundings away."""
    session = open_session(graph, rewrites=False)
    return [session.run(None, {session.get_inputs()[0].name: tensor}) for tensor in tensors]
