"""People whom the teachers hardly see, as from straight above, found by how they move over the background."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ...core.arrays import BOX_CLASS, BOX_COLUMNS, BOX_SCORE, X1, X2, Y1, Y2, Boxes, Image
from ...core.samples import Sample, spread
from ...core.threads import in_order
from ...tracking.overlap import Floats, Indices
from .background import MOSTLY_CHANGED, Changes, mean_inside
from .fusion import alike
from .in_time import centres, follow
from .members import Looking, Member, extent

SMALLEST, LEAST_FILL, LONGEST_SHAPE = (
    8,
    0.3,
    4.5,
)  # a blob's size in the mask's pixels, its share of its box, its aspect
FEWEST_FRAMES, SHORTEST_WAY, FASTEST = 4, 0.7, 6.0  # the way in the mover's own sizes, and its speed in those a second
SOLID = 0.35  # of a blob's pixels differ strongly
EXPLAINED = 0.4  # of a blob's box, inside labels
SAME_THING = 0.4  # the IoU of a blob and a teacher's box
USUAL_SIZE = 0.6, 1.45  # of the size of the labelled people nearby
NEIGHBOURS, MOST_KNOWN = 15, 3000
OPERATIONS = 6e11  # for the close looks
CLOSE_LOOKS, CONTEXT = 4, 1.0  # at each mover; and from its centre to the edge of its crop, in its longer sides
RECOGNISED = 0.35  # the teachers' mean score for its best turn, or the share of its frames in which it has a label
FEWEST_MOVERS, MOSTLY_PEOPLE = 5, 0.8  # where this share of the movers is recognised, so are the rest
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


def with_movers(
    movers: Sequence[Mover],
    labels: list[Boxes],
    ignored: list[Boxes],
    samples: Sequence[Sample],
    members: Sequence[Member],
) -> tuple[list[Boxes], list[Boxes]]:
    """Where no label covers a mover, it becomes one if it is recognised as a person, and otherwise a doubtful place.

    Motion alone does not decide, because a car or a dog moves in the same way.
    """
    if not movers:
        return labels, ignored
    kind, size = movers[0].boxes[0, BOX_CLASS], samples[0].size
    people = [boxes[boxes[:, BOX_CLASS] == kind] for boxes in labels]
    known = np.concatenate(people)
    known = known[:: 1 + len(known) // MOST_KNOWN]
    places, sizes = centres(known), extent(known)

    def is_missed(at: int, box: Boxes) -> bool:
        sides = np.minimum(people[at][:, X2:BOX_SCORE], box[X2:BOX_SCORE]) - np.maximum(people[at][:, :X2], box[:X2])
        if sides.clip(0).prod(1).sum() >= EXPLAINED * extent(box[None])[0] ** 2:
            return False
        near = sizes[np.argsort(np.linalg.norm(places - centres(box[None]), axis=1))[:NEIGHBOURS]]
        return len(near) < NEIGHBOURS or bool(USUAL_SIZE[0] < extent(box[None])[0] / np.median(near) < USUAL_SIZE[1])

    missed = [np.array([is_missed(*each) for each in zip(*mover, strict=True)]) for mover in movers]
    shares = [np.mean([_match(box, people[at]) is not None for at, box in zip(*each, strict=True)]) for each in movers]
    sure = np.array(shares) >= RECOGNISED
    unsure = [number for number, frames in enumerate(missed) if frames.any() and not sure[number]]
    sure[unsure] = _close_looks([movers[number] for number in unsure], samples, members) >= RECOGNISED
    if sure[unsure].sum() >= max(FEWEST_MOVERS, MOSTLY_PEOPLE * len(unsure)):
        sure[unsure] = True

    labels, ignored = list(labels), list(ignored)
    for mover, frames, person in zip(movers, missed, sure, strict=True):
        for at, box in zip(mover.images[frames], mover.boxes[frames], strict=True):
            weak = _match(box, ignored[at])
            if person and weak is not None:  # a teacher's box leaves out the shadow
                labels[at] = np.vstack([labels[at], [*ignored[at][weak, :BOX_SCORE], SCORE, kind]])
                ignored[at] = np.delete(ignored[at], weak, axis=0)
            elif person and (box[:X2] > 0).all() and (box[X2:BOX_SCORE] < np.subtract(size, 1)).all():
                labels[at] = np.vstack([labels[at], box])
            elif weak is None:
                ignored[at] = np.vstack([ignored[at], box])
    return labels, ignored


def _match(box: Boxes, others: Boxes) -> int | None:
    pairs, ious = alike(box[None], others, SAME_THING)
    return int(pairs[ious.argmax(), 1]) if ious.any() else None


def _close_looks(movers: Sequence[Mover], samples: Sequence[Sample], members: Sequence[Member]) -> Floats:
    """The teachers' score for each, the longest first while the work lasts. Turned four ways, it is upright in one."""
    affordable = int(OPERATIONS / CLOSE_LOOKS / sum(member.operations for member in members))
    longest = sorted(range(len(movers)), key=lambda number: -len(movers[number].images))[:affordable]
    asked = [(number, at) for number in longest for at in spread(range(len(movers[number].images)), CLOSE_LOOKS)]
    scores = np.zeros((len(asked), 4))
    for member in members if asked else ():
        looking = Looking(member)

        def look(moment: tuple[int, int], looking: Looking = looking) -> list[float]:
            (images, boxes), at = movers[moment[0]], moment[1]
            image, places = _turned_four_ways(samples[images[at]].image, boxes[at])
            found = looking(Sample(image), False)
            pairs = alike(places, found, SAME_THING)[0]
            return [found[pairs[pairs[:, 0] == turn, 1], BOX_SCORE].max(initial=0) for turn in range(4)]

        scores += np.array([each for _, each in in_order(look, asked)]) / len(members)
    owners = np.array([number for number, _ in asked], int)
    return np.bincount(owners, scores.max(1), len(movers)) / np.maximum(np.bincount(owners, None, len(movers)), 1)


