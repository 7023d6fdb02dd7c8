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
    """In the image's pixels, with the model's class indices. Ground truth has score 1, and the committee's labels have
    its confidence. None in `Job.data` without `--labels`."""
    ignored: Boxes | None = None
    """Distractors, crowd regions and doubtful places, where a detection is neither right nor wrong."""
    number: int = 0
    """Of the frame or image in its source, from 1."""

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.image.shape[1], self.image.shape[0]


@dataclass(frozen=True)
class Footage:
    """One `--data` source, split so that no held-out frame neighbours one that is learnt from."""

    name: str
    learn: list[Sample]
    held_out: list[Sample]
    one_scene: bool
    """True for a video or a sequence; False for a set of unrelated images."""
    fps: float | None = None
    """The source's, which turns a sample's number into seconds."""
    background: Image | None = None
    """In `Job.labelled()`, the empty scene of a fixed camera, at the samples' size."""


def spread(items: Sequence[T], most: int) -> list[T]:
    """Evenly, from the first to the last."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]
