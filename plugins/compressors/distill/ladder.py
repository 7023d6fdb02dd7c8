"""The students that suit a scene, from the largest to the smallest. Each is an input size and a width."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mot_cli.api.arrays import BOX_CLASS, X1, X2, Y1, Y2, Footage

MULTIPLE = 32  # of the starter's input
MIN_SIDE, MAX_SIDE = 64, 1280
SMALL = 0.25  # the quantile of the objects' sizes that the input is made for
# What such an object gets at scale 1: its shorter side, and at most its longer one. Upright people need far fewer
# rows than their shape gives them, so the input is squeezed.
SHORT_PIXELS, LONG_PIXELS, MAX_SQUEEZE = 18, 32, 1.5
SCALES = (1.3, 1.15, 1.0, 0.85, 0.7, 0.55, 0.4)
SHARES = (0.7, 0.55, 0.45, 0.37, 0.31, 0.25, 0.18)
FINER = 4  # rungs from one of those to the next, which costs about 0.6 as much
LARGE = 0.97  # the quantile that a training picture has room for
MIN_CROP, MAX_CROP = 160, 288
SAME_ASPECT = 1.1


@dataclass(frozen=True)
class Rung:
    size: tuple[int, int]
    stretched: bool
    """Whether a frame fills the input whatever its aspect. If not, it is padded."""
    share: float
    """The cost of its network for each pixel, as a share of the starter's."""
    crop: tuple[int, int]
    """The size of its training pictures: room for a large object with something around it."""


def ladder(data: Sequence[Footage]) -> list[Rung]:
    frames = np.array([sample.image.shape[1::-1] for footage in data for sample in footage.learn])
    aspects = frames[:, 0] / frames[:, 1]
    stretched = all(footage.one_scene for footage in data) and aspects.max() < SAME_ASPECT * aspects.min()
    shape = (frames / frames.max(1, keepdims=True)).max(0)
    sizes = [each for footage in data for each in _sizes_by_class(footage)]
    # The source and class with the smallest objects decide.
    small = min((np.quantile(each, SMALL, axis=0) for each in sizes), key=min)
    large = np.max([np.quantile(each, LARGE, axis=0) for each in sizes], axis=0)
    sides = np.full(2, SHORT_PIXELS / small.min())
    if stretched:
        sides[small.argmax()] /= np.clip(small.max() * sides[0] / LONG_PIXELS, 1, MAX_SQUEEZE)
    sides *= min(1, min(frames.max(), MAX_SIDE) / (SCALES[0] * sides * shape).max())  # more pixels would add nothing

    rungs = []
    for place in np.arange(0, len(SCALES) - 1 + 0.5 / FINER, 1 / FINER):
        scale, share = (np.interp(place, range(len(values)), values) for values in (SCALES, SHARES))
        size = _rounded(scale * sides * shape).clip(MIN_SIDE)
        crop = np.minimum(size, _rounded(1.5 * large * size / shape).clip(MIN_CROP, MAX_CROP))
        rungs.append(Rung(_pair(size), bool(stretched), float(share), _pair(crop)))
    return rungs


def _sizes_by_class(footage: Footage) -> list[np.ndarray]:
    """Widths and heights, as shares of the frame's longer side."""
    sizes, kinds = [], []
    for sample in (*footage.learn, *footage.held_out):
        assert sample.labels is not None
        sizes.append((sample.labels[:, [X2, Y2]] - sample.labels[:, [X1, Y1]]).clip(1) / max(sample.image.shape[:2]))
        kinds.append(sample.labels[:, BOX_CLASS])
    every, kind = np.concatenate(sizes), np.concatenate(kinds)
    return [every[kind == each] for each in np.unique(kind)]


def _rounded(sides: np.ndarray) -> np.ndarray:
    return (sides / MULTIPLE).round().astype(int) * MULTIPLE


def _pair(sides: np.ndarray) -> tuple[int, int]:
    return int(sides[0]), int(sides[1])
