"""The options of `mot train`."""

from dataclasses import dataclass
from typing import TypedDict

from ..core.options import option

RATE_FROM_NOTHING = 0.05


@dataclass(frozen=True)
class Plan:
    steps: int = option(2000, "batches to learn from; in a cascade, for each network", low=1, high=100_000_000)
    batch: int = option(8, "images in a batch; in a cascade, 32 windows for each", low=2, high=1024)
    rate: float = option(
        0.01, "the largest step, as a share of each filter's size; from random weights, 0.05", low=1e-6, high=1
    )
    size: int | None = option(None, "the input's longer side [default: the model's own]", low=64, high=4096)
    crop: int = option(256, "the side of a training image; raise it if objects are larger", low=64, high=4096)
    zoom: float = option(2.0, "images shrink by up to this factor, and grow by up to its root", low=1, high=8)
    freeze: int = option(0, "leave the first N convolutions as they are, which saves time", low=0)
    pretrained: bool = option(False, "start an architecture from an ImageNet backbone, downloaded once")
    variant: str | None = option(None, "another form of the architecture, where it has several")


class PlanKeywords(TypedDict, total=False):
    """The same, as an editor shows the keywords of `train`."""

    steps: int
    batch: int
    rate: float
    size: int | None
    crop: int
    zoom: float
    freeze: int
    pretrained: bool
    variant: str | None
