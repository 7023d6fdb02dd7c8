"""An ONNX graph as plain lists and arrays, to read and to change."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from ..core.model import CANDIDATES

Shape = tuple[int, ...]
STANDARD_DOMAINS = ("", "ai.onnx")
OPENVINO_DOMAIN = "mot.openvino"
_LARGEST_SHAPE_ARGUMENT = 64  # longer constants are weights, which shape inference has no need to read


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    """A node's attribute, with text as str."""
    for found in node.attribute:
        if found.name == name:
            value = helper.get_attribute_value(found)
            return value.decode() if isinstance(value, bytes) else value
    return default


def set_attributes(node: NodeProto, **values: object) -> None:
    """Set attributes; None removes one."""
    for index in reversed(range(len(node.attribute))):
        if node.attribute[index].name in values:
            del node.attribute[index]
    node.attribute.extend(helper.make_attribute(name, value) for name, value in values.items() if value is not None)


def reads(node: NodeProto) -> Iterator[str]:
    """The tensors that a node reads, those of its branches and loop bodies included."""
    yield from filter(None, node.input)
    for found in node.attribute:
        if found.type == found.GRAPH:
            for inner in found.g.node:
                yield from reads(inner)


class Graph:
    """A copy of a model. Nodes are in running order; `shapes` holds the tensors whose shape is static."""

    def __init__(self, model: onnx.ModelProto | bytes) -> None:
        model = onnx.load_from_string(model if isinstance(model, bytes) else model.SerializeToString())
        source = model.graph
        self.opsets = {entry.domain: entry.version for entry in model.opset_import}
        self.opset = max(self.opsets.pop(domain, 1) for domain in STANDARD_DOMAINS)
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}
        self.nodes = list(source.node)
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in source.initializer}
        self.inputs = [value.name for value in source.input if value.name not in self.constants]
        self.outputs = [value.name for value in source.output]
        self.shapes: dict[str, Shape] = {name: value.shape for name, value in self.constants.items()}
        self.types: dict[str, int] = {tensor.name: tensor.data_type for tensor in source.initializer}
        self.batched = any(
            axis.dim_param == CANDIDATES for value in source.input for axis in value.type.tensor_type.shape.dim[:1]
        )
        """Whether it takes a batch of any size. `shapes` are then those for a batch of one."""
        self._named = {*self.constants, *self.inputs, *(name for node in self.nodes for name in node.output)}
        for value in (*source.input, *source.value_info, *source.output):
            self._note(value.name, value.type)

    def producers(self) -> dict[str, NodeProto]:
        """The node that writes each tensor, as the graph is now."""
        return {name: node for node in self.nodes for name in node.output}

    def consumers(self) -> defaultdict[str, list[NodeProto]]:
        """The nodes that read each tensor, as the graph is now."""
        found = defaultdict(list)
        for node in self.nodes:
            for name in dict.fromkeys(reads(node)):
                found[name].append(node)
        return found

    def downstream(self, tensors: Iterable[str]) -> list[NodeProto]:
        """The nodes that depend on these tensors, in running order."""
        reached, found = set(tensors), []
        for node in self.nodes:
            if not reached.isdisjoint(reads(node)):
                reached.update(node.output)
                found.append(node)
        return found

    def fresh(self, hint: str) -> str:
        """A tensor name that is not in use."""
        name, count = hint, 0
        while name in self._named:
            count += 1
            name = f"{hint}.{count}"
        self._named.add(name)
        return name

    def add_constant(self, hint: str, value: np.ndarray) -> str:
        name = self.fresh(hint)
        self.constants[name], self.shapes[name] = value, value.shape
        return name

    def append(self, operator: str, inputs: Sequence[str | np.ndarray], hint: str, **attributes: Any) -> str:
        """Add a node at the end and return its output. Arrays among the inputs become constants."""
        names = [given if isinstance(given, str) else self.add_constant(f"{hint}.constant", given) for given in inputs]
        self.nodes.append(helper.make_node(operator, names, [self.fresh(hint)], **attributes))
        self.infer(self.nodes[-1])
        return str(self.nodes[-1].output[0])

    def weights(self, convolution: NodeProto) -> tuple[np.ndarray, np.ndarray]:
        """A convolution's kernel and bias; zeros if it has no bias."""
        kernel = self.constants[convolution.input[1]]
        bias = convolution.input[2] if len(convolution.input) > 2 else ""
        return kernel, self.constants[bias] if bias else np.zeros(len(kernel), kernel.dtype)

    def set_weights(self, convolution: NodeProto, kernel: np.ndarray, bias: np.ndarray) -> None:
        """Give a convolution constants of its own, since the old ones may be shared."""
        name = convolution.output[0]
        convolution.input[1:] = [
            self.add_constant(f"{name}.weight", kernel.astype(np.float32)),
            self.add_constant(f"{name}.bias", bias.astype(np.float32)),
        ]

    def cut(self, outputs: Sequence[str], inputs: Sequence[str] = ()) -> None:
        """End the graph at `outputs`, start it at `inputs` if they are inner tensors, and drop all that is dead."""
        needed, kept = set(outputs), []
        for node in reversed(self.nodes):
            if any(name in needed and name not in inputs for name in node.output):
                needed.update(reads(node))
                kept.append(node)
        self.nodes, self.outputs = kept[::-1], list(outputs)
        self.inputs = [name for name in dict.fromkeys([*inputs, *self.inputs]) if name in needed]
        self.constants = {name: value for name, value in self.constants.items() if name in needed}

    def drop_dead(self) -> None:
        self.cut(self.outputs)

    def infer(self, node: NodeProto) -> None:
        """Update the shapes of a node's outputs from its inputs'. They are left unknown if they can't be told."""
        for name in node.output:
            self.shapes.pop(name, None)
        if node.domain == OPENVINO_DOMAIN:  # a whole network of a fixed size, which states what it gives
            stated = zip(node.output, json.loads(attribute(node, "shapes")), strict=True)
            self.shapes |= {name: tuple(shape) for name, shape in stated if min(shape, default=0) >= 0}
        given = list(filter(None, node.input))
        if node.domain not in STANDARD_DOMAINS or any(name not in self.shapes for name in given):
            return
        types = {name: helper.make_tensor_type_proto(self.type_of(name), self.shapes[name]) for name in given}
        small = [
            name for name in given if name in self.constants and self.constants[name].size <= _LARGEST_SHAPE_ARGUMENT
        ]
        values = {name: numpy_helper.from_array(self.constants[name]) for name in small}
        try:
            schema = onnx.defs.get_schema(node.op_type, self.opset)
            inferred = onnx.shape_inference.infer_node_outputs(schema, node, types, values)
        except (onnx.defs.SchemaError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            return
        for name, kind in inferred.items():
            self._note(name, kind)

    def infer_shapes(self) -> None:
        """Work out all shapes again, after a change."""
        self.shapes.update({name: value.shape for name, value in self.constants.items()})
        for node in self.nodes:
            self.infer(node)

    def type_of(self, name: str) -> int:
        if name in self.constants:
            return int(helper.np_dtype_to_tensor_dtype(self.constants[name].dtype))
        return self.types.get(name, onnx.TensorProto.FLOAT)

    def to_model(self, inner_shapes: bool = False) -> onnx.ModelProto:
        """Inner shapes are left out by default, so that they can't go stale when the graph is changed again."""

        def stated(name: str) -> Sequence[int | str] | None:
            shape = self.shapes.get(name)
            return (CANDIDATES, *shape[1:]) if shape and self.batched and shape[0] == 1 else shape

        def values(names: Iterable[str]) -> list[onnx.ValueInfoProto]:
            return [helper.make_tensor_value_info(name, self.type_of(name), stated(name)) for name in names]

        inner = [name for name in self.producers() if inner_shapes and name in self.shapes and name not in self.outputs]
        constants = [numpy_helper.from_array(value, name) for name, value in self.constants.items()]
        graph = helper.make_graph(
            self.nodes, "main", values(self.inputs), values(self.outputs), constants, value_info=values(inner)
        )
        used = {node.domain for node in self.nodes}
        opsets = [helper.make_opsetid("", self.opset)]
        version = max(helper.find_min_ir_version_for(opsets), onnx.IR_VERSION_2019_1_22)
        opsets += [helper.make_opsetid(*entry) for entry in self.opsets.items() if entry[0] in used]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=version)
        helper.set_model_props(model, self.metadata)
        return model

    def to_bytes(self) -> bytes:
        return bytes(self.to_model().SerializeToString())

    def _note(self, name: str, kind: onnx.TypeProto) -> None:
        tensor = kind.tensor_type
        if tensor.elem_type:
            self.types[name] = tensor.elem_type
        sizes = tuple(
            axis.dim_value if axis.HasField("dim_value") else 1 if axis.dim_param == CANDIDATES else -1
            for axis in tensor.shape.dim
        )
        if tensor.HasField("shape") and min(sizes, default=0) >= 0:
            self.shapes[name] = sizes


def with_shapes(model: onnx.ModelProto | bytes) -> Graph:
    """The editing view of a model, with the shapes of its inner tensors."""
    graph = Graph(model)
    graph.infer_shapes()
    return graph
