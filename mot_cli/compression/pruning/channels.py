"""A graph's channels in groups that can be thinned independently, and their removal."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, helper

from ...graph.edit import Graph, attribute, set_attributes, with_shapes
from .trace import PINNED, Ids, Layout, Trace, selections


@dataclass(frozen=True)
class Group:
    """Units that run through the same tensors. Any of them can go, as long as one stays."""

    units: Ids
    layers: tuple[str, ...]
    """The outputs of the layers whose filters make them."""
    depth: float
    """From 0 at the input to 1 at the deepest output."""

    def __len__(self) -> int:
        return len(self.units)


class Channels:
    def __init__(self, graph: bytes) -> None:
        self.graph = with_shapes(graph)
        _shuffles_to_gathers(self.graph)
        self.trace = Trace(self.graph)
        self.groups = self._groups()
        self.group_of = np.full(len(self.trace.units), -1)
        """By unit; -1 for PINNED."""
        for index, group in enumerate(self.groups):
            self.group_of[group.units] = index

    def units(self, tensor: str) -> Ids:
        """The unit at each place of a tensor's channel axis; empty if it has none."""
        layout = self.trace.layouts.get(tensor)
        return self.trace.units[layout.ids] if layout else np.zeros(0, np.intp)

    def filters(self) -> Iterator[tuple[Ids, np.ndarray]]:
        """For each layer that makes channels: their units, and their filters as rows."""
        for cut in self.trace.cuts:
            if cut.filters:
                weight = self.graph.constants[self.graph.nodes[cut.node].input[cut.position]]
                rows = np.moveaxis(weight, cut.layout.axis, 0).reshape(len(cut.layout.ids), -1)
                yield self.trace.units[cut.layout.ids], rows

    def staying(self, kept: Sequence[Ids]) -> NDArray[np.bool_]:
        """By unit, whether it stays, given the indices that each group keeps."""
        stays = self.group_of < 0
        for group, indices in zip(self.groups, kept, strict=True):
            stays[group.units[indices]] = True
        return stays

    def keep(self, kept: Sequence[Ids]) -> Graph:
        """The graph with only these indices of each group. Tensors keep their names, and channels their order."""
        by_id = self.staying(kept)[self.trace.units]
        graph = Graph(self.graph.to_model())
        pieces: dict[tuple[int, int], np.ndarray] = {}
        for cut in self.trace.cuts:
            whole = pieces.get((cut.node, cut.position), graph.constants[graph.nodes[cut.node].input[cut.position]])
            pieces[cut.node, cut.position] = whole.compress(by_id[cut.layout.ids], cut.layout.axis)
        names = {key: graph.nodes[key[0]].input[key[1]] for key in pieces}
        for name in set(names.values()).difference(self._read_elsewhere(names)):
            del graph.constants[name]
        for (index, position), piece in pieces.items():  # a constant that was shared becomes one for each node
            name = names[index, position]
            graph.nodes[index].input[position] = name = graph.fresh(name) if name in graph.constants else name
            graph.constants[name] = piece
        for node in graph.nodes:
            if node.input and node.input[0] in self.trace.layouts and node.output[0] in self.trace.layouts:
                self._renumber(graph, node, by_id)
        graph.drop_dead()
        graph.infer_shapes()
        return graph

    def _read_elsewhere(self, cut: dict[tuple[int, int], str]) -> set[str]:
        inputs = ((index, *entry) for index, node in enumerate(self.graph.nodes) for entry in enumerate(node.input))
        return {name for index, position, name in inputs if (index, position) not in cut}

    def _renumber(self, graph: Graph, node: NodeProto, by_id: NDArray[np.bool_]) -> None:
        """Correct the attributes and arguments that count channels."""
        given, made = self.trace.layouts[node.input[0]], self.trace.layouts[node.output[0]]
        stays = by_id[given.ids]
        if stays.all():
            return

        def argument(position: int, values: Sequence[int] | np.ndarray) -> None:
            node.input.extend([""] * (position + 1 - len(node.input)))
            node.input[position] = graph.add_constant(f"{node.output[0]}.places", np.array(values, np.int64))

        def shape(layout: Layout) -> list[int]:
            sides = list(self.graph.shapes[node.output[0]])
            sides[layout.axis] = int(by_id[layout.ids].sum())
            return sides

        if node.op_type in ("Conv", "ConvTranspose") and attribute(node, "group", 1) == len(stays):
            set_attributes(node, group=int(stays.sum()))
        elif node.op_type == "Reshape":
            sides = shape(made)
            argument(1, [-1, *sides[1:]] if self.graph.batched and made.axis else sides)
        elif node.op_type == "Resize" and len(node.input) > 3 and node.input[3] and attribute(node, "axes") is None:
            argument(3, shape(made))
        elif node.op_type in ("Split", "Slice", "Gather"):
            chosen = selections(self.graph, node, given.axis) or []
            places = [(np.cumsum(stays) - 1)[old[stays[old]]] for old in chosen]
            rank = len(self.graph.shapes[node.input[0]])
            if node.op_type == "Slice":
                starts, ends = (self.graph.constants[name].copy() for name in node.input[1:3])
                axes = self.graph.constants.get((*node.input, "")[3], np.arange(len(starts)))
                starts[axes % rank == given.axis], ends[axes % rank == given.axis] = places[0][0], places[0][-1] + 1
                node.input[1:3] = [graph.add_constant(f"{node.output[0]}.places", side) for side in (starts, ends)]
            elif attribute(node, "axis", 0) % rank == given.axis:
                argument(1, places[0] if node.op_type == "Gather" else [len(part) for part in places])
                set_attributes(node, num_outputs=None)

    def _groups(self) -> list[Group]:
        routes: dict[int, list[tuple[str, int]]] = defaultdict(list)
        for tensor in self.trace.layouts:
            for unit, count in zip(
                *(part.tolist() for part in np.unique(self.units(tensor), return_counts=True)), strict=True
            ):
                routes[unit].append((tensor, count))
        routes.pop(PINNED, None)
        alike = defaultdict(list)
        for unit, route in routes.items():
            alike[tuple(route)].append(unit)
        makers = {self.graph.nodes[cut.node].output[0] for cut in self.trace.cuts if cut.filters}
        depths: dict[str, int] = defaultdict(int)
        for node in self.graph.nodes:
            depth = max((depths[name] for name in node.input), default=0) + (node.output[0] in makers)
            depths.update(dict.fromkeys(node.output, depth))
        groups = []
        for route_key, units in alike.items():
            layers = tuple(tensor for tensor, _ in route_key if tensor in makers)
            groups.append(Group(np.array(units), layers, depths[layers[0]] / max(depths.values())))
        return groups


def _shuffles_to_gathers(graph: Graph) -> None:
    """A channel shuffle needs groups of equal width. As a Gather it is any permutation, so any channel can go."""
    producers = graph.producers()
    for last in graph.nodes:
        middle = producers.get(last.input[0]) if last.op_type == "Reshape" else None
        first = producers.get(middle.input[0]) if middle and middle.op_type == "Transpose" else None
        if middle is None or first is None or first.op_type != "Reshape":
            continue
        shape = graph.shapes.get(first.input[0], ())
        if len(shape) != 4 or shape != graph.shapes.get(last.output[0]):
            continue
        places = np.arange(prod(shape)).reshape(shape)
        moved = places.reshape(graph.shapes[first.output[0]]).transpose(attribute(middle, "perm")).reshape(shape)
        order = moved[0, :, 0, 0] // prod(shape[2:])
        if np.array_equal(places[:, order], moved):
            indices = graph.add_constant(f"{last.output[0]}.order", order.astype(np.int64))
            last.CopyFrom(helper.make_node("Gather", [first.input[0], indices], last.output, axis=1))
    graph.drop_dead()
