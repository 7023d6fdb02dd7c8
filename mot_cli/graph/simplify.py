"""Brings an exported graph to static shapes, float32 and one way of writing each thing. BatchNorm stays."""

from graphlib import TopologicalSorter
from heapq import heappop, heappush
from math import prod

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, numpy_helper, version_converter

from ..core.errors import MotError
from .edit import STANDARD_DOMAINS, Graph, Shape, attribute, reads, set_attributes
from .rewrite import fold_affine, fold_focus, shorten_hard_swish

OPSET = 13
DEFAULT_SIDE = 640
MAX_SIDE = 8192
_MAX_TENSOR_VALUES = 2**28
_QUANTIZED = {
    "QuantizeLinear",
    "DequantizeLinear",
    "QLinearConv",
    "ConvInteger",
    "DynamicQuantizeLinear",
    "MatMulNBits",
}


class OverLimit(MotError):
    """The graph would need more memory than is allowed, however it were run."""


def simplify(model: onnx.ModelProto, size: tuple[int, int] = (DEFAULT_SIDE, DEFAULT_SIDE)) -> onnx.ModelProto:
    """The same function for a batch of one, with its inner shapes. An input of free size gets `size`, width first."""
    if is_quantized(model):
        raise MotError("it is already quantized; import the float model and use `mot quantize`")
    graph = with_plain_inputs(model, size, OPSET)
    fold_constants(graph)
    for node in graph.nodes:
        if node.op_type == "Resize" and node.output[0] in graph.shapes:
            _resize_by_scales(graph, node)
    graph.drop_dead()
    fold_affine(graph)
    shorten_hard_swish(graph)
    fold_focus(graph)
    return graph.to_model(inner_shapes=True)


def is_quantized(model: onnx.ModelProto) -> bool:
    return any(node.op_type in _QUANTIZED for node in model.graph.node)


