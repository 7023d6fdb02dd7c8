"""NanoDet and NanoDet-Plus: one convolution a level gives the classes, then 8 distances for each side of a box."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from mot_cli.api import Model, hookimpl
from mot_cli.api.arrays import Tensor

from .dense.detector import DenseDetector, Steps
from .dense.head import Head

if TYPE_CHECKING:
    from .dense.export import Export

BINS = 8
PLUS_LEVELS = 4
PREPROCESS: Steps = {
    "channels": "bgr",
    "mean": (103.53, 116.28, 123.675),
    "std": (57.375, 57.12, 58.395),
    "fit": "stretch",
}


class NanoDet(DenseDetector):
    """NanoDet and NanoDet-Plus: BGR with ImageNet's mean and deviation, stretched."""

    @classmethod
    def read_export(cls, export: "Export", named: bool) -> Model | None:
        from .dense.distances import joint_parts

        if not (named or export.has("LeakyRelu")) or not (parts := joint_parts(export, BINS)):
            return None
        # NanoDet measures from the middle of a cell, and NanoDet-Plus from its corner.
        for origin in (0.0, 0.5) if len(export.levels) == PLUS_LEVELS else (0.5, 0.0):
            head = Head("distance", export.strides, bins=BINS, origin=origin)
            if export.confirms(head, parts):
                return export.model("nanodet", head, parts, PREPROCESS)
        return None

    @classmethod
    def readings(cls, model: Model, runs: Sequence[Sequence[Tensor]]) -> list[Model]:
        return [model, replace(model, head={**model.head, "origin": 0.5 - model.head["origin"]})]


@hookimpl
def mot_detector() -> type[NanoDet]:
    return NanoDet
