"""Follows every channel through a graph, to learn which must be removed together.

Each filter gives its channel an id. Operators carry the ids along, and tie those that meet, as in a residual sum. A
set of tied ids is a unit. Whatever is tied to PINNED stays: inputs, outputs, and all that an unknown operator touches.
"""

from collections import Counter
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto

from ...graph.edit import STANDARD_DOMAINS, Graph, attribute, reads

Ids: TypeAlias = NDArray[np.intp]
PINNED = 0

_POINTWISE = {
    *("Abs", "Add", "Cast", "Celu", "Clip", "Div", "Elu", "Erf", "Exp", "Gelu", "HardSigmoid", "HardSwish", "Identity"),
    *("LeakyRelu", "Max", "Min", "Mish", "Mul", "Neg", "PRelu", "Pow", "Relu", "Selu", "Sigmoid", "Softplus", "Sqrt"),
    *("Sub", "Sum", "Tanh"),
}
_POOLS = {"AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool"}


@dataclass(frozen=True)
class Layout:
    """The id at each place along one axis of a tensor."""

    axis: int
    ids: Ids


@dataclass(frozen=True)
class Cut:
    """An axis of a node's constant input that loses entries with the channels."""

    node: int
    position: int
    layout: Layout
    filters: bool = False
    """Whether these entries are the filters that make the channels."""


