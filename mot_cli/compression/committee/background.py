"""What a fixed camera's unchanging background says about boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from ...core.arrays import BOX_SCORE, Boxes, Image
from ...core.samples import Footage, Sample, spread
from ...tracking.overlap import Floats

Mask: TypeAlias = NDArray[np.uint8]
"""(height, width), 0 or 1."""

SIDE = 320  # at which pixels are compared
MEDIAN_FRAMES = 31
BLOCKS, TEXTURED, SAME_BLOCK, FIXED_SHARE = 12, 2.0, 0.5, 0.5
CHANGED_LEVEL, STIRRED_LEVEL = 24, 10  # of 255
MOSTLY_CHANGED = 0.6  # of a frame: the light or the view is another, and the background says nothing


@dataclass(frozen=True)
class Changes:
    """Where each frame differs from the usual picture."""

    masks: list[Mask]
    strong: list[Mask]
    """Where it differs twice as much, which a soft shadow does not."""
    scale: float
    """From the samples' pixels to the masks'."""

    @classmethod
    def against(cls, usual: Image, samples: Sequence[Sample], level: int) -> "Changes":
        reference, masks, strong = _small(usual), [], []
        for sample in samples:
            small = _small(sample.image)
            exposure = np.median((reference[::4, ::4] + 8.0) / (small[::4, ::4] + 8.0), axis=(0, 1))
            blue, green, red = cv2.split(cv2.absdiff(cv2.transform(small, np.diag(exposure)), reference))
            difference = np.maximum(np.maximum(blue, green), red)
            masks.append((difference > level).astype(np.uint8))
            strong.append((difference > 2 * level).astype(np.uint8))
        return cls(masks, strong, reference.shape[1] / usual.shape[1])

    def share(self, at: int, boxes: Boxes) -> Floats:
        """Of each box's pixels in this frame, those that have changed."""
        return mean_inside(self.masks[at], boxes[:, :BOX_SCORE] * self.scale)


def with_background(footage: Footage) -> Footage:
    """Footage that has ground truth, with its empty scene if the camera is fixed."""
    samples = footage.learn
    people = [np.concatenate([part for part in (each.labels, each.ignored) if part is not None]) for each in samples]
    fixed = footage.one_scene and is_fixed(samples, people)
    return replace(footage, background=usual_picture(samples, people)) if fixed else footage


def is_fixed(samples: Sequence[Sample], people: Sequence[Boxes]) -> bool:
    """Whether frames far apart have the same details in most places where nobody is."""
    if len({sample.size for sample in samples}) > 1:
        return False
    order = spread(range(len(samples)), 12)
    details = {at: _details(samples[at], people[at]) for at in order}
    shares = []
    for first, second in pairwise(at for pair in zip(order, order[len(order) // 2 :], strict=False) for at in pair):
        (a, free_a), (b, free_b) = details[first], details[second]
        free = free_a * free_b
        both, ours, theirs = (_blocks(product * free) for product in (a * b, a * a, b * b))
        if (textured := np.minimum(ours, theirs) > TEXTURED).any():
            shares.append(np.mean(both[textured] > SAME_BLOCK * np.sqrt(ours * theirs)[textured]))
    return not shares or bool(np.median(shares) > FIXED_SHARE)


def usual_picture(samples: Sequence[Sample], people: Sequence[Boxes] | None = None) -> Image:
    """Each pixel's median. With `people` it is the empty scene, and what they always hide is painted over."""
    chosen = spread(range(len(samples)), MEDIAN_FRAMES)
    height, width = samples[0].image.shape[:2]
    hidden = np.stack([covered(people[at], height, width) for at in chosen], -1) if people else None
    free = np.full((height, width), len(chosen)) if hidden is None else len(chosen) - hidden.sum(-1, dtype=int)
    planes = []
    for channel in range(3):
        values = np.stack([samples[at].image[..., channel] for at in chosen], -1).astype(np.int16)
        if hidden is not None:
            values[hidden > 0] = 256  # sorted last
        values.sort(-1)
        planes.append(np.take_along_axis(values, (free // 2)[..., None], -1).astype(np.uint8))
    picture = np.concatenate(planes, -1)
    return (
        picture if free.all() else np.asarray(cv2.inpaint(picture, (free == 0).astype(np.uint8), 3, cv2.INPAINT_TELEA))
    )


def covered(boxes: Boxes, height: int, width: int, margin: float = 0.08) -> Mask:
    mask = np.zeros((height, width), np.uint8)
    room = margin * (boxes[:, 2:BOX_SCORE] - boxes[:, :2])
    for x1, y1, x2, y2 in (boxes[:, :BOX_SCORE] + np.hstack([-room, room])).round().clip(0).astype(int).tolist():
        mask[y1:y2, x1:x2] = 1
    return mask


def mean_inside(values: NDArray[np.uint8] | Floats, corners: Boxes) -> Floats:
    sums, (height, width) = cv2.integral(values, sdepth=cv2.CV_64F), values.shape
    x1, y1 = np.floor(corners[:, :2]).clip(0, (width - 1, height - 1)).astype(int).T
    x2, y2 = np.maximum(np.ceil(corners[:, 2:]).clip(0, (width, height)).astype(int).T, (x1 + 1, y1 + 1))
    return np.asarray((sums[y2, x2] - sums[y1, x2] - sums[y2, x1] + sums[y1, x1]) / ((x2 - x1) * (y2 - y1)))


def _small(image: Image) -> Image:
    scale = min(1, SIDE / max(image.shape[:2]))
    size = max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale))
    return np.asarray(cv2.blur(cv2.resize(image, size, interpolation=cv2.INTER_AREA), (2, 2)), np.uint8)


def _details(sample: Sample, people: Boxes) -> tuple[Floats, Mask]:
    grey = _small(sample.image).mean(2)
    free = 1 - covered(people * grey.shape[1] / sample.size[0], *grey.shape)
    return grey - cv2.blur(grey, (9, 9)), free


def _blocks(values: Floats) -> Floats:
    return np.asarray(cv2.resize(values, (BLOCKS, BLOCKS), interpolation=cv2.INTER_AREA), float)
