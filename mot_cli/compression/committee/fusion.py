"""One set of boxes for an image, from the votes of the members that looked at it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import BOX_CLASS, BOX_COLUMNS, BOX_SCORE, MAX_BOXES_PER_FRAME, Boxes
from ...core.samples import Sample
from ...media.frames import Size
from ...runtime.suppress import suppress
from ...tracking.overlap import Floats, Indices, Pairs, overlaps
from .members import Member

SAME_OBJECT = 0.62  # IoU
LEAST_FUSED, LIKELY, SURE = 0.04, 0.2, 0.35  # fused scores
SLACK = (
    4.0  # pixels around each box while they are compared, since a small one's corners are as unsure as a large one's
)
LEAST_TRUST = 0.1


class Vote(NamedTuple):
    member: Member
    mirrored: bool
    boxes: Boxes
    trust: Floats | None = None
    """By class, from 0 to 1. See `trusted`."""

    def say(self, boxes: Boxes, size: Size) -> Floats:
        competence = self.member.competence(boxes, size)
        return competence if self.trust is None else competence * self.trust[boxes[:, BOX_CLASS].astype(int)]


def fuse(votes: Sequence[Vote], size: Size) -> Boxes:
    """Each object's mean box and mean score, best first. A member counts as far as it can see objects of that size."""
    weighted = [vote.boxes.copy() for vote in votes]
    for boxes, vote in zip(weighted, votes, strict=True):
        boxes[:, BOX_SCORE] *= vote.say(boxes, size)
    return merged(weighted, lambda boxes: np.sum([vote.say(boxes, size) for vote in votes], axis=0))


def fuse_all(votes: Sequence[Sequence[Vote]], samples: Sequence[Sample]) -> list[Boxes]:
    return [fuse(cast, sample.size) for cast, sample in zip(votes, samples, strict=True)]


def trusted(votes: Sequence[Sequence[Vote]], fused: Sequence[Boxes], classes: int) -> list[list[Vote]]:
    """Each image's votes, with a trust that follows how well their member sees the likely objects of this footage.

    So a teacher that is blind to a scene or a class does not outvote one that is not.
    """
    sums = {vote.member: np.zeros((2, classes)) for cast in votes for vote in cast}
    for cast, boxes in zip(votes, fused, strict=True):
        likely = boxes[boxes[:, BOX_SCORE] >= LIKELY]
        kinds = likely[:, BOX_CLASS].astype(int)
        for vote in cast:
            ours, theirs = alike(likely, vote.boxes, 0.5)[0].T
            scores = np.zeros(len(likely))
            np.maximum.at(scores, ours, vote.boxes[theirs, BOX_SCORE])
            sums[vote.member] += np.bincount(kinds, scores, classes), np.bincount(kinds, None, classes)
    levels = {member: (total + LIKELY) / (count + 1) for member, (total, count) in sums.items()}
    best = np.max(list(levels.values()), axis=0)
    trust = {member: np.maximum(level / best, LEAST_TRUST) for member, level in levels.items()}
    return [[vote._replace(trust=trust[vote.member]) for vote in cast] for cast in votes]


def merged(sets: Sequence[Boxes], say: Callable[[Boxes], Floats] | None = None) -> Boxes:
    """The same for any sets of boxes. The sum of an object's scores is divided by the `say` of all, or their number."""
    slack = SLACK * np.array([-1, -1, 1, 1, 0, 0])
    fused = pooled = np.concatenate([np.empty((0, BOX_COLUMNS)), *sets]) + slack
    if not len(pooled):
        return pooled
    voter, strength = np.repeat(np.arange(len(sets)), list(map(len, sets))), pooled[:, BOX_SCORE]
    for _ in range(2):  # the second round gathers votes around means, and not around single boxes
        fused = suppress(fused, SAME_OBJECT, MAX_BOXES_PER_FRAME).astype(float)
        rows, objects = _supporters(pooled, voter, fused)
        sums, corners = np.bincount(objects, strength[rows], len(fused)), np.zeros((len(fused), BOX_SCORE))
        np.add.at(corners, objects, pooled[rows, :BOX_SCORE] * strength[rows, None])
        fused, sums, corners = fused[sums > 0], sums[sums > 0], corners[sums > 0]
        fused[:, :BOX_SCORE] = corners / sums[:, None]
        fused[:, BOX_SCORE] = np.minimum(sums / (np.maximum(say(fused - slack), 1e-9) if say else len(sets)), 1)
    return suppress(fused[fused[:, BOX_SCORE] >= LEAST_FUSED], SAME_OBJECT, MAX_BOXES_PER_FRAME) - slack


def alike(ours: Boxes, theirs: Boxes, least: float) -> tuple[Pairs, Floats]:
    """The pairs of boxes of one class whose IoU is `least` or more, and those IoUs."""
    pairs, ious = overlaps(np.ascontiguousarray(ours, float), np.ascontiguousarray(theirs, float), least)
    same = ours[pairs[:, 0], BOX_CLASS] == theirs[pairs[:, 1], BOX_CLASS]
    return pairs[same], ious[same]


def _supporters(pooled: Boxes, voter: Indices, objects: Boxes) -> tuple[Indices, Indices]:
    """Rows of `pooled` and their objects. A box goes to the one that it fits best, and a voter counts once for each."""
    pairs, ious = alike(pooled, objects, SAME_OBJECT)
    pairs = pairs[np.argsort(-ious, kind="stable")]
    pairs = pairs[np.unique(pairs[:, 0], return_index=True)[1]]
    pairs = pairs[np.argsort(-pooled[pairs[:, 0], BOX_SCORE], kind="stable")]
    pairs = pairs[np.unique(voter[pairs[:, 0]] * len(objects) + pairs[:, 1], return_index=True)[1]]
    return pairs[:, 0], pairs[:, 1]
