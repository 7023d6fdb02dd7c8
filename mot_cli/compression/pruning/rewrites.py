"""Changes that make a graph cheaper and alter its function, so that a refit and training must follow.

Each changes the graph in place, keeps its tensors' names, and returns whether it found anything to change.
"""

from onnx import helper

from ...graph.edit import Graph, attribute, set_attributes, with_shapes
from ...graph.rewrite import fold_affine, is_plain_convolution

_SMOOTH = ("HardSwish", "Mish", "Gelu", "Elu")
_GATES = ("Sigmoid", "HardSigmoid")
_LARGE_KERNEL = 5


def use_relu(graph: Graph) -> bool:
    """ReLU in place of SiLU, hard swish and their like. Engines fuse it into the convolution before it."""
    gates = {frozenset((*node.input, *node.output)): node.input[0] for node in graph.nodes if node.op_type in _GATES}
    changed = False
    for node in graph.nodes:
        source = gates.get(frozenset(node.input)) if node.op_type == "Mul" else None
        if source or node.op_type in _SMOOTH:
            node.CopyFrom(helper.make_node("Relu", [source or node.input[0]], node.output))
            changed = True
    graph.drop_dead()
    return changed


def trim_kernels(graph: Graph) -> bool:
    """Take the outer ring off large kernels: 5x5 becomes 3x3, and a folded Focus's 6x6 becomes 4x4."""
    changed = False
    for node in graph.nodes:
        if node.op_type != "Conv" or node.input[1] not in graph.constants:
            continue
        kernel, bias = graph.weights(node)
        pads, plain = attribute(node, "pads", [0]), set(attribute(node, "dilations", [1])) == {1}
        if kernel.ndim == 4 and min(kernel.shape[2:]) >= _LARGE_KERNEL and min(pads) > 0 and plain:
            graph.set_weights(node, kernel := kernel[:, :, 1:-1, 1:-1], bias)
            set_attributes(node, kernel_shape=kernel.shape[2:], pads=[pad - 1 for pad in pads])
            changed = True
    graph.drop_dead()
    return changed


def ready_to_refit(source: bytes) -> bytes:
    """The same function, with BatchNorm folded and each convolution given a kernel and a bias of its own."""
    graph = with_shapes(source)
    fold_affine(graph, ["BatchNormalization"])
    readers = graph.consumers()
    for node in graph.nodes:
        if is_plain_convolution(graph, node) and [len(readers[name]) for name in node.input[1:]] != [1, 1]:
            graph.set_weights(node, *graph.weights(node))
    graph.drop_dead()
    return graph.to_bytes()
