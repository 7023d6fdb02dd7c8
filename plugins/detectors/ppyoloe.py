"""PP-YOLOE (Xu et al., 2022): for each side of a box, a distribution over 17 distances; no objectness."""

from typing import TYPE_CHECKING

from mot_cli.api import Model, hookimpl

from .dense.detector import DenseDetector, Steps

if TYPE_CHECKING:
    from .dense.export import Export

BINS = 17
# That of PP-YOLOE+. The first PP-YOLOE has the same graph and ImageNet's mean and deviation: a description gives them.
PREPROCESS: Steps = {"std": (255.0,) * 3, "fit": "stretch"}


class PpYoloe(DenseDetector):
    """PP-YOLOE+: RGB 0-1, stretched."""

    checkpoints = "ppyoloe"

    @classmethod
    def read_export(cls, export: "Export", named: bool) -> Model | None:
        from .dense.distances import read_decoded, read_pairs

        model = read_pairs(export, "ppyoloe", BINS, PREPROCESS)
        return model or (read_decoded(export, "ppyoloe", PREPROCESS) if named else None)


@hookimpl
def mot_detector() -> type[PpYoloe]:
    return PpYoloe
