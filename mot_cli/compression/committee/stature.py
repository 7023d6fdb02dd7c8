"""Teachers box what they see of a half-hidden person, and trackers and counts need the whole. The scene supplies it."""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import BOX_CLASS, BOX_SCORE, X1, X2, Y1, Y2, Boxes
from ...media.frames import Size
from ...tracking.overlap import Floats, touching
from .fusion import LIKELY, SURE, Vote, fuse

FEWEST = 40  # boxes to judge a scene by
UPRIGHT, WALKER = 0.55, 0.41  # width over height: the most of people on their feet, and the usual one
LOOKS_DOWN = 0.05  # pixels of height for each pixel down the picture; at eye level a head's place says nothing
LEVEL = 1.0  # the weight of the assumption that the camera is level, in boxes
NARROWEST_SPREAD, WIDEST_SPREAD = 0.05, 0.2  # of the heights' logarithms about the fit
SHORT, SHORTEST = 1.5, 0.3  # a box that may be cut lacks this many spreads, but has this share of the usual height
CLEAR, HIDDEN = 0.25, 0.5  # the share of the legs that is behind nearer people


def are_upright(found: Sequence[Boxes], kind: int) -> bool:
    sure = _sure(np.concatenate(found), kind)
    return len(sure) >= FEWEST and bool(np.median(_widths(sure) / _heights(sure)) <= UPRIGHT)


def with_legs(found: list[Boxes], votes: Sequence[Sequence[Vote]], size: Size, kind: int) -> list[Boxes]:
    """The votes fused again, after each box that ends behind a nearer person has got the height of its place."""
    if (fit := _fit(found, size, kind)) is None:
        return found
    plane, spread = fit

    def completed(boxes: Boxes, others: Boxes) -> Boxes:
        usual = np.maximum(_heads(boxes) @ plane, 1)
        share = _heights(boxes) / usual
        short = np.flatnonzero((share > SHORTEST) & (share < np.exp(-SHORT * spread)) & (boxes[:, BOX_CLASS] == kind))
        legs = np.column_stack([boxes[:, X1], boxes[:, Y2], boxes[:, X2], boxes[:, Y1] + usual])[short]
        cut = _behind(legs, (boxes[:, Y2] + 0.1 * usual)[short], others) >= HIDDEN
        boxes = boxes.copy()
        boxes[short[cut], Y2] = legs[cut, Y2]
        return boxes

    people = [boxes[(boxes[:, BOX_SCORE] >= LIKELY) & (boxes[:, BOX_CLASS] == kind)] for boxes in found]
    return [
        fuse([vote._replace(boxes=completed(vote.boxes, others)) for vote in cast], size)
        for cast, others in zip(votes, people, strict=True)
    ]


def with_shoulders(boxes: Boxes, size: Size, kind: int) -> Boxes:
    """Narrow boxes go halfway to a walker's usual shape, unless it is the frame's edge that cuts them."""
    lack = np.sqrt(np.maximum(WALKER * _heights(boxes) * _widths(boxes), _widths(boxes) ** 2)) - _widths(boxes)
    lack *= (boxes[:, BOX_CLASS] == kind) & (boxes[:, X1] > 2) & (boxes[:, X2] < size[0] - 2)
    boxes = boxes.copy()
    boxes[:, X1] -= lack / 2
    boxes[:, X2] += lack / 2
    return boxes


def _fit(found: Sequence[Boxes], size: Size, kind: int) -> tuple[Floats, float] | None:
    """On level ground, a person's height in the picture is linear in the place of their head."""
    whole = []
    for boxes in (_sure(each, kind) for each in found):
        feet, heights = boxes[:, Y2], _heights(boxes)
        legs = np.column_stack([boxes[:, X1], feet - 0.2 * heights, boxes[:, X2], feet + 0.1 * heights])
        inside = (boxes[:, Y1] > 2) & (feet < size[1] - 2)
        whole.append(boxes[inside & (_behind(legs, feet + 0.05 * heights, boxes) < CLEAR)])
    if len(boxes := np.concatenate(whole)) < FEWEST:
        return None
    heads, heights, weights = _heads(boxes), _heights(boxes), np.ones(len(boxes))
    # Cameras are mostly level. Without this row, people on one slanting path would leave the fit undecided.
    level = np.array([[LEVEL * size[0] / heights.mean(), 0, 0]])
    for _ in range(10):  # least squares of the relative error, in which outliers count less and less
        rows = np.vstack([heads * (weights / heights)[:, None], level])
        plane = np.linalg.lstsq(rows, np.append(weights, 0), rcond=None)[0]
        errors = np.log(np.maximum(heads @ plane, 1) / heights)
        spread = max(1.48 * float(np.median(np.abs(errors))), NARROWEST_SPREAD)
        weights = 1 / np.hypot(1, errors / spread)
    return (plane, spread) if plane[1] >= LOOKS_DOWN and spread <= WIDEST_SPREAD else None


def _behind(regions: Boxes, feet: Floats, others: Boxes) -> Floats:
    """The share of each region that lies in the boxes of people who stand lower in the picture than `feet`."""
    ours, theirs = touching(np.ascontiguousarray(regions, float), np.ascontiguousarray(others, float)).T
    a, b = regions[ours], others[theirs]
    shared = (np.minimum(a[:, X2:BOX_SCORE], b[:, X2:BOX_SCORE]) - np.maximum(a[:, :X2], b[:, :X2])).prod(1)
    shares = shared * (b[:, Y2] > feet[ours]) / (_widths(a) * _heights(a))
    return np.asarray(np.bincount(ours, shares, len(regions)), float)


def _sure(boxes: Boxes, kind: int) -> Boxes:
    return boxes[(boxes[:, BOX_SCORE] >= SURE) & (boxes[:, BOX_CLASS] == kind)]


def _heads(boxes: Boxes) -> Floats:
    return np.column_stack([(boxes[:, X1] + boxes[:, X2]) / 2, boxes[:, Y1], np.ones(len(boxes))])


def _widths(boxes: Boxes) -> Floats:
    return np.asarray(boxes[:, X2] - boxes[:, X1], float)


def _heights(boxes: Boxes) -> Floats:
    return np.asarray(boxes[:, Y2] - boxes[:, Y1], float)
