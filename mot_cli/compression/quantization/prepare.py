"""The rewrites that come before quantization. None changes an output."""

from ...graph.edit import Graph, attribute, set_attributes, with_shapes
from ...graph.rewrite import fold_affine


def prepare(source: bytes) -> bytes:
    graph = with_shapes(source)
    fold_affine(graph, ["BatchNormalization"])
    _unify_dense_layers(graph)
    graph.drop_dead()
    return graph.to_bytes()


def _unify_dense_layers(graph: Graph) -> None:
    """As Gemm, with a row for each output: it has a bias to correct, and OpenVINO miscomputes chained MatMuls."""
    for node in graph.nodes:
        if node.op_type in ("MatMul", "Gemm") and node.input[1] in graph.constants and not attribute(node, "transB"):
            weights = graph.constants[node.input[1]]
            if weights.ndim == len(graph.shapes.get(node.input[0], ())) == 2:
                node.op_type, node.input[1] = "Gemm", graph.add_constant(f"{node.output[0]}.weight", weights.T.copy())
                set_attributes(node, transB=1)
