"""The windows that each network learns from: positives, parts and negatives by their IoU, and hard negatives."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch import Tensor
from torch.nn import functional as F

from .host.mosaic import STRIDE, WINDOW
from .labelled_images import ANGLE, HEIGHT, IMAGE, WIDTH, LabelledImages, Windows, X, Y, lattice, to_image
from .variation import Chance, plain_crops, posed, shaken

NEGATIVE, PART, POSITIVE = 0.3, 0.4, 0.65  # IoU: under the first; from the second to the third; from the third
TILE = 48  # the side of a piece of a pyramid level that P-Net scans
SMALLEST, SIZE_DECAY = 20, 1.15  # background windows: their least side, and the power by which larger ones get rarer
MIN_FACE, FULL_FACE = 10, 24
PROPOSED, PASSED = 4, 0.2  # hard negatives: P-Net's best windows of a tile; the share that each later network passes
NEAR, FAR = 0.28, 0.7  # the widest spreads of the windows around a face
PAIRS_AT_ONCE = 2**17  # windows that are compared with their image's boxes together

OVERLAP, OFFSETS = ANGLE + 1, ANGLE + 2
"""The columns that follow a window once it is labelled."""
Scorer: TypeAlias = Callable[[Tensor], tuple[Tensor, Tensor]]
"""A network, as a function from crops to log odds and offsets."""
Stage: TypeAlias = tuple[Scorer, int]
"""With the side of its input."""


def at_once(side: int, device: torch.device) -> int:
    """How many crops to cut together."""
    return (2**24 if device.type == "cuda" else 2**19) // side**2


def around_faces(labelled: LabelledImages, side: int, count: int, spread: float, chance: Chance) -> Windows:
    """A face with fewer pixels than the network's input has less to teach, and is taken less often."""
    faces = labelled.faces.windows
    sizes = faces[:, WIDTH : HEIGHT + 1].amax(1)
    weights = (sizes / max(side, FULL_FACE)).clamp(max=1).square() * torch.where(sizes < MIN_FACE, 1e-6, 1)
    spreads = chance.uniform(count, 1, low=0.15 * spread, high=spread)
    return shaken(posed(chance.rows(faces, count, weights), chance), spreads, chance)


def faces_and_parts(labelled: LabelledImages, side: int, count: int, chance: Chance) -> tuple[Tensor, Tensor]:
    """Some of each, as rows of a window, its IoU and its offsets."""
    windows = around_faces(labelled, side, count, NEAR, chance)
    overlap, offsets = map(torch.cat, zip(*map(labelled.label, windows.split(PAIRS_AT_ONCE)), strict=True))
    rows = torch.cat([windows, overlap[:, None], offsets], 1)
    return rows[overlap >= POSITIVE], rows[(overlap >= PART) & (overlap < POSITIVE)]


def background(labelled: LabelledImages, windows: Windows) -> Windows:
    return torch.cat([some[labelled.is_background(some, NEGATIVE)] for some in windows.split(PAIRS_AT_ONCE)])


def anywhere(labelled: LabelledImages, count: int, chance: Chance) -> Windows:
    sizes = labelled.sizes[:, 0].float()
    image = chance.rows(torch.arange(len(sizes), device=chance.device), count, sizes.prod(1).sqrt())
    windows = torch.zeros(count, ANGLE + 1, device=chance.device)
    windows[:, IMAGE], windows[:, X : Y + 1] = image, chance.uniform(count, 2) * sizes[image]
    windows[:, HEIGHT] = (SMALLEST * chance.uniform(count) ** (-1 / SIZE_DECAY)).minimum(sizes[image].amin(1))
    # Clutter on its side or upside down is new clutter.
    windows[:, ANGLE] = (chance.uniform(count, high=8).floor() - 4).clamp(min=0) * math.pi / 2
    return posed(windows, chance)


def hard_negatives(labelled: LabelledImages, stages: Sequence[Stage], tiles: int, chance: Chance) -> list[Windows]:
    """Background windows: some at random, then those that each network in turn takes most for faces.

    Ranks stand in for the thresholds, so that the supply does not dry up as the networks improve.
    """
    seeds = anywhere(labelled, tiles, chance)
    found = [background(labelled, seeds)]
    for index, (scorer, side) in enumerate(stages):
        if not len(found[-1]):
            break
        if index == 0:
            pieces = [_proposals(labelled, scorer, some) for some in seeds.split(at_once(TILE, chance.device))]
        else:
            pieces = [_scored(labelled, scorer, side, some) for some in found[-1].split(at_once(side, chance.device))]
        windows, odds = map(torch.cat, zip(*pieces, strict=True))
        share = PASSED if index else 1 / 2
        best = windows[odds.argsort(descending=True, stable=True)]
        clear = background(labelled, best)
        found.append(clear[: math.ceil(share * len(clear))])
    return found


def _proposals(labelled: LabelledImages, scorer: Scorer, seeds: Windows) -> tuple[Windows, Tensor]:
    """P-Net's peaks on a tile around each seed, at the scale at which the seed is one window."""
    tiles = seeds.clone()
    tiles[:, WIDTH : HEIGHT + 1] *= TILE / WINDOW
    odds, offsets = scorer(plain_crops(labelled, tiles, TILE))
    cells = odds.shape[-1]
    peaks = odds.where(odds == F.max_pool2d(odds, 3, 1, 1), -math.inf)
    odds, where = peaks.flatten(1).topk(PROPOSED)
    windows = seeds[:, None].repeat(1, PROPOSED, 1)
    centres = lattice(cells, seeds.device).reshape(-1, 2)[where] * (cells * STRIDE / WINDOW)
    windows[..., X : Y + 1] = to_image(windows, centres)
    offsets = offsets.flatten(2).mT.take_along_dim(where[..., None], 1)
    return _corrected(windows.flatten(0, 1), offsets.flatten(0, 1)), odds.flatten()


def _scored(labelled: LabelledImages, scorer: Scorer, side: int, windows: Windows) -> tuple[Windows, Tensor]:
    odds, offsets = scorer(plain_crops(labelled, windows, side))
    return _corrected(windows, offsets), odds


def _corrected(windows: Windows, offsets: Tensor) -> Windows:
    """Moved by a network's offsets and squared, as the next network gets them."""
    low, high = offsets.clamp(-0.4, 0.4).split(2, 1)
    moved = windows.clone()
    moved[:, X : Y + 1] = to_image(windows, (low + high) / 2)
    moved[:, WIDTH : HEIGHT + 1] *= (1 + high - low).amax(1, keepdim=True)
    return moved
