"""YOLOv5: one convolution a level gives, for each of three anchors, a box, objectness and the classes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from mot_cli.api import Model, hookimpl

from .dense.detector import DenseDetector, Steps, with_caution
from .dense.head import Head

if TYPE_CHECKING:
    from .dense.export import Export, Part

ANCHORS = 3
COCO_ANCHORS = (((10, 13), (16, 30), (33, 23)), ((30, 61), (62, 45), (59, 119)), ((116, 90), (156, 198), (373, 326)))
PREPROCESS: Steps = {"std": (255.0,) * 3, "fit": "centre"}
FIRST_CLASS = 5


class Yolov5(DenseDetector):
    """YOLOv5: RGB 0-1, centred and padded with 114."""

    @classmethod
    def read_export(cls, export: "Export", named: bool) -> Model | None:
        return _from_head(export, named) or _from_table(export, named)


def anchored_parts(export: "Export") -> "list[Part]":
    """Each level's box, objectness and classes; none if the head is of another kind."""
    if export.maps_per_level() != 1 or len({len(part) for (part,) in export.levels}) != 1:
        return []
    values, rest = divmod(len(export.levels[0][0]), ANCHORS)
    if rest or values <= FIRST_CLASS:
        return []
    box, objectness, classes = _roles(values)
    if export.decodes:
        # Landmarks and mask coefficients lie among the classes, and only the classes come out as their sigmoid.
        tensor, shapes = export.levels[0][0].tensor, export.graph.shapes
        tables = [name for name in export.graph.outputs if shapes.get(name, ())[2:] == (values,)]
        scored = export.probe.scored(tensor, tables)
        classes = [column for column in classes if column in scored] or classes
    return [part.columns(span, ANCHORS) for (part,) in export.levels for span in (box, objectness, classes)]


def _from_head(export: "Export", named: bool) -> Model | None:
    if not (parts := anchored_parts(export)):
        return None
    head = Head("yolov5", export.strides, [COCO_ANCHORS[0]] * len(export.levels), objectness=True)
    if export.decodes:
        fitted = export.probe.fit(head, parts)
        return export.model("yolov5", fitted, parts, PREPROCESS) if fitted else None
    if not named or export.strides != [8, 16, 32]:
        return None
    model = export.model("yolov5", replace(head, anchors=COCO_ANCHORS), parts, PREPROCESS)
    return with_caution(model, "the graph holds no anchors, so COCO's are assumed; a description can give others")


def _from_table(export: "Export", named: bool) -> Model | None:
    from .dense.tables import Table, before_suppression, output_tables, table_model, usual_strides

    if len(tables := output_tables(export)) == 1 and (export.decodes or not export.levels):
        ((name, (rows, values)),) = tables.items()
        if values > FIRST_CLASS and (usual_strides(export, rows / ANCHORS) or (named and rows > values)):
            return table_model(export, "yolov5", "centre", [Table(name, span) for span in _roles(values)], PREPROCESS)
    found = before_suppression(export) if named else None
    return table_model(export, "yolov5", *found, PREPROCESS) if found else None


def _roles(values: int) -> tuple[Sequence[int], ...]:
    return range(4), range(4, FIRST_CLASS), range(FIRST_CLASS, values)


@hookimpl
def mot_detector() -> type[Yolov5]:
    return Yolov5
