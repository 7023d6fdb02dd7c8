"""One graph, rewritten for a dialect."""

from copy import copy
from typing import NoReturn

import onnx
from onnx import NodeProto

from ..core.errors import MotError
from ..graph.edit import STANDARD_DOMAINS, Graph, with_shapes
from ..graph.rewrite import fold_affine
from ..graph.simplify import fold_constants, lower_opset
from .dialect import Dialect, named
from .qdq import QDQ, join_activations, pair_up
from .spelling import plain_reductions, spell_out

OTHERWISE = "export the model without it, or deploy with `--target cpu`"


def lower_graph(source: bytes, dialect: Dialect) -> bytes:
    """ONNX with static shapes, in opset 13 where it can be. A node that has no form in the dialect is a MotError."""
    graph = Graph(source)
    image = graph.inputs[0]
    if image not in graph.shapes:
        raise MotError(f"its input {image!r} has no fixed size; bring the model in with `mot import`")
    if graph.batched:
        graph.batched, graph.shapes[image] = False, (dialect.batch, *graph.shapes[image][1:])
    if any(node.op_type in QDQ for node in graph.nodes):
        join_activations(graph)
        pair_up(graph)
    else:
        fold_constants(graph)
        fold_affine(graph, ["BatchNormalization"])  # apart, its input may pass FP16's range where its output does not
    # Wherever there is a spelling, opset 13's operators are used: all releases of a compiler read those alike.
    spell_out(graph, {name for name in dialect.operators if onnx.defs.has(name, 13)})
    plain_reductions(graph)
    graph.drop_dead()
    for node in graph.nodes:
        _check_node(graph, node, dialect)
    lower_opset(graph)
    if graph.opset > dialect.opset:
        node = next(node for node in graph.nodes if not _lowers(graph, node))
        _refuse(node, f"needs opset {graph.opset}, and {dialect.name} reads {dialect.opset} at most")
    return graph.to_bytes()


def check_written(written: bytes, dialect: Dialect) -> Graph:
    """Read the file back, as the board will: valid, in the dialect, and with every shape known."""
    try:
        onnx.checker.check_model(written, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise MotError(f"it is not valid ONNX once lowered ({str(error).strip()}); {OTHERWISE}") from None
    graph = with_shapes(written)
    if graph.opset > dialect.opset:
        raise MotError(f"it was written in opset {graph.opset}, and {dialect.name} reads {dialect.opset} at most")
    for node in graph.nodes:
        _check_node(graph, node, dialect)
    return graph


def _check_node(graph: Graph, node: NodeProto, dialect: Dialect) -> None:
    known = dialect.operators.union(QDQ) if "int8" in dialect.precisions else dialect.operators
    if node.domain not in STANDARD_DOMAINS or node.op_type not in known:
        _refuse(node, f"is an operator that {dialect.name} lacks")
    if any(name not in graph.shapes for name in node.output if name):
        _refuse(node, f"gives a shape that depends on the frame, and {dialect.name} is given static shapes only")
    if form := dialect.limit(graph, node):
        _refuse(node, f"has {form}, which {dialect.name} lacks")


def _lowers(graph: Graph, node: NodeProto) -> bool:
    alone = copy(graph)
    alone.nodes = [node]
    lower_opset(alone)
    return alone.opset < graph.opset


def _refuse(node: NodeProto, reason: str) -> NoReturn:
    raise MotError(f"{named(node)} {reason}; {OTHERWISE}")
