"""Q/DQ by TensorRT's rules: signed, zero point 0, per channel only for weights, float biases, always in pairs."""

import numpy as np
from onnx import NodeProto, helper

from ..core.errors import MotError
from ..graph.edit import Graph, attribute
from .dialect import named

QUANTIZE, DEQUANTIZE = QDQ = ("QuantizeLinear", "DequantizeLinear")
WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")
ACTIVATING = {
    *("Add", "Clip", "Div", "Elu", "Erf", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "Mul", "PRelu"),
    *("Relu", "Selu", "Sigmoid", "Softplus", "Sub", "Tanh"),
}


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


def join_activations(graph: Graph) -> None:
    """Takes out each Q/DQ pair between a layer and its activation, since TensorRT fuses nothing across one.

    The activation then sees the layer's result before it is rounded, and only its own result is quantized.
    """
    producers, consumers = graph.producers(), graph.consumers()

    def only_activated(start: str) -> bool:
        """Whether all that is made of it, up to the next rounding, is a function of it alone."""
        made, waiting = {start}, [start]
        while waiting:
            for node in consumers.get(waiting.pop(), ()):
                if node.op_type in ACTIVATING:
                    waiting += set(node.output) - made
                    made.update(node.output)
                elif node.op_type != QUANTIZE or node.input[0] == start:
                    return False
        inputs = {name for each in made - {start} for name in producers[each].input if name}
        return not made.intersection(graph.outputs) and inputs <= made.union(graph.constants)

    for node in graph.nodes:
        quantize = producers.get(node.input[0]) if node.op_type == DEQUANTIZE else None
        layer = producers.get(quantize.input[0]) if quantize else None
        if layer and layer.op_type in WEIGHTED and only_activated(node.output[0]):
            for reader in consumers.get(node.output[0], ()):
                reader.input[:] = [layer.output[0] if name == node.output[0] else name for name in reader.input]
    graph.drop_dead()
    _fold_gains(graph)


def _fold_gains(graph: Graph) -> None:
    """A gain for each channel that follows a convolution goes into its weights' scales. No level changes."""
    producers, consumers = graph.producers(), graph.consumers()
    for node in [node for node in graph.nodes if node.op_type == "Mul" and node.input[1] in graph.constants]:
        layer, gains = producers.get(node.input[0]), graph.constants[node.input[1]]
        if not layer or layer.op_type != "Conv" or len(consumers[node.input[0]]) > 1 or node.input[0] in graph.outputs:
            continue
        weights, biases = producers.get(layer.input[1]), layer.input[2:]
        if not weights or weights.op_type != DEQUANTIZE or len(consumers[weights.output[0]]) > 1:
            continue
        scales = graph.constants[weights.input[1]]
        if gains.shape[-3:] == (scales.size, 1, 1) and (gains > 0).all() and set(biases) <= set(graph.constants):
            weights.input[1] = graph.add_constant(weights.input[1], scales * gains.ravel())
            layer.input[2:] = [graph.add_constant(name, graph.constants[name] * gains.ravel()) for name in biases]
            layer.output[0] = node.output[0]
            graph.nodes = [each for each in graph.nodes if each is not node]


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
