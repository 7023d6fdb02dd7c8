"""Which fused boxes are learnt, and which mark doubtful places."""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import BOX_CLASS, BOX_SCORE, Boxes
from ...core.samples import Sample
from ...tracking.overlap import Floats, touching
from .background import STIRRED_LEVEL, Changes, mean_inside, usual_picture
from .fusion import LIKELY, SURE, alike
from .in_time import centres
from .members import extent

# Scores fall as people hide each other. So the threshold falls with the number of likely neighbours.
NEIGHBOURS, THRESHOLDS = (2, 10), (0.25, 0.115)
REACH, LIKE_SIZE = 3.5, 1.65  # a neighbour is within so many of a box's sizes, and differs from its size by less
USUAL_SCORE, LOWEST_SHARE = 0.45, 0.7  # where a class's likely boxes score less, its thresholds fall, down to a share
HUGE = 4  # times its class's usual size. Something so near is easy to see, so a faint box of it is mostly a mistake
DOUBTFUL_SHARE, DOUBTFUL = 0.55, 0.085  # of the threshold; and the least score
TWIN_OVERLAPS, TWIN_SHARES = (0.45, 0.65), (1, 0.5)  # what a box keeps of its score, by its IoU with a better one
STILL_NOW, STILL_EVER = 0.15, 0.25  # the share of a box's pixels that differ from the usual picture


def decide(found: Sequence[Boxes]) -> tuple[list[Boxes], list[Boxes]]:
    """Each image's labels and ignored boxes."""
    pooled = np.concatenate(found)
    shares = np.ones(int(pooled[:, BOX_CLASS].max(initial=0)) + 1)
    sizes = np.full(len(shares), np.inf)
    likely = pooled[pooled[:, BOX_SCORE] >= LIKELY]
    for kind in np.unique(likely[:, BOX_CLASS]).astype(int):
        own = likely[likely[:, BOX_CLASS] == kind]
        shares[kind] = np.clip(np.median(own[:, BOX_SCORE]) / USUAL_SCORE, LOWEST_SHARE, 1)
        sizes[kind] = np.median(extent(own))
    labels, ignored = [], []
    for boxes in map(_with_twins_lowered, found):
        kinds = boxes[:, BOX_CLASS].astype(int)
        needed = np.interp(_neighbours(boxes), NEIGHBOURS, THRESHOLDS) * shares[kinds]
        needed[extent(boxes) > HUGE * sizes[kinds]] = SURE
        learnt = boxes[:, BOX_SCORE] >= needed
        labels.append(boxes[learnt])
        ignored.append(boxes[~learnt & (boxes[:, BOX_SCORE] >= np.maximum(DOUBTFUL_SHARE * needed, DOUBTFUL))])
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
        doubtful.append(boxes[still & (boxes[:, BOX_SCORE] >= SURE)])
    # Where most people keep still, as in a lecture, stillness says nothing against them.
    if sum(map(len, doubtful)) > sum(np.count_nonzero(boxes[:, BOX_SCORE] >= SURE) for boxes in moving):
        return [np.concatenate(both) for both in zip(moving, doubtful, strict=True)], [each[:0] for each in doubtful]
    return moving, doubtful


def _with_twins_lowered(boxes: Boxes) -> Boxes:
    """Best first. A box that much overlaps a better one is more often the same person than another."""
    boxes = boxes[np.argsort(-boxes[:, BOX_SCORE], kind="stable")]
    pairs, ious = alike(boxes, boxes, TWIN_OVERLAPS[0])
    worse, better = pairs.T
    most = np.zeros(len(boxes))
    np.maximum.at(most, worse, ious * (better < worse))
    boxes[:, BOX_SCORE] *= np.interp(most, TWIN_OVERLAPS, TWIN_SHARES)
    return boxes[np.argsort(-boxes[:, BOX_SCORE], kind="stable")]


def _neighbours(boxes: Boxes) -> Floats:
    likely = boxes[boxes[:, BOX_SCORE] >= LIKELY]
    middles, reach = centres(boxes), REACH * extent(boxes)[:, None]
    around, points = np.hstack([middles - reach, middles + reach]), np.hstack([centres(likely), centres(likely) + 1])
    ours, theirs = touching(around, points).T
    similar = np.abs(np.log(extent(boxes)[ours] / extent(likely)[theirs])) < np.log(LIKE_SIZE)
    similar &= boxes[ours, BOX_CLASS] == likely[theirs, BOX_CLASS]
    return np.asarray(np.bincount(ours, similar, len(boxes)), float)
