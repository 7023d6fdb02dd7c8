"""Which tensors of a float graph are quantized, which share a scale, and what runs between them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto

from ...core.arrays import Tensor
from ...graph.edit import attribute, with_shapes

T = TypeVar("T")

WEIGHTED = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
CLAMPS = {"Relu", "Clip"}
POINTWISE = CLAMPS | {
    *("Abs", "Add", "Div", "Elu", "Erf", "Exp", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Max", "Min"),
    *("Mish", "Mul", "Neg", "Pow", "PRelu", "Selu", "Sigmoid", "Softplus", "Sub", "Tanh"),
}
MOVES = {
    *("Concat", "DepthToSpace", "Flatten", "Gather", "GlobalMaxPool", "Identity", "MaxPool", "Reshape", "Resize"),
    *("Slice", "SpaceToDepth", "Split", "Squeeze", "Transpose", "Unsqueeze"),
}


@dataclass(frozen=True)
class Step:
    """Nodes with no quantized tensor between them: one operator to an INT8 engine."""

    nodes: tuple[NodeProto, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class Layer:
    """A node with weights. It is known by the name of its output."""

    node: NodeProto
    axis: int
    """Of the output channels, in the weights as ONNX stores them."""
    weights: Tensor
    """With that axis moved to the front."""
    bias: Tensor
    has_bias: bool
    """Whether the node can add a bias for each of those channels."""

    @property
    def source(self) -> str:
        return self.node.input[0]


class Layout:
    """The analysis of one simplified float graph. It never changes the graph."""

    def __init__(self, graph: bytes) -> None:
        self.graph = with_shapes(graph)
        self.nodes, self.constants, self.outputs = self.graph.nodes, self.graph.constants, self.graph.outputs
        (self.input,) = self.graph.inputs
        self.producer, self.consumers = self.graph.producers(), self.graph.consumers()
        self.layers = {node.output[0]: layer for node in self.nodes if (layer := self._layer(node))}
        self.points = self._points()
        """The quantized tensors, in the order they are computed."""
        self.steps = self._steps()
        self.groups = self._groups()
        """Lists of points that share a scale, since only sums and data movement lie between them."""
        self.activations = self._activations()
        """The points that only feed an activation and have a scale to themselves, each with that step."""

    def variables(self, node: NodeProto) -> list[str]:
        return [name for name in dict.fromkeys(node.input) if name and name not in self.constants]

    def shape(self, name: str) -> tuple[int, ...]:
        return self.graph.shapes[name]

    def is_pointwise(self, node: NodeProto) -> bool:
        """Whether the node applies one function throughout each channel."""
        if node.op_type not in POINTWISE or not self._is_float(node.output[0]):
            return False
        shape = self.shape(node.output[0])
        constants = (self.constants[name].shape for name in node.input if name in self.constants)
        aligned = ((1,) * (len(shape) - len(sizes)) + sizes for sizes in constants)
        keeps_shape = any(self.graph.shapes.get(name) == shape for name in self.variables(node))
        return keeps_shape and all(set(sizes[:1] + sizes[2:]) <= {1} for sizes in aligned)

    def is_activation(self, step: Step) -> bool:
        """Whether a table of 256 entries for each channel computes the step."""
        return len(step.inputs) == 1 and all(map(self.is_pointwise, step.nodes))

    def assemble(
        self,
        nodes: Sequence[NodeProto],
        inputs: Sequence[str],
        outputs: Sequence[str],
        constants: Mapping[str, NDArray[np.generic]],
    ) -> bytes:
        """A graph of these nodes between tensors of this one, with the constants that they use."""
        graph = copy(self.graph)
        graph.nodes, graph.inputs, graph.outputs = list(nodes), list(inputs), list(outputs)
        graph.constants = {name: constants[name] for node in nodes for name in node.input if name in constants}
        return graph.to_bytes()

    def _layer(self, node: NodeProto) -> Layer | None:
        if node.op_type not in WEIGHTED or self.variables(node) != [node.input[0]]:
            return None
        stored = self.constants[node.input[1]]
        if node.op_type == "Gemm":
            axis = 0 if attribute(node, "transB", 0) else 1
        else:
            axis = {"Conv": 0, "ConvTranspose": 1, "MatMul": stored.ndim - 1}[node.op_type]
        weights = np.moveaxis(stored, axis, 0)
        zeros = np.zeros(len(weights), np.float32)
        bias = self.constants.get(node.input[2], zeros) if len(node.input) > 2 else zeros
        plain = attribute(node, "alpha", 1) == attribute(node, "beta", 1) == 1 and bias.shape == zeros.shape
        shared = node.op_type == "ConvTranspose" and attribute(node, "group", 1) != 1
        has_bias = plain and not shared and node.op_type != "MatMul"
        return Layer(node, axis, weights, bias if has_bias else zeros, has_bias)

    def _is_float(self, name: str) -> bool:
        return name in self.graph.shapes and self.graph.type_of(name) == TensorProto.FLOAT

    def _points(self) -> list[str]:
        points = {self.input, *self.outputs}
        for node in self.nodes:
            if not self.is_pointwise(node):
                points.update(self.variables(node), node.output)
        while joins := self._joins(points) - points:
            points |= joins
        for node in self.nodes:
            before = self.producer.get(node.input[0]) if node.op_type in CLAMPS else None
            alone = before and len(self.consumers[node.input[0]]) == 1 and node.input[0] not in self.outputs
            if before and alone and before.op_type in WEIGHTED | {"Add"} and node.input[0] in points:
                points = points - {node.input[0]} | {node.output[0]}
        return [name for name in (self.input, *self.producer) if name in points and self._is_float(name)]

    def _joins(self, points: set[str]) -> set[str]:
        """The tensors around the pointwise nodes that combine two quantized tensors, such as a residual sum."""
        root: dict[str, str] = {}
        joins: set[str] = set()
        for node in filter(self.is_pointwise, self.nodes):
            roots = {root.get(name, name) for name in self.variables(node)}
            if len(roots) != 1:
                joins.update(self.variables(node), node.output)
            elif node.output[0] not in points:
                root[node.output[0]] = roots.pop()
        return joins

    def _steps(self) -> list[Step]:
        points = set(self.points)
        order = {name: index for index, name in enumerate(self.producer)}
        steps = []
        for last in self.nodes:
            if outputs := tuple(name for name in last.output if name in points):
                nodes, inputs, waiting = {}, {}, [last]
                while waiting:
                    node = waiting.pop()
                    nodes[order[node.output[0]]] = node
                    for name in self.variables(node):
                        if name in points:
                            inputs[name] = True
                        elif order[self.producer[name].output[0]] not in nodes:
                            waiting.append(self.producer[name])
                steps.append(Step(tuple(nodes[index] for index in sorted(nodes)), tuple(inputs), outputs))
        return steps

    def _groups(self) -> list[list[str]]:
        # A sum on one grid is exact. It also hides that OpenVINO skips the rounding of a branch it fuses with a sum.
        sums = [step for step in self.steps if step.nodes[0].op_type == "Add" and len(step.inputs) == 2]
        moves = [step for step in self.steps if step.nodes[0].op_type in MOVES]
        return connected(self.points, [(*step.inputs, *step.outputs) for step in sums + moves])

    def _activations(self) -> dict[str, Step]:
        alone = {group[0] for group in self.groups if len(group) == 1} - {self.input, *self.outputs}
        readers = Counter(name for step in self.steps for name in step.inputs)
        steps = {step.inputs[0]: step for step in self.steps if self.is_activation(step)}
        return {name: step for name, step in steps.items() if name in alone and readers[name] == 1}


def connected(names: Iterable[T], links: Iterable[Iterable[T]]) -> list[list[T]]:
    """The names in groups, such that those of any one link are together."""
    group = {name: [name] for name in names}
    for first, *others in links:
        for other in others:
            if group[other] is not group[first]:
                smaller, larger = sorted((group[first], group[other]), key=len)
                larger += smaller
                group.update(dict.fromkeys(smaller, larger))
    return list({id(members): members for members in group.values()}.values())
