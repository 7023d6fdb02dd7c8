"""Images to learn from and to judge by."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from .arrays import Boxes, Image

T = TypeVar("T")


@dataclass(frozen=True)
class Sample:
    image: Image
    labels: Boxes | None = None
    """Ground truth in the image's pixels, with score 1 and the model's class indices; None without `--labels`."""
    ignored: Boxes | None = None
    """Distractors and crowd regions, where a detection is neither right nor wrong."""


@dataclass(frozen=True)
class Footage:
    """One `--data` source, split so that no held-out frame neighbours one that is learnt from."""

    name: str
    learn: list[Sample]
    held_out: list[Sample]
    one_scene: bool
    """True for a video or a sequence; False for a set of unrelated images."""


def spread(items: Sequence[T], most: int) -> list[T]:
    """Evenly, from the first to the last."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]
