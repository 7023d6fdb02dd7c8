"""Someone else's export, seen as head convolutions and a tail that reshapes, decodes and perhaps suppresses."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import onnx

from mot_cli.api import MAIN, Model, MotError, Preprocess
from mot_cli.api.detection import INPUT_KNOWN
from mot_cli.api.graph import (
    Graph,
    class_names,
    fold_affine,
    is_plain_convolution,
    lower_opset,
    reads,
    strip_normalisation,
)

from .detector import Steps
from .head import Head
from .surgery import by_anchor, take_channels

if TYPE_CHECKING:
    from .probe import Probe

_MOVES = {"Reshape", "Transpose", "Concat", "Split", "Slice", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Cast"}
_USUAL_MULTIPLE = 32


@dataclass(frozen=True)
class Part:
    """Some channels of a head map."""

    tensor: str
    channels: Sequence[int]

    def __len__(self) -> int:
        return len(self.channels)

    def columns(self, columns: Sequence[int], anchors: int = 1) -> "Part":
        """These of each anchor's values."""
        return Part(self.tensor, [self.channels[at] for at in by_anchor(anchors, len(self) // anchors, columns)])


class Export:
    """`levels` holds the head maps, grouped by size from fine to coarse, in running order within a level."""

    def __init__(self, model: onnx.ModelProto, input_described: bool = False) -> None:
        self.source = model
        self.graph = graph = Graph(model)
        self.input_described = input_described or INPUT_KNOWN in graph.metadata
        images = [name for name in graph.inputs if len(graph.shapes.get(name, ())) == 4]
        self.image = images[0] if len(images) == 1 and graph.shapes[images[0]][1] == 3 else ""
        self.height, self.width = graph.shapes[self.image][2:] if self.image else (0, 0)
        self.producers = graph.producers()
        by_grid = defaultdict(list)
        for name in self._head_maps() if self.image else ():
            by_grid[graph.shapes[name][2:]].append(self.whole(name))
        self.grids = sorted(by_grid, reverse=True)
        if len(self.grids) > 2 and self._holds_masks(by_grid[self.grids[0]], by_grid[self.grids[1]]):
            del self.grids[0]
        self.levels = [by_grid[grid] for grid in self.grids]
        self.strides = [self.stride(grid) for grid in self.grids]

    def has(self, operator: str) -> bool:
        return any(node.op_type == operator for node in self.graph.nodes)

    def scores(self, part: Part) -> bool:
        """Whether a map holds class logits, and not keypoints, mask coefficients or embeddings to match with text."""
        if self.first_operators(part) == {"Sigmoid"} or not self.probe.sigmoids:
            return True
        return set(part.channels) <= self.probe.scored(part.tensor)

    def whole(self, tensor: str) -> Part:
        return Part(tensor, range(self.graph.shapes[tensor][1]))

    def stride(self, grid: Sequence[int]) -> int:
        """The power of two that gives a map of this size, with sides rounded up."""
        return int(2 ** math.ceil(math.log2(max(self.height / grid[0], self.width / grid[1])) - 0.1))

    def maps_per_level(self) -> int:
        """How many head maps each level has; 0 if they differ."""
        counts = {len(level) for level in self.levels}
        return counts.pop() if len(counts) == 1 else 0

    def first_operators(self, part: Part) -> set[str]:
        """The first operators that compute with a map, past those that only move values about."""
        reached, found = {part.tensor}, set()
        for node in self.graph.downstream(reached):
            if not reached.isdisjoint(reads(node)):
                if node.op_type in _MOVES:
                    reached.update(node.output)
                else:
                    found.add(node.op_type)
        return found

    @cached_property
    def decodes(self) -> bool:
        """Whether the tail does more than move values about and turn logits into scores."""
        tail = self.graph.downstream(part.tensor for level in self.levels for part in level)
        scored = {name for node in tail if node.op_type == "Sigmoid" for name in node.output}
        plain = _MOVES | {"Sigmoid", "Softmax", "Sqrt"}
        for node in tail:
            if node.op_type in ("Mul", "Add", "Clip") and self._only_scores(node, scored):
                scored.update(node.output)
            elif node.op_type not in plain:
                return True
        return False

    @cached_property
    def probe(self) -> "Probe":
        from .probe import Probe

        return Probe(self)

    def confirms(self, head: Head, parts: Sequence[Part]) -> bool:
        """False if the tail decodes boxes, and not as `head` would."""
        return not self.decodes or self.probe.fit(head, parts) is not None

    def model(
        self, detector: str, head: Head, parts: Sequence[Part], preprocess: Steps, single: str = "person"
    ) -> Model:
        """The model in the common form. `parts` are in the order of `Head`'s outputs."""
        graph = Graph(self.source)
        fold_affine(graph, ["BatchNormalization"], only={part.tensor for part in parts})
        producers = graph.producers()
        roles = ("box", "objectness", "class") if head.objectness else ("box", "class")
        names = [f"{role}{level}" for level in range(len(head.strides)) for role in roles]
        pairs = zip(parts, names, strict=True)
        graph.cut([take_channels(graph, producers[p.tensor], p.tensor, p.channels, name) for p, name in pairs])
        count = len(parts[-1]) // len(head.anchor_sizes(-1)) - (head.scoring == "softmax")
        head = replace(head, multiple=self.multiple(graph))
        return self.finish(graph, detector, head, class_names(graph.metadata, count, single), preprocess)

    def finish(self, graph: Graph, detector: str, head: Head, classes: tuple[str, ...], preprocess: Steps) -> Model:
        """Make a model of a graph that ends in `head`'s maps."""
        if graph.inputs != [self.image]:
            raise MotError(f"its head depends on {', '.join(graph.inputs)}, and only the image can be supplied")
        if unknown := [node for node in graph.nodes if node.output[0] not in graph.shapes]:
            raise MotError(f"the shape after its {unknown[0].op_type} node {unknown[0].output[0]!r} cannot be told")
        if not all(np.isfinite(value).all() for value in graph.constants.values() if value.ndim == 4):
            raise MotError("its weights hold NaN or infinity; export it again")
        steps = Preprocess(self.width, self.height, **preprocess)
        if not self.input_described:
            steps = strip_normalisation(graph, steps, reorderings=bool(head.multiple))
        graph.metadata = {}
        lower_opset(graph)
        graph.drop_dead()
        return Model(detector, {MAIN: graph.to_bytes()}, steps, classes, head.to_json())

    def _only_scores(self, node: onnx.NodeProto, scored: set[str]) -> bool:
        """Whether a node multiplies two scores, or adds an epsilon to one."""
        constants = [self.graph.constants[name] for name in node.input if name in self.graph.constants]
        return all(name in scored or name in self.graph.constants for name in node.input) and all(
            value.size == 1 and abs(value.item()) < 1e-6 for value in constants
        )

    def _head_maps(self) -> list[str]:
        """The outputs of the convolutions that no other convolution follows."""
        last, followed = [], set[str]()
        consumers = self.graph.consumers()
        for node in reversed(self.graph.nodes):
            convolves = is_plain_convolution(self.graph, node) and not self._takes_mean(node)
            inner = not followed.isdisjoint(node.output)
            if convolves or inner:
                followed.update(reads(node))
            if convolves and not inner and node.output[0] in self.graph.shapes:
                after = consumers[node.output[0]]
                normalised = len(after) == 1 and after[0].op_type == "BatchNormalization"
                last.append((after[0] if normalised else node).output[0])
        return last[::-1]

    def _holds_masks(self, finest: Sequence[Part], following: Sequence[Part]) -> bool:
        """Whether the finest level is only the mask prototypes of a segmentation head, which end in an activation."""
        activated = self.first_operators(finest[0]) >= {"Sigmoid", "Mul"} or self.first_operators(finest[0]) == {"Relu"}
        return len(finest) == 1 and activated and [len(finest[0])] != [len(part) for part in following]

    def _takes_mean(self, convolution: onnx.NodeProto) -> bool:
        """Whether it is the fixed convolution that turns a distribution over bins into a distance."""
        node = self.producers.get(convolution.input[0])
        while node is not None and node.op_type in ("Transpose", "Reshape"):
            node = self.producers.get(node.input[0])
        return node is not None and node.op_type == "Softmax" and len(self.graph.weights(convolution)[0]) == 1

    def multiple(self, graph: Graph) -> int:
        """A map that is enlarged to meet another must divide the input exactly."""
        enlarged = [
            graph.shapes.get(node.input[0]) for node in graph.nodes if node.op_type in ("Resize", "ConvTranspose")
        ]
        strides = [self.stride(shape[2:]) for shape in enlarged if shape and len(shape) == 4]
        return max([math.gcd(_USUAL_MULTIPLE, self.width, self.height), *strides])
