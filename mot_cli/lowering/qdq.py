"""Q/DQ by TensorRT's rules: signed, zero point 0, per channel only for weights, float biases, always in pairs."""

import numpy as np
from onnx import NodeProto, helper

from ..core.errors import MotError
from ..graph.edit import Graph, attribute
from .dialect import named

QUANTIZE, DEQUANTIZE = QDQ = ("QuantizeLinear", "DequantizeLinear")


def pair_up(graph: Graph) -> None:
    """No level changes. The quantizer has seen to the other rules, if it was asked for symmetric grids."""
    producers, nodes = graph.producers(), []
    for node in graph.nodes:
        if node.op_type in QDQ:
            _check(graph, node)
        if node.op_type == DEQUANTIZE and node.input[0] in graph.constants:
            nodes.append(_quantized_weights(graph, node))
        before = producers.get(node.input[0]) if node.op_type == QUANTIZE else None
        if before and before.op_type == DEQUANTIZE and before.input[1:] == node.input[1:]:  # one rounding, twice
            node.input[0] = producers[before.input[0]].input[0]
        nodes.append(node)
    graph.nodes = nodes
    graph.drop_dead()
    graph.infer_shapes()


def _check(graph: Graph, node: NodeProto) -> None:
    zero = graph.constants.get(node.input[2]) if len(node.input) > 2 else None
    if zero is None or zero.dtype != np.int8 or zero.any() or (zero.size > 1 and node.input[0] not in graph.constants):
        raise MotError(
            f"{named(node)} is not on one signed 8-bit grid with zero point 0, as TensorRT demands; "
            "quantize the model with `mot quantize`, or deploy it in FP16"
        )


def _quantized_weights(graph: Graph, dequantize: NodeProto) -> NodeProto:
    """TensorRT 8 takes no INT8 constant: it is given the floats that the levels stand for, and rounds them again."""
    name, *grid = dequantize.input
    levels, axis = graph.constants[name], attribute(dequantize, "axis", 1)
    scales = graph.constants[grid[0]].reshape([-1 if at == axis % levels.ndim else 1 for at in range(levels.ndim)])
    weights = graph.add_constant(f"{name}.float", levels * scales)
    dequantize.input[0] = result = graph.fresh(f"{name}.levels")
    return helper.make_node(QUANTIZE, [weights, *grid], [result], result, axis=axis)