class Trace:
    """`graph` must know its shapes."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.layouts: dict[str, Layout] = {}
        self.cuts: list[Cut] = []
        self.mixed: list[str] = []
        """The tensors that a convolution or linear layer mixes the channels of."""
        self.unknown: Counter[str] = Counter()
        """The operators that pinned channels for want of a rule."""
        self._parents = [PINNED]
        for self._index, node in enumerate(graph.nodes):
            if not self._follow(node):
                touched = [name for name in reads(node) if name in self.layouts]
                self.unknown.update([node.op_type] if touched else [])
                for name in touched:
                    self._pin(name)
        for name in graph.outputs:
            self._pin(name)
        self.units = np.array([self._root(id_) for id_ in range(len(self._parents))])
        """By id, the lowest id of its unit."""

    def _follow(self, node: NodeProto) -> bool:
        named = [name for name in (*node.input, *node.output) if name]
        if node.domain not in STANDARD_DOMAINS or any(name not in self.graph.shapes for name in named):
            return False
        operator = node.op_type
        if operator in _POINTWISE:
            return self._aligned(node)
        if operator in _POOLS or operator == "BatchNormalization":
            return self._by_channel(node)
        if operator in ("Conv", "ConvTranspose", "Gemm", "MatMul", "Concat"):
            return {"Gemm": self._linear, "MatMul": self._linear, "Concat": self._concat}.get(operator, self._conv)(
                node
            )
        if not self._has_constant_arguments(node):
            return False
        if node.input[0] not in self.layouts:
            return True
        rules = {
            **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze"), self._reshape),
            **dict.fromkeys(("ReduceMean", "ReduceMax", "ReduceSum"), self._reduce),
            **dict.fromkeys(("Resize", "Pad"), self._spatial),
            **dict.fromkeys(("Split", "Slice", "Gather"), self._select),
            "Transpose": self._transpose,
        }
        return operator in rules and rules[operator](node, self.layouts[node.input[0]])

    def _conv(self, node: NodeProto) -> bool:
        if not self._has_constant_arguments(node):
            return False
        groups, count = attribute(node, "group", 1), self.graph.shapes[node.output[0]][1]
        given, transposed = self._along(node.input[0], 1), node.op_type == "ConvTranspose"
        if groups == len(given) > 1:  # depthwise: a channel goes, or stays, with all that is made from it
            made = given.repeat(count // groups)
            self._cut(1, 0, given if transposed else made)
        else:  # groups must stay equally wide, so they all lose the same places
            first, *others = np.split(given, groups)
            for other in others:
                self._tie(first, other)
            own = self._fresh(count // groups)
            made = np.tile(own, groups)
            self._cut(1, 0 if transposed else 1, given if transposed else first)
            self._cut(1, 1 if transposed else 0, own if transposed else made, filters=True)
            self.mixed.append(node.input[0])
        if len(node.input) > 2 and node.input[2]:
            self._cut(2, 0, made)
        self.layouts[node.output[0]] = Layout(1, made)
        return True

    def _linear(self, node: NodeProto) -> bool:
        if not self._has_constant_arguments(node) or attribute(node, "transA"):
            return False
        if len(self.graph.shapes[node.input[1]]) != 2:
            return False
        shape, flipped = self.graph.shapes[node.output[0]], attribute(node, "transB", 0)
        made = self._fresh(shape[-1])
        self._cut(1, flipped, self._along(node.input[0], len(shape) - 1))
        self._cut(1, 1 - flipped, made, filters=True)
        if len(node.input) > 2 and node.input[2] and (bias := self.graph.shapes[node.input[2]])[-1:] == shape[-1:]:
            self._cut(2, len(bias) - 1, made)
        self.mixed.append(node.input[0])
        self.layouts[node.output[0]] = Layout(len(shape) - 1, made)
        return True

    def _aligned(self, node: NodeProto) -> bool:
        """The inputs meet place by place, after broadcasting."""
        shapes, rank = self.graph.shapes, len(self.graph.shapes[node.output[0]])
        traced = [name for name in node.input if name in self.layouts]
        if not traced:
            return True
        lead = max(traced, key=lambda name: len(self.layouts[name].ids))
        ids, axis = self.layouts[lead].ids, self.layouts[lead].axis + rank - len(shapes[lead])
        if len(ids) != shapes[node.output[0]][axis]:
            for name in traced:
                self._pin(name)
            return True
        for position, name in enumerate(node.input):
            own = axis - rank + len(shapes.get(name, ()))
            if own < 0 or shapes[name][own] != len(ids):
                self._pin(name)
            elif name in self.graph.constants:
                self._cut(position, own, ids)
            else:
                self._tie(ids, self._along(name, own))
        self.layouts[node.output[0]] = Layout(axis, ids)
        return True

    def _by_channel(self, node: NodeProto) -> bool:
        if len(node.output) > 1 or not self._has_constant_arguments(node):
            return False
        ids = self._along(node.input[0], 1)
        for position in range(1, len(node.input)):
            self._cut(position, 0, ids)
        self.layouts[node.output[0]] = Layout(1, ids)
        return True

    def _concat(self, node: NodeProto) -> bool:
        axis = attribute(node, "axis") % len(self.graph.shapes[node.output[0]])
        if not any(self.layouts[name].axis == axis for name in node.input if name in self.layouts):
            return self._aligned(node)
        self.layouts[node.output[0]] = Layout(axis, np.concatenate([self._along(name, axis) for name in node.input]))
        return True

    def _reshape(self, node: NodeProto, layout: Layout) -> bool:
        """Holds if the ids still vary along one axis alone, as when a map is flattened, transposed or not."""
        before, after = self.graph.shapes[node.input[0]], self.graph.shapes[node.output[0]]
        if node.op_type == "Squeeze" and len(node.input) < 2 and attribute(node, "axes") is None:
            return False  # it would also squeeze an axis that pruning left with one channel
        places = np.arange(len(layout.ids), dtype=np.int32).reshape(-1, *[1] * (len(before) - layout.axis - 1))
        moved = np.broadcast_to(places, before).reshape(after)
        varying = [axis for axis in range(len(after)) if np.diff(moved, axis=axis).any()]
        if len(varying) != 1:
            return False
        line = np.moveaxis(moved, varying[0], 0).reshape(after[varying[0]], -1)[:, 0]
        self.layouts[node.output[0]] = Layout(varying[0], layout.ids[line])
        return True

    def _transpose(self, node: NodeProto, layout: Layout) -> bool:
        order = attribute(node, "perm") or list(reversed(range(len(self.graph.shapes[node.input[0]]))))
        self.layouts[node.output[0]] = Layout(order.index(layout.axis), layout.ids)
        return True

    def _reduce(self, node: NodeProto, layout: Layout) -> bool:
        rank = len(self.graph.shapes[node.input[0]])
        given = self.graph.constants[node.input[1]] if len(node.input) > 1 else attribute(node, "axes", range(rank))
        axes = [axis % rank for axis in given]
        if layout.axis in axes:
            return False
        dropped = 0 if attribute(node, "keepdims", 1) else sum(axis < layout.axis for axis in axes)
        self.layouts[node.output[0]] = Layout(layout.axis - dropped, layout.ids)
        return True

    def _spatial(self, node: NodeProto, layout: Layout) -> bool:
        if self.graph.shapes[node.output[0]][layout.axis] != len(layout.ids):
            return False
        self.layouts[node.output[0]] = layout
        return True

    def _select(self, node: NodeProto, layout: Layout) -> bool:
        chosen = selections(self.graph, node, layout.axis)
        if chosen is None:
            return False
        for name, places in zip(node.output, chosen, strict=True):
            self.layouts[name] = Layout(layout.axis, layout.ids[places])
        return True

    def _has_constant_arguments(self, node: NodeProto) -> bool:
        return bool(node.input) and all(name in self.graph.constants for name in node.input[1:] if name)

    def _along(self, name: str, axis: int) -> Ids:
        """A tensor's ids along an axis. If they lie along another, the operator mixes them up, so they are pinned."""
        if name in self.layouts and self.layouts[name].axis == axis:
            return self.layouts[name].ids
        self._pin(name)
        return np.full(self.graph.shapes[name][axis], PINNED)

    def _cut(self, position: int, axis: int, ids: Ids, filters: bool = False) -> None:
        self.cuts.append(Cut(self._index, position, Layout(axis, ids), filters))

    def _fresh(self, count: int) -> Ids:
        self._parents += range(len(self._parents), len(self._parents) + count)
        return np.array(self._parents[-count:])

    def _pin(self, name: str) -> None:
        if name in self.layouts:
            self._tie(self.layouts[name].ids, np.full_like(self.layouts[name].ids, PINNED))

    def _tie(self, these: Ids, those: Ids) -> None:
        for one, other in zip(these.tolist(), those.tolist(), strict=True):
            low, high = sorted((self._root(one), self._root(other)))
            self._parents[high] = low

    def _root(self, id_: int) -> int:
        while self._parents[id_] != id_:
            self._parents[id_] = self._parents[self._parents[id_]]
            id_ = self._parents[id_]
        return id_


def selections(graph: Graph, node: NodeProto, axis: int) -> list[Ids] | None:
    """The places along `axis` that each output of a Split, Slice or Gather takes; None if they can't be renumbered."""
    shape = graph.shapes[node.input[0]]
    places = np.arange(shape[axis])
    if node.op_type == "Slice":
        starts, ends, axes, steps = (*(graph.constants.get(name) for name in node.input[1:]), None, None)[:4]
        assert starts is not None and ends is not None
        for index, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
            if (index if axes is None else axes[index] % len(shape)) == axis:
                return [places[start:end]] if steps is None or steps[index] == 1 else None
        return [places]
    if node.op_type == "Gather" and graph.constants[node.input[1]].ndim != 1:
        return None
    if attribute(node, "axis", 0) % len(shape) != axis:
        return [places] * len(node.output)
    if node.op_type == "Gather":
        return [places[graph.constants[node.input[1]]]]
    return np.split(places, np.cumsum([graph.shapes[name][axis] for name in node.output[:-1]], dtype=int))
