"""Which fused boxes are learnt, and which mark doubtful places."""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import BOX_CLASS, BOX_SCORE, Boxes
from ...core.samples import Sample
from .background import STIRRED_LEVEL, Changes, mean_inside, usual_picture
from .voting import LIKELY

# Scores fall as people hide each other, so the threshold is a share of the scene's usual score, within limits.
LEARNT_SHARE, LOWEST, HIGHEST = 0.42, 0.15, 0.3
DOUBTFUL_SHARE = 0.6  # of the threshold
STILL_NOW, STILL_EVER = 0.15, 0.25  # the share of a box's pixels that differ from the usual picture
LIFELIKE = 0.35  # a thing that never moves is part of the background, unless it scores this much


def decide(found: Sequence[Boxes]) -> tuple[list[Boxes], list[Boxes]]:
    """Each image's labels and ignored boxes."""
    pooled = np.concatenate(found)
    thresholds = np.full(int(pooled[:, BOX_CLASS].max(initial=0)) + 1, HIGHEST)
    likely = pooled[pooled[:, BOX_SCORE] >= LIKELY]
    for kind in np.unique(likely[:, BOX_CLASS]).astype(int):
        usual = np.median(likely[likely[:, BOX_CLASS] == kind, BOX_SCORE])
        thresholds[kind] = np.clip(LEARNT_SHARE * usual, LOWEST, HIGHEST)
    labels, ignored = [], []
    for boxes in found:
        share = boxes[:, BOX_SCORE] / thresholds[boxes[:, BOX_CLASS].astype(int)]
        labels.append(boxes[share >= 1])
        ignored.append(boxes[(share >= DOUBTFUL_SHARE) & (share < 1)])
    return labels, ignored


def without_still(found: Sequence[Boxes], samples: Sequence[Sample]) -> tuple[list[Boxes], list[Boxes]]:
    """On a fixed camera: the boxes whose pixels change, and of the others those that may be a poster or a sitter."""
    changes = Changes.against(usual_picture(samples), samples, STIRRED_LEVEL)
    ever = np.mean(changes.masks, axis=0)
    moving, doubtful = [], []
    for at, boxes in enumerate(found):
        still = changes.share(at, boxes) < STILL_NOW
        still &= mean_inside(ever, boxes[:, :BOX_SCORE] * changes.scale) < STILL_EVER
        moving.append(boxes[~still])
        doubtful.append(boxes[still & (boxes[:, BOX_SCORE] >= LIFELIKE)])
    # Where most people keep still, as in a lecture, stillness says nothing against them.
    if sum(map(len, doubtful)) > sum(np.count_nonzero(boxes[:, BOX_SCORE] >= LIFELIKE) for boxes in moving):
        return [np.concatenate(both) for both in zip(moving, doubtful, strict=True)], [each[:0] for each in doubtful]
    return moving, doubtful
