"""What a graph costs, in float or in quantize/dequantize form."""

from math import prod

from .edit import OPENVINO_DOMAIN, Graph, attribute, with_shapes

_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul", "PRelu", "ConvInteger", "MatMulInteger")
_QUANTIZERS = ("QuantizeLinear", "DequantizeLinear")


def macs(graph: bytes) -> int:
    """Multiply-accumulates for one input, in convolutions and matrix products."""
    view = with_shapes(graph)
    total = _stated(view, "macs")
    for node in view.nodes:
        if node.op_type not in _WEIGHTED or node.output[0] not in view.shapes:
            continue
        data, weight, result = (view.shapes[name] for name in (*node.input[:2], node.output[0]))
        if node.op_type in ("Conv", "ConvInteger"):
            total += prod(result) * prod(weight[1:])
        elif node.op_type == "ConvTranspose":
            total += prod(data) * prod(weight[1:])
        elif node.op_type != "PRelu":
            total += prod(result) * data[0 if attribute(node, "transA") else -1]
    return total


def parameters(graph: bytes) -> int:
    """Learnt values: weights, biases and BatchNorm's scale and shift; not statistics, or scales of quantization."""
    view = Graph(graph)
    sources = {node.output[0]: node.input[0] for node in view.nodes if node.op_type in _QUANTIZERS}
    learnt = set()
    for node in view.nodes:
        if node.op_type in (*_WEIGHTED, "BatchNormalization"):
            for name in node.input[1 : 2 if node.op_type.endswith("Integer") else 3]:
                while name in sources:
                    name = sources[name]
                learnt.add(name)
    return _stated(view, "parameters") + sum(view.constants[name].size for name in learnt if name in view.constants)


def _stated(view: Graph, count: str) -> int:
    """An OpenVINO network is one node, which carries its own counts."""
    return sum(attribute(node, count, 0) for node in view.nodes if node.domain == OPENVINO_DOMAIN)
