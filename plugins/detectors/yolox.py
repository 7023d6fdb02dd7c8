"""YOLOX (Ge et al., 2021): separate box, objectness and class convolutions, with one prior at each cell's corner."""

from dataclasses import replace
from itertools import permutations
from typing import TYPE_CHECKING

import numpy as np

from mot_cli.api import MAIN, Model, hookimpl

from .dense.detector import DenseDetector, Steps, with_caution
from .dense.head import Head

if TYPE_CHECKING:
    from .dense.export import Export, Part

PREPROCESS: Steps = {"channels": "bgr"}
FIRST_CLASS = 5
MAX_GAIN = 1.5
"""Filters that take 0-255 have norms far below 1, or the activations would be in the hundreds."""
NORMALISED = "its first weights look made for a normalised input, as in the first YOLOX; a description can give one"


class Yolox(DenseDetector):
    """YOLOX: BGR 0-255, padded with 114 right and below."""

    checkpoints = "yolox"

    @classmethod
    def read_export(cls, export: "Export", named: bool) -> Model | None:
        return _from_head(export, named) or (_from_table(export) if named else None)


def _from_head(export: "Export", named: bool) -> Model | None:
    from .dense.tables import output_tables

    head = Head("offset", export.strides, origin=0, objectness=True)
    if export.maps_per_level() == 2 and export.decodes:
        return _from_paddle(export, head)
    if export.maps_per_level() != 3:
        return None
    parts = [part for level in export.levels for part in _roles(export, level)]
    if len(parts) != 3 * len(export.levels) or len({len(part) for part in parts[2::3]}) != 1:
        return None
    if not export.confirms(head, parts):
        return None
    model = export.model("yolox", head, parts, PREPROCESS)
    takes_pixels = _first_gain(model) / model.preprocess.std[0] < MAX_GAIN
    # With decoded outputs, it may have been made to stand in for YOLOv5 or v8, and so to take their input.
    stands_in = [sides[0] for sides in output_tables(export).values()] == [4 + len(model.classes)]
    if not named and export.decodes and (stands_in or not takes_pixels):
        return None
    return model if takes_pixels else with_caution(model, NORMALISED)


def _from_paddle(export: "Export", head: Head) -> Model | None:
    """PaddleDetection's YOLOX takes RGB, and has one convolution for box and objectness. Its scores are roots."""
    if any(node.op_type == "Sqrt" for node in export.graph.downstream(part.tensor for part in export.levels[0])):
        head = replace(head, power=0.5)
    for order in (1, -1):
        pairs = [level[::order] for level in export.levels]
        if all(len(joint) == FIRST_CLASS for joint, _ in pairs):
            parts = [part for joint, kinds in pairs for part in (joint.columns(range(4)), joint.columns([4]), kinds)]
            if export.confirms(head, parts):
                return export.model("yolox", head, parts, {})
    return None


def _from_table(export: "Export") -> Model | None:
    from .dense.tables import Table, output_tables, table_model, usual_strides

    if len(tables := output_tables(export)) != 1:
        return None
    ((name, (rows, values)),) = tables.items()
    if values <= FIRST_CLASS or not (strides := usual_strides(export, rows)):
        return None
    columns = [Table(name, span) for span in (range(4), range(4, FIRST_CLASS), range(FIRST_CLASS, values))]
    if any(node.op_type == "Exp" for node in export.graph.nodes):
        return table_model(export, "yolox", "centre", columns, PREPROCESS)
    return table_model(export, "yolox", "offset", columns, PREPROCESS, strides=strides)


def _first_gain(model: Model) -> float:
    """The typical norm of a filter of the first convolution; 0 if a BatchNorm follows and makes it meaningless."""
    from mot_cli.api.graph import Graph

    graph = Graph(model.graphs[MAIN])
    first = next(node for node in graph.nodes if node.op_type == "Conv")
    if any(node.op_type == "BatchNormalization" for node in graph.consumers()[first.output[0]]):
        return 0
    return float(np.median(np.sqrt(np.square(graph.weights(first)[0]).sum((1, 2, 3)))))


def _roles(export: "Export", level: "list[Part]") -> "tuple[Part, ...]":
    """Box and objectness come from one branch, which tells them from the class map even with 1 or 4 classes."""
    for box, objectness, classes in permutations(level):
        branches = {export.producers[part.tensor].input[0] for part in (box, objectness)}
        if (len(box), len(objectness), len(branches)) == (4, 1, 1):
            return box, objectness, classes
    return ()


@hookimpl
def mot_detector() -> type[Yolox]:
    return Yolox
