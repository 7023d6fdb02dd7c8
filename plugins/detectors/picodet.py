"""PP-PicoDet (Yu et al., 2021): for each side of a box, a distribution over 8 distances."""

from itertools import permutations
from typing import TYPE_CHECKING

from mot_cli.api import Model, hookimpl

from .dense.detector import DenseDetector, Steps
from .dense.head import Head

if TYPE_CHECKING:
    from .dense.export import Export

BINS = 8
PREPROCESS: Steps = {"mean": (123.675, 116.28, 103.53), "std": (58.395, 57.12, 57.375), "fit": "stretch"}


class PicoDet(DenseDetector):
    """PicoDet: RGB with ImageNet's mean and deviation, stretched."""

    checkpoints = "picodet"

    @classmethod
    def read_export(cls, export: "Export", named: bool) -> Model | None:
        from .dense.distances import read_decoded, read_pairs

        model = _joint(export, named) or _aligned(export) or read_pairs(export, "picodet", BINS, PREPROCESS)
        return model or (read_decoded(export, "picodet", PREPROCESS) if named else None)


def _joint(export: "Export", named: bool) -> Model | None:
    """The first release. NanoDet has its head too, but with leaky activations, and often with one output for all."""
    from .dense.distances import joint_parts

    head, parts = Head("distance", export.strides, bins=BINS), joint_parts(export, BINS)
    sure = named or (not export.has("LeakyRelu") and (export.decodes or len(export.graph.outputs) > 1))
    return export.model("picodet", head, parts, PREPROCESS) if parts and sure and export.confirms(head, parts) else None


def _aligned(export: "Export") -> Model | None:
    """The second release: a score is the geometric mean of the class's and of one for the box's alignment."""
    if export.maps_per_level() != 3:
        return None
    head = Head("distance", export.strides, bins=BINS, objectness=True, power=0.5)
    for order in permutations(range(3)):
        parts = [level[index] for level in export.levels for index in order]
        fits = all((len(box), len(gate or ())) == (4 * BINS, 1) for box, gate, _ in head.levels(parts))
        rooted = any(node.op_type == "Sqrt" for node in export.graph.downstream([parts[1].tensor]))
        if fits and rooted and "Sigmoid" not in export.first_operators(parts[0]) and export.confirms(head, parts):
            return export.model("picodet", head, parts, PREPROCESS)
    return None


@hookimpl
def mot_detector() -> type[PicoDet]:
    return PicoDet
