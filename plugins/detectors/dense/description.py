"""A TOML description of a model: corrections to a known family's, or its input and outputs in full."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from mot_cli.api import Model, MotError
from mot_cli.api.detection import CAUTION, load_detector, unknown
from mot_cli.api.files import read_toml
from mot_cli.api.graph import Graph, class_names

from .detector import DenseDetector
from .export import Export, Part
from .head import CODINGS, SCORINGS, Head
from .surgery import take_channels
from .tables import Table, end_at, table_maps

_SIDES = range(1, 8193)
_SPAN = re.compile(r"(.+)\[(\d+)(:?)(\d*)\]")
_KEYS: Mapping[str, Mapping[str, object]] = {
    "": {"family": str, "classes": list, "input": dict, "head": dict, "outputs": list},
    "input": {
        "width": _SIDES,
        "height": _SIDES,
        "channels": ("rgb", "bgr"),
        "mean": [3],
        "std": [3],
        "fit": ("corner", "centre", "stretch"),
        "padding": range(256),
    },
    "head": {
        "coding": CODINGS,
        "scoring": SCORINGS,
        "strides": [None],
        "origin": [],
        "variances": [2],
        "spread": bool,
        "normalised": bool,
        "background": ("first", "last"),
    },
    "outputs": {"box": str, "objectness": str, "classes": str, "label": str, "anchors": [None, 2]},
}
"""What each key takes: a type, a choice, a range, or (as a list) the shape of an array of numbers."""
_POSITIVE = ("std", "strides", "variances", "anchors")
_WANTED = {str: "text", list: "a list", dict: "a table", bool: "true or false"}


def read_description(path: Path) -> "Description":
    content = read_toml(path)
    try:
        top = _checked(content, "")
        outputs = [_checked(level, "outputs") for level in top.get("outputs", ())]
        steps, head = (_checked(top.get(name, {}), name) for name in ("input", "head"))
        description = Description(path, top.get("family"), tuple(top.get("classes", ())), steps, head, outputs)
        description.check()
    except MotError as error:
        raise MotError(f"{path}: {error}") from None
    return description


def _checked(table: object, section: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise MotError(f"write each of the {section} as a [[{section}]] table")
    for key, value in table.items():
        if key not in _KEYS[section]:
            raise unknown(f"{section} key".strip(), key, _KEYS[section])
        rule, where = _KEYS[section][key], f"{section}.{key}".lstrip(".")
        if isinstance(rule, tuple) and value not in rule:
            raise unknown(where, str(value), rule)
        if isinstance(rule, range) and (type(value) is not int or value not in rule):
            raise MotError(f"{where} must be a whole number from {rule[0]} to {rule[-1]}, not {value!r}")
        if isinstance(rule, type) and not isinstance(value, rule):
            raise MotError(f"{where} must be {_WANTED[rule]}, not {value!r}")
        if isinstance(rule, list):
            table[key] = _numbers(value, rule, key in _POSITIVE, where)
    return table


def _numbers(value: object, shape: Sequence[int | None], positive: bool, where: str) -> object:
    if shape == [3] and not isinstance(value, list):
        value = [value] * 3
    if not shape:
        if (
            isinstance(value, bool)
            or not isinstance(value, int | float)
            or not math.isfinite(value)
            or (positive and value <= 0)
        ):
            raise MotError(f"{where} takes {'positive ' * positive}numbers, not {value!r}")
        return value
    if not isinstance(value, list) or not value or shape[0] not in (None, len(value)):
        raise MotError(f"{where}: expected a list of {shape[0] or 'one or more'} values, found {value!r}")
    return tuple(_numbers(part, shape[1:], positive, where) for part in value)


@dataclass(frozen=True)
class Description:
    path: Path
    family: str | None
    classes: tuple[str, ...]
    input: Mapping[str, Any]
    head: Mapping[str, Any]
    outputs: Sequence[Mapping[str, Any]]

    @property
    def size(self) -> tuple[int, int] | None:
        """The size for a graph whose input is free."""
        return (self.input["width"], self.input["height"]) if "width" in self.input else None

    @property
    def normalises(self) -> bool:
        return not {"channels", "mean", "std"}.isdisjoint(self.input)

    def check(self) -> None:
        names = [name for name in self.classes if isinstance(name, str) and name.isprintable() and name.strip()]
        if len(set(names)) != len(self.classes):
            raise MotError("classes must be names, each given once")
        if ("width" in self.input) != ("height" in self.input):
            raise MotError("give both input.width and input.height, or neither")
        if self.family:
            if self.head or set().union(*self.outputs) - {"anchors"}:
                raise MotError("with a family, only classes, [input] and the outputs' anchors can be given")
            return
        if not self.outputs or "coding" not in self.head:
            raise MotError("give family, or else head.coding and the [[outputs]]")
        if missing := {"channels", "mean", "std", "fit"} - set(self.input):
            raise MotError(f"[input] lacks {', '.join(sorted(missing))}; a wrong guess would lower accuracy unnoticed")
        if any(set(level) != set(self.outputs[0]) or not {"box", "classes"} <= set(level) for level in self.outputs):
            raise MotError("each of the [[outputs]] needs box and classes, and the same keys as the others")

    def apply(self, source: onnx.ModelProto) -> Model:
        export = Export(source, input_described=self.normalises)
        if not export.image:
            raise MotError("it must have one image input, of shape [1, 3, height, width]")
        model = self._of_family(export) if self.family else self._from_outputs(export)
        return self.correct(model)

    def correct(self, model: Model) -> Model:
        """A model of a known family, with the classes, input and anchors that are described."""
        model = self._with_anchors(model) if self.family else model
        own = model.preprocess.width, model.preprocess.height
        if self.classes and len(self.classes) != len(model.classes):
            raise MotError(f"it has {len(model.classes)} classes, and {self.path} names {len(self.classes)}")
        steps = replace(model.preprocess, **{**self.input, "width": own[0], "height": own[1]})
        model = replace(model, preprocess=steps, classes=self.classes or model.classes)
        if self.size in (None, own):
            return model
        resized = load_detector(model.detector).resize(model, *self.size)
        if resized is None:
            raise MotError(f"its input is fixed at {own[0]}x{own[1]}; take the size out of {self.path}")
        return resized

    def _of_family(self, export: Export) -> Model:
        plugin = load_detector(self.family or "")
        model = plugin.read_export(export, True) if issubclass(plugin, DenseDetector) else plugin.assume(export.source)
        if model is None:
            raise MotError(f"its graph is not laid out as {self.family}'s; describe its [[outputs]] in {self.path}")
        return model

    def _with_anchors(self, model: Model) -> Model:
        head = dict(model.head)
        if self.outputs:
            anchors = [[list(size) for size in level.get("anchors", ())] for level in self.outputs]
            counts = [len(sizes) for sizes in head.get("anchors", ())]
            if [len(sizes) for sizes in anchors] != counts:
                raise MotError(f"its levels have {counts or 'no'} anchors, unlike those in {self.path}")
            head["anchors"] = anchors
        if self.outputs or self.normalises:
            head.pop(CAUTION, None)
        return replace(model, head=head)

    def _from_outputs(self, export: Export) -> Model:
        graph = Graph(export.source)
        first = self.outputs[0]
        settings = {key: value for key, value in self.head.items() if key not in ("normalised", "background")}
        anchors = [level["anchors"] for level in self.outputs if "anchors" in level]
        head = Head(**{"strides": (), **settings}, anchors=anchors, objectness="objectness" in first)
        if (head.scoring == "softmax") != ("background" in self.head):
            raise MotError(f'{self.path}: head.background goes with scoring = "softmax", and each needs the other')
        normalised = self.head.get("normalised", False)
        if normalised and (not head.decoded or anchors):
            raise MotError(f'{self.path}: head.normalised is for the codings "corners" and "centre", without anchors')
        roles = [role for role in ("box", "objectness", "classes") if role in first]
        levels = [
            [self._select(export, len(level.get("anchors", [None])), level[role]) for role in roles]
            for level in self.outputs
        ]
        head, levels = self._measure(head, levels)
        ranks = {len(graph.shapes[part.tensor]) for level in levels for part in level}
        if ranks == {4} and "label" not in first:
            head, maps = self._from_maps(export, graph, head, levels)
        elif ranks == {3} and len(levels) == 1 and not anchors:
            head, maps = self._from_tables(export, graph, head, levels[0])
        else:
            raise MotError(f"{self.path}: name head maps for each level, or one set of tables, without anchors")
        end_at(export, graph, head, maps, normalised)
        count = graph.shapes[maps[-1]][1] // len(head.anchor_sizes(-1)) - (head.scoring == "softmax")
        return export.finish(graph, "described", head, class_names(graph.metadata, count), {})

    def _select(self, export: Export, anchors: int, text: str) -> Part:
        """`name`, `name[4]`, `name[0:4]` or `name[5:]`: a tensor's values for each anchor or row."""
        span = None if text in export.producers else _SPAN.fullmatch(text)
        name = span[1] if span else text
        if name not in export.producers:
            raise MotError(f"it has no tensor {name!r}, which {self.path} names; it gives {export.graph.outputs[:12]}")
        shape = export.graph.shapes.get(name, ())
        if len(shape) not in (3, 4) or shape[0] != 1 or shape[1] % anchors:
            raise MotError(f"{name!r} is not a map or table of fixed size for {anchors} anchor(s); name an earlier one")
        values = shape[1] if len(shape) == 4 else shape[1 if _transposed(shape) else 2]
        width = values // anchors
        start, end = (int(span[2]), int(span[4] or width) if span[3] else int(span[2]) + 1) if span else (0, width)
        if not start < end <= width:
            raise MotError(f"{self.path}: {text!r} is outside the {width} values that there are")
        return Part(name, range(values)).columns(range(start, end), anchors)

    def _measure(self, head: Head, levels: list[list[Part]]) -> tuple[Head, list[list[Part]]]:
        """Check the parts' widths, count the bins and move the background last."""
        counts = [len(sizes) for sizes in head.anchors] or [1] * len(levels)
        widths = {tuple(len(part) // count for part in level) for level, count in zip(levels, counts, strict=True)}
        box, *gate, classes = min(widths)
        boxes_fit = box % 4 == 0 if head.coding == "distance" else box == 4
        if len(widths) > 1 or not boxes_fit or gate not in ([], [1]) or classes <= (head.scoring == "softmax"):
            raise MotError(f"{self.path}: a box is 4 values (or 4 x bins) and objectness 1; found {sorted(widths)}")
        if self.head.get("background") == "first":
            for level, count in zip(levels, counts, strict=True):
                level[-1] = level[-1].columns([*range(1, classes), 0], count)
        return replace(head, bins=box // 4), levels

    def _from_maps(self, export: Export, graph: Graph, head: Head, levels: list[list[Part]]) -> tuple[Head, list[str]]:
        grids = [{graph.shapes[part.tensor][2:] for part in level} for level in levels]
        strides = head.strides or [export.stride(min(grid)) for grid in grids]
        if max(map(len, grids)) > 1 or len(strides) != len(levels):
            raise MotError(f"{self.path}: each of the [[outputs]] is one level, with one stride and maps of one size")
        producers = graph.producers()
        parts = [part for level in levels for part in level]
        maps = [take_channels(graph, producers[part.tensor], part.tensor, part.channels, "map") for part in parts]
        graph.cut(maps)
        return replace(head, strides=strides, multiple=0 if head.decoded else export.multiple(graph)), maps

    def _from_tables(self, export: Export, graph: Graph, head: Head, parts: list[Part]) -> tuple[Head, list[str]]:
        if not head.decoded and not head.strides:
            raise MotError(f"{self.path}: give head.strides, to tell which cell each row of {parts[0].tensor!r} is")
        head = replace(head, strides=[1]) if head.decoded else head
        label = self.outputs[0].get("label")
        if label and not (self.classes and head.decoded and head.scoring == "probability" and len(parts[-1]) == 1):
            raise MotError(f"{self.path}: label needs the classes' names, decoded boxes and one column of probability")
        parts = [*parts, self._select(export, 1, label)] if label else parts
        tables = [Table(part.tensor, part.channels, _transposed(graph.shapes[part.tensor])) for part in parts]
        if len({table.rows(graph) for table in tables}) > 1:
            raise MotError(f"{self.path}: the tables that it names differ in their number of rows")
        maps = table_maps(export, graph, head, tables)
        if label:
            index = graph.append("Cast", [maps.pop()], "label", to=onnx.TensorProto.INT64)
            chosen = graph.append(
                "Equal", [index, np.arange(len(self.classes), dtype=np.int64)[:, None, None]], "label"
            )
            maps[-1] = graph.append("Where", [chosen, maps[-1], np.zeros((), np.float32)], "classes")
        return head, maps


def _transposed(shape: Sequence[int]) -> bool:
    """A table has more rows than columns."""
    return shape[1] < shape[2]