def _blobs(changes: Changes, at: int, kind: int) -> Boxes:
    if changes.masks[at].mean() > MOSTLY_CHANGED:
        return np.empty((0, BOX_COLUMNS))
    square = np.ones((3, 3), np.uint8)
    mask = cv2.morphologyEx(cv2.morphologyEx(changes.masks[at], cv2.MORPH_OPEN, square), cv2.MORPH_CLOSE, square)
    left, top, width, height, area = cv2.connectedComponentsWithStats(mask)[2][1:].T.astype(float)
    compact = (area >= LEAST_FILL * width * height) & (np.maximum(width / height, height / width) <= LONGEST_SHAPE)
    corners = np.column_stack([left, top, left + width, top + height])[compact & (width * height >= SMALLEST**2)]
    corners = corners[mean_inside(changes.strong[at], corners) >= SOLID * mean_inside(changes.masks[at], corners)]
    return np.column_stack([corners / changes.scale, np.full(len(corners), SCORE), np.full(len(corners), kind)])


def _turned_four_ways(image: Image, box: Boxes) -> tuple[Image, Boxes]:
    """One picture of four crops, and where the box lies in each."""
    width, height = box[X2] - box[X1], box[Y2] - box[Y1]
    side = int(2 * CONTEXT * max(width, height))
    crop = cv2.getRectSubPix(image, (side, side), centres(box[None])[0].tolist())
    turned = [np.rot90(crop, turn) for turn in range(4)]
    middles = side * np.array([[0.5, 0.5], [1.5, 0.5], [0.5, 1.5], [1.5, 1.5]])
    halves = np.array([[width, height], [height, width]] * 2) / 2
    places = np.hstack([middles - halves, middles + halves, np.tile(box[BOX_SCORE:], (4, 1))])
    return np.vstack([np.hstack(turned[:2]), np.hstack(turned[2:])]), places
