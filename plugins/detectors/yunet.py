"""YuNet (Wu et al., 2023): YOLOX's boxes, scored by the geometric mean of two logits. Landmarks are left out."""

from typing import TYPE_CHECKING

from mot_cli.api import Model, hookimpl

from .dense.detector import DenseDetector
from .dense.head import Head
from .scrfd import FaceSuppression

if TYPE_CHECKING:
    from .dense.export import Export

CHANNELS = [1, 1, 4, 10]  # class, objectness, box and five landmarks


class YuNet(DenseDetector):
    """YuNet faces: BGR 0-255, padded with 0 right and below."""

    Options = FaceSuppression

    @classmethod
    def read_export(cls, export: "Export", named: bool) -> Model | None:
        levels = [sorted(level, key=len) for level in export.levels]
        if not levels or any([len(part) for part in level] != CHANNELS for level in levels):
            return None
        head = Head("offset", export.strides, origin=0, objectness=True, power=0.5)
        parts = [part for level in levels for part in level[2::-1]]
        if not export.confirms(head, parts):
            return None
        return export.model("yunet", head, parts, {"channels": "bgr", "padding": 0}, "face")


@hookimpl
def mot_detector() -> type[YuNet]:
    return YuNet
