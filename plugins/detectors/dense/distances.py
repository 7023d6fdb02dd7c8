"""Heads that give each side's distance from a cell's centre: YOLOv8, PP-YOLOE and PicoDet."""

from collections.abc import Iterator
from itertools import permutations

from mot_cli.api import Model

from .detector import Steps
from .export import Export, Part
from .head import Head
from .tables import Table, before_suppression, output_tables, table_model


def read_pairs(export: Export, detector: str, bins: int, preprocess: Steps) -> Model | None:
    """The model, if each level has a box map of this many bins and a class map."""
    head = Head("distance", export.strides, bins=bins)
    for parts in _pairings(export, 4 * bins):
        if export.confirms(head, parts) and export.scores(parts[1]):
            return export.model(detector, head, parts, preprocess)
    return None


def joint_parts(export: Export, bins: int) -> list[Part]:
    """Each level's box and classes, if one convolution a level gives the classes and then the box."""
    if export.maps_per_level() != 1 or len({len(part) for (part,) in export.levels}) != 1:
        return []
    channels = len(export.levels[0][0])
    count = channels - 4 * bins
    tail = export.graph.downstream([export.levels[0][0].tensor])
    cuts = [
        export.graph.shapes.get(name, ()) for node in tail if node.op_type in ("Split", "Slice") for name in node.output
    ]
    if count < 1 or not {side for shape in cuts for side in shape[1:]} >= {count, 4 * bins}:
        return []
    return [part.columns(span) for (part,) in export.levels for span in (range(count, channels), range(count))]


def read_decoded(export: Export, detector: str, preprocess: Steps) -> Model | None:
    """The model, if it gives corners and scores as PaddleDetection does, to the user or to its own suppression."""
    sides = output_tables(export)
    if len(sides) == 2:
        (boxes, (rows, values)), (scores, (classes, columns)) = sorted(sides.items(), key=lambda item: item[1][1])
        if (values, columns) == (4, rows):
            tables = [Table(boxes, range(4)), Table(scores, range(classes), transposed=True)]
            return table_model(export, detector, "corners", tables, preprocess)
    found = before_suppression(export)
    return table_model(export, detector, *found, preprocess) if found else None


def _pairings(export: Export, box_channels: int) -> Iterator[list[Part]]:
    """A third map at each level holds keypoints or mask coefficients, which are left out."""
    if (count := export.maps_per_level()) not in (2, 3):
        return
    for order in permutations(range(count), 2):
        parts = [level[index] for level in export.levels for index in order]
        boxes, classes = parts[::2], parts[1::2]
        fits = {len(part) for part in boxes} == {box_channels} and len({len(part) for part in classes}) == 1
        if fits and not any(export.first_operators(part) == {"Sigmoid"} for part in boxes):
            yield parts
