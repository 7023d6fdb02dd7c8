"""People whom the teachers hardly see, as from straight above, found by how they move over the background."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ...core.arrays import BOX_CLASS, BOX_COLUMNS, BOX_SCORE, X1, X2, Y1, Y2, Boxes, Image
from ...core.samples import Sample, spread
from ...core.threads import in_order
from ...tracking.overlap import Indices, overlaps
from .background import MOSTLY_CHANGED, Changes, covered, mean_inside
from .in_time import centres, follow
from .members import Looking, Member, extent

SMALLEST, LEAST_FILL, LONGEST_SHAPE = (
    8,
    0.3,
    4.5,
)  # a blob's size in the mask's pixels, its share of its box, its aspect
FEWEST_FRAMES, SHORTEST_WAY, FASTEST = 4, 0.7, 6.0  # the way in the mover's own sizes, and its speed in those a second
EXPLAINED = 0.4  # of a blob, inside labels
USUAL_SIZE = 0.6, 1.45  # of the size of the labelled people nearby
NEIGHBOURS = 15
CLOSE_LOOKS, CONTEXT = 3, 1.1  # at each mover; and from its centre to the edge of its crop, in its longer sides
RECOGNISED = 0.35  # the teachers' mean score for its best turn
MOSTLY_PEOPLE = 0.6  # where this share of the movers is recognised, so are the rest
SCORE = 0.3  # of a label that comes from motion


class Mover(NamedTuple):
    images: Indices
    boxes: Boxes


def find_movers(changes: Changes, runs: Sequence[Indices], period: float, kind: int) -> list[Mover]:
    """The blobs that last, get somewhere, and are no faster than a runner."""
    movers = []
    for run in runs:
        for when, boxes in follow([_blobs(changes, at, kind) for at in run], period):
            if len(when) >= FEWEST_FRAMES:
                way = np.linalg.norm(np.ptp(centres(boxes), axis=0)) / np.median(extent(boxes))
                if SHORTEST_WAY <= way <= FASTEST * (when[-1] - when[0]) * period:
                    movers.append(Mover(run[when], boxes))
    return movers


def unexplained(movers: Sequence[Mover], labels: Sequence[Boxes], changes: Changes) -> list[Mover]:
    """The movers, in just those frames where no label covers them and they have the size of the people around."""
    known = np.concatenate(labels)
    places, sizes = centres(known), extent(known)
    left = []
    for mover in movers:
        kept = np.zeros(len(mover.images), bool)
        for index, (at, box) in enumerate(zip(mover.images, mover.boxes[:, None], strict=True)):
            mask, corners = changes.masks[at], box[:, :BOX_SCORE] * changes.scale
            inside = mean_inside(mask * covered(labels[at] * changes.scale, *mask.shape), corners)
            if inside[0] < EXPLAINED * mean_inside(mask, corners)[0]:
                near = sizes[np.argsort(np.linalg.norm(places - centres(box), axis=1))[:NEIGHBOURS]]
                kept[index] = len(near) < NEIGHBOURS or USUAL_SIZE[0] < extent(box)[0] / np.median(near) < USUAL_SIZE[1]
        if kept.any():
            left.append(Mover(mover.images[kept], mover.boxes[kept]))
    return left


def recognised(
    movers: Sequence[Mover], samples: Sequence[Sample], members: Sequence[Member], operations: float
) -> list[bool]:
    """Whether each is a person. The teachers get a close look at it, turned four ways, since they know people upright.

    Motion alone does not decide, because a car or a dog moves in the same way.
    """
    affordable = int(operations / CLOSE_LOOKS / sum(member.operations for member in members))
    longest = sorted(range(len(movers)), key=lambda number: -len(movers[number].images))[:affordable]
    asked = [(number, at) for number in longest for at in spread(range(len(movers[number].images)), CLOSE_LOOKS)]
    scores = np.zeros((len(asked), 4))
    for member in members if asked else ():
        looking = Looking(member)

        def look(moment: tuple[int, int], looking: Looking = looking) -> list[float]:
            (images, boxes), at = movers[moment[0]], moment[1]
            image, places = _turned_four_ways(samples[images[at]].image, boxes[at])
            found = looking(Sample(image), False)
            found = found[found[:, BOX_CLASS] == boxes[at, BOX_CLASS]]
            pairs = overlaps(places, found, 0.4)[0]
            return [found[pairs[pairs[:, 0] == turn, 1], BOX_SCORE].max(initial=0) for turn in range(4)]

        scores += np.array([each for _, each in in_order(look, asked)]) / len(members)
    owners = np.array([number for number, _ in asked], int)
    means = np.bincount(owners, scores.max(1), len(movers)) / np.maximum(np.bincount(owners, None, len(movers)), 1)
    sure = means >= RECOGNISED
    return [True] * len(movers) if len(longest) >= 5 and sure[longest].mean() >= MOSTLY_PEOPLE else sure.tolist()


def _blobs(changes: Changes, at: int, kind: int) -> Boxes:
    if changes.masks[at].mean() > MOSTLY_CHANGED:
        return np.empty((0, BOX_COLUMNS))
    square = np.ones((3, 3), np.uint8)
    mask = cv2.morphologyEx(cv2.morphologyEx(changes.masks[at], cv2.MORPH_OPEN, square), cv2.MORPH_CLOSE, square)
    left, top, width, height, area = cv2.connectedComponentsWithStats(mask)[2][1:].T.astype(float)
    compact = (area >= LEAST_FILL * width * height) & (np.maximum(width / height, height / width) <= LONGEST_SHAPE)
    corners = np.column_stack([left, top, left + width, top + height])[compact & (width * height >= SMALLEST**2)]
    return np.column_stack([corners / changes.scale, np.full(len(corners), SCORE), np.full(len(corners), kind)])


def _turned_four_ways(image: Image, box: Boxes) -> tuple[Image, Boxes]:
    """One picture of four crops, and where the box lies in each."""
    width, height = box[X2] - box[X1], box[Y2] - box[Y1]
    side = int(2 * CONTEXT * max(width, height))
    crop = cv2.getRectSubPix(image, (side, side), centres(box[None])[0].tolist())
    turned = [np.rot90(crop, turn) for turn in range(4)]
    middles = side * np.array([[0.5, 0.5], [1.5, 0.5], [0.5, 1.5], [1.5, 1.5]])
    halves = np.array([[width, height], [height, width]] * 2) / 2
    return np.vstack([np.hstack(turned[:2]), np.hstack(turned[2:])]), np.hstack([middles - halves, middles + halves])
