"""YOLOv3 (Redmon and Farhadi, 2018): the head that YOLOv5 has too, with exponential sizes."""

from typing import TYPE_CHECKING

from mot_cli.api import Model, hookimpl
from mot_cli.api.detection import INPUT_KNOWN

from .dense.detector import DenseDetector
from .dense.head import Head

if TYPE_CHECKING:
    import onnx

    from .dense.export import Export


class Yolov3(DenseDetector):
    """PaddleDetection's YOLOv3: RGB with ImageNet's mean and deviation, stretched."""

    checkpoints = "yolov3"

    @classmethod
    def recognise(cls, graph: "onnx.ModelProto") -> Model | None:
        """Darknet's and Paddle's take different inputs, and a graph alone does not tell which it is."""
        return cls.assume(graph) if any(entry.key == INPUT_KNOWN for entry in graph.metadata_props) else None

    @classmethod
    def read_export(cls, export: "Export", named: bool) -> Model | None:
        from .picodet import PREPROCESS
        from .yolov5 import COCO_ANCHORS, anchored_parts

        head = Head("yolov3", export.strides, [COCO_ANCHORS[0]] * len(export.levels), objectness=True)
        parts = anchored_parts(export)
        fitted = export.probe.fit(head, parts) if parts and export.decodes else None
        return export.model("yolov3", fitted, parts, PREPROCESS) if fitted else None


@hookimpl
def mot_detector() -> type[Yolov3]:
    return Yolov3
