"""SCRFD (Guo et al., 2021): at each cell's corner, two faces' distances and scores. Landmarks are left out."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mot_cli.api import Model, hookimpl

from .dense.detector import DenseDetector, Steps, Suppression, overlap_option
from .dense.head import Head

if TYPE_CHECKING:
    from .dense.export import Export

PREPROCESS: Steps = {"mean": (127.5,) * 3, "std": (128.0,) * 3, "padding": 0}


@dataclass(frozen=True)
class FaceSuppression(Suppression):
    iou: float = overlap_option(0.45)  # faces hardly overlap, and a cell's neighbours leave duplicates at more


class Scrfd(DenseDetector):
    """SCRFD faces: RGB, (x - 127.5) / 128, padded with 0 right and below."""

    Options = FaceSuppression

    @classmethod
    def read_export(cls, export: "Export", named: bool) -> Model | None:
        if export.maps_per_level() not in (2, 3):
            return None
        levels = [sorted(level, key=len) for level in export.levels]
        # Each anchor has one score, four distances and perhaps five landmarks.
        anchors = 2 if len(levels[0][0]) > 1 or not named else 1
        if any([len(part) for part in level] != [anchors, 4 * anchors, 10 * anchors][: len(level)] for level in levels):
            return None
        head = Head("distance", export.strides, [[(stride, stride)] * anchors for stride in export.strides], origin=0)
        parts = [part for level in levels for part in level[1::-1]]
        if not export.scores(parts[1]) or not export.confirms(head, parts):
            return None
        return export.model("scrfd", head, parts, PREPROCESS, "face")


@hookimpl
def mot_detector() -> type[Scrfd]:
    return Scrfd
