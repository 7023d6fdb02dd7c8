"""YOLOv8 and YOLO11: for each side of a box, a distribution over 16 distances; no objectness."""

from typing import TYPE_CHECKING

from mot_cli.api import Model, hookimpl

from .dense.detector import DenseDetector, Steps

if TYPE_CHECKING:
    from .dense.export import Export

BINS = 16
PREPROCESS: Steps = {"std": (255.0,) * 3, "fit": "centre"}


class Yolov8(DenseDetector):
    """YOLOv8 and YOLO11: RGB 0-1, centred and padded with 114."""

    @classmethod
    def read_export(cls, export: "Export", named: bool) -> Model | None:
        from .dense.distances import read_pairs
        from .dense.tables import Table, before_suppression, output_tables, table_model, usual_strides

        if model := read_pairs(export, "yolov8", BINS, PREPROCESS):
            return model
        # Later releases give the distances directly, which only the graph's own decoding can confirm.
        if export.decodes and (model := read_pairs(export, "yolov8", 1, PREPROCESS)):
            return model
        if len(tables := output_tables(export)) == 1:
            ((name, (values, rows)),) = tables.items()
            if values > 4 and (usual_strides(export, rows) or (named and rows > values)):
                columns = [Table(name, range(4), transposed=True), Table(name, range(4, values), transposed=True)]
                return table_model(export, "yolov8", "centre", columns, PREPROCESS)
        found = before_suppression(export) if named else None
        return table_model(export, "yolov8", *found, PREPROCESS) if found else None


@hookimpl
def mot_detector() -> type[Yolov8]:
    return Yolov8