def with_plain_inputs(model: onnx.ModelProto, size: tuple[int, int], opset: int = 0) -> Graph:
    """The graph as it is, but in float32, at `opset` or later, and for one image as float planes of a fixed size."""
    graph = Graph(model)
    _put_in_running_order(graph)
    for node in graph.nodes:
        if node.op_type == "Constant" and node.attribute[0].name == "value" and node.output[0] not in graph.outputs:
            graph.constants[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
    graph.nodes = [node for node in graph.nodes if node.op_type != "Constant" or node.output[0] not in graph.constants]
    given = [value for value in model.graph.input if value.name in graph.inputs]
    shapes = {value.name: _input_shape(value, _own_size(graph, value.name) or size) for value in given}
    graph.shapes |= shapes
    if graph.opset < opset:
        graph = _upgrade(graph)
    graph.shapes = shapes | {name: value.shape for name, value in graph.constants.items()}
    _widen_halves(graph)
    _plain_image_input(graph)
    return graph


def _put_in_running_order(graph: Graph) -> None:
    """Converters to float16 add their casts at the end. Nodes that are in order already keep their places."""
    writers = {name: index for index, node in enumerate(graph.nodes) for name in node.output if name}
    needs = [{writers[name] for name in reads(node) if name in writers} for node in graph.nodes]
    if any(max(earlier, default=-1) > index for index, earlier in enumerate(needs)):
        sorter, ready, order = TopologicalSorter(dict(enumerate(needs))), list[int](), []
        sorter.prepare()
        while sorter.is_active():
            for index in sorter.get_ready():
                heappush(ready, index)
            order.append(heappop(ready))
            sorter.done(order[-1])
        graph.nodes = [graph.nodes[index] for index in order]


def _own_size(graph: Graph, image: str) -> tuple[int, int] | None:
    """The width and height to which a graph scales any image, before it does anything else."""
    after = graph.consumers()[image]
    if len(after) == 1 and after[0].op_type == "Resize" and len(after[0].input) == 4:
        sizes = graph.constants.get(after[0].input[3])
        if sizes is not None and len(sizes) == 4 and sizes[1] == 3:
            return int(sizes[3]), int(sizes[2])
    return None


def lower_opset(graph: Graph) -> None:
    """Move to OPSET, which the boards' compilers read, if every operator can be written in it."""
    if graph.opset <= OPSET:
        return
    lowered = []
    for node in graph.nodes:
        if not onnx.defs.has(node.op_type, OPSET):
            return
        old, new = (onnx.defs.get_schema(node.op_type, version) for version in (OPSET, graph.opset))
        copy = NodeProto.FromString(node.SerializeToString())
        if node.op_type == "Split" and attribute(node, "num_outputs") and node.output[0] in graph.shapes:
            sizes = [graph.shapes[name][attribute(node, "axis", 0)] for name in node.output]
            copy.input[1:] = [graph.add_constant("split", np.array(sizes, np.int64))]
            set_attributes(copy, num_outputs=None)
        for found in node.attribute:
            if found.name not in old.attributes and found.name != "num_outputs":
                if attribute(node, found.name) != _default(new, found.name):
                    return
                set_attributes(copy, **{found.name: None})
        if len(copy.input) > old.max_input:
            return
        lowered.append(copy)
    graph.nodes, graph.opset = lowered, OPSET


def _default(schema: onnx.defs.OpSchema, name: str) -> object:
    default = schema.attributes[name].default_value
    return attribute(NodeProto(attribute=[default]), name)


def _input_shape(value: onnx.ValueInfoProto, size: tuple[int, int]) -> Shape:
    sizes = [axis.dim_value for axis in value.type.tensor_type.shape.dim]
    image = (1, size[1], size[0], 3) if sizes[3:] == [3] else (1, 3, size[1], size[0])
    free = image if len(sizes) == 4 else (1,) * len(sizes)
    shape = tuple(given if given > 0 else chosen for given, chosen in zip(sizes, free, strict=True))
    if len(shape) == 4 and shape[0] != 1:
        raise MotError(f"it takes batches of {shape[0]} images; export it with a batch of 1, or a dynamic one")
    if max(shape, default=0) > MAX_SIDE:
        raise MotError(f"its input {list(shape)} is over the limit of {MAX_SIDE} pixels a side")
    return shape


def _upgrade(graph: Graph) -> Graph:
    upgraded = Graph(version_converter.convert_version(graph.to_model(), OPSET))
    if graph.opset < 11:  # the converter leaves Resize with the newer defaults, which sample at other places
        for node in upgraded.nodes:
            if node.op_type == "Resize":
                set_attributes(node, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    return upgraded


def _widen_halves(graph: Graph) -> None:
    graph.types = {
        name: TensorProto.FLOAT if kind == TensorProto.FLOAT16 else kind for name, kind in graph.types.items()
    }
    graph.constants = {name: _widened(value) for name, value in graph.constants.items()}
    for node in graph.nodes:
        if node.op_type == "Cast" and attribute(node, "to") == TensorProto.FLOAT16:
            set_attributes(node, to=TensorProto.FLOAT)
        elif node.op_type == "ConstantOfShape" and (value := attribute(node, "value")):
            set_attributes(node, value=numpy_helper.from_array(_widened(numpy_helper.to_array(value))))


def _plain_image_input(graph: Graph) -> None:
    """Take an image as float planes, where the export takes bytes, or pixels with their channels last."""
    consumers = graph.consumers()
    for index, name in enumerate(graph.inputs):
        if len(shape := graph.shapes[name]) != 4:
            continue
        after = consumers[name]
        if all(node.op_type in ("Cast", "Transpose") for node in after):
            graph.types[name] = TensorProto.FLOAT
        elif (kind := graph.type_of(name)) != TensorProto.FLOAT:
            graph.inputs[index] = floats = graph.fresh(f"{name}.floats")
            after = [onnx.helper.make_node("Cast", [floats], [name], to=kind)]
            graph.nodes[:0], graph.shapes[floats], name = after, shape, floats
        if shape[3] == 3 != shape[1]:
            graph.inputs[index] = planes = graph.fresh(f"{name}.planes")
            graph.shapes[planes] = (1, 3, *shape[1:3])
            if len(after) == 1 and attribute(after[0], "perm") == [0, 3, 1, 2]:
                after[0].CopyFrom(onnx.helper.make_node("Identity", [planes], after[0].output))
            else:
                graph.nodes.insert(0, onnx.helper.make_node("Transpose", [planes], [name], perm=[0, 2, 3, 1]))


def _widened(value: np.ndarray) -> np.ndarray:
    return value.astype(np.float32) if value.dtype == np.float16 else value


def fold_constants(graph: Graph) -> None:
    """One pass in running order, since each folded shape lets the next be inferred."""
    kept = []
    aliases: dict[str, str] = {}
    captured = {name for node in graph.nodes for name in set(reads(node)) - set(node.input)}
    for node in graph.nodes:
        node.input[:] = [aliases.get(name, name) for name in node.input]
        graph.infer(node)
        if any(prod(graph.shapes.get(name, ())) > _MAX_TENSOR_VALUES for name in node.output):
            raise OverLimit(f"it computes a tensor of over {_MAX_TENSOR_VALUES:,} values, which is the limit")
        if not any(name in graph.outputs for name in node.output):
            if (values := evaluate(graph, node)) is not None:
                for name, value in zip(node.output, values, strict=True):
                    graph.constants[name] = _widened(value)
                    graph.shapes[name] = graph.constants[name].shape
                continue
            if _changes_nothing(graph, node) and node.output[0] not in captured:
                aliases[node.output[0]] = node.input[0]
                continue
        kept.append(node)
    graph.nodes = kept


def _changes_nothing(graph: Graph, node: NodeProto) -> bool:
    if node.op_type == "Cast":
        return node.input[0] in graph.shapes and attribute(node, "to") == graph.type_of(node.input[0])
    if node.op_type == "Resize" and attribute(node, "coordinate_transformation_mode") != "tf_crop_and_resize":
        return node.input[0] in graph.inputs and graph.shapes[node.input[0]] == graph.shapes.get(node.output[0])
    return node.op_type in ("Identity", "Dropout")


def evaluate(graph: Graph, node: NodeProto) -> list[np.ndarray] | None:
    """A node's outputs, if they don't depend on the image."""
    if node.domain not in STANDARD_DOMAINS or any(name not in graph.shapes for name in node.output):
        return None
    if node.op_type == "Constant" and node.attribute[0].name == "value":
        return [numpy_helper.to_array(node.attribute[0].t)]
    if node.op_type == "Shape":
        return [np.array(graph.shapes[node.input[0]][attribute(node, "start") : attribute(node, "end")], np.int64)]
    if any(name not in graph.constants for name in reads(node)):
        return None
    from onnx.reference import ReferenceEvaluator

    feeds = {name: graph.constants[name] for name in reads(node)}
    function = onnx.helper.make_function("", "constant", list(feeds), list(node.output), [node], [])
    function.opset_import.add(domain="", version=graph.opset)
    return [np.asarray(value) for value in ReferenceEvaluator(function).run(None, feeds, attributes={})]


def _resize_by_scales(graph: Graph, node: NodeProto) -> None:
    """Write an enlargement by a whole factor so that it holds for any input size."""
    scales = np.divide(graph.shapes[node.output[0]], graph.shapes[node.input[0]], dtype=np.float32)
    places = attribute(node, "coordinate_transformation_mode", "half_pixel")
    if (scales % 1).any() or places == "tf_crop_and_resize":
        return
    node.input[1:] = ["", graph.add_constant("scales", scales)]
    set_attributes(node, axes=None, keep_aspect_ratio_policy=None)
    rounds = attribute(node, "nearest_mode", "round_prefer_floor").startswith("round")
    if attribute(node, "mode", "nearest") == "nearest" and places.endswith("half_pixel") and rounds:
        set_attributes(node, coordinate_transformation_mode="asymmetric", nearest_mode="floor")  # the same pixels
