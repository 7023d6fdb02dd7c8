"""A model's boxes on sample images."""

from collections.abc import Sequence

from ..contracts import registry
from ..contracts.detector import CONFIDENT
from ..core.arrays import BOX_COLUMNS, BOX_SCORE, Boxes
from ..core.model import Model
from ..core.samples import Sample
from ..core.threads import in_order
from ..engines.selection import REFERENCE, fastest_engines


def detections(model: Model, samples: Sequence[Sample]) -> list[Boxes]:
    """Always on one engine and with the detector's default options, so that a verdict rests on no timing."""
    family = registry.load("detector", model.detector)
    detector = family(model, family.Options())
    engines = fastest_engines(model, REFERENCE)()

    def detect(sample: Sample) -> Boxes:
        return detector.find(engines, sample.image)[:, :BOX_COLUMNS]

    return [boxes for _, boxes in in_order(detect, samples)]


def confident(found: Sequence[Boxes], least: float = CONFIDENT) -> list[Boxes]:
    return [boxes[boxes[:, BOX_SCORE] >= least] for boxes in found]
