"""One set of boxes for an image, from the votes of the members that looked at it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import BOX_CLASS, BOX_COLUMNS, BOX_SCORE, MAX_BOXES_PER_FRAME, Boxes
from ...media.frames import Size
from ...runtime.suppress import suppress
from ...tracking.overlap import Floats, Indices, overlaps
from .members import Member

SAME_OBJECT = 0.55  # IoU
LEAST_FUSED = 0.04


class Vote(NamedTuple):
    member: Member
    boxes: Boxes


def fuse(votes: Sequence[Vote], size: Size) -> Boxes:
    """Each object's mean box and mean score, best first."""
    pooled = np.concatenate([np.empty((0, BOX_COLUMNS)), *(vote.boxes for vote in votes)])
    if not len(pooled):
        return pooled
    voter = np.repeat(np.arange(len(votes)), [len(vote.boxes) for vote in votes])
    strength = pooled[:, BOX_SCORE] * np.concatenate([vote.member.competence(vote.boxes, size) for vote in votes])
    fused = pooled.copy()
    fused[:, BOX_SCORE] = strength
    for _ in range(2):  # the second round gathers votes around means, and not around single boxes
        fused = suppress(fused, SAME_OBJECT, MAX_BOXES_PER_FRAME).astype(float)
        rows, objects = _supporters(pooled, voter, strength, fused)
        sums, corners = np.bincount(objects, strength[rows], len(fused)), np.zeros((len(fused), BOX_SCORE))
        np.add.at(corners, objects, pooled[rows, :BOX_SCORE] * strength[rows, None])
        fused, sums, corners = fused[sums > 0], sums[sums > 0], corners[sums > 0]
        fused[:, :BOX_SCORE] = corners / sums[:, None]
        fused[:, BOX_SCORE] = np.minimum(sums / sum(vote.member.competence(fused, size) for vote in votes), 1)
    return suppress(fused[fused[:, BOX_SCORE] >= LEAST_FUSED], SAME_OBJECT, MAX_BOXES_PER_FRAME).astype(float)


def _supporters(pooled: Boxes, voter: Indices, strength: Floats, objects: Boxes) -> tuple[Indices, Indices]:
    """Rows of `pooled` and their objects. A box goes to the one that it fits best, and a voter counts once for each."""
    pairs, ious = overlaps(np.asarray(pooled, float), np.asarray(objects, float), SAME_OBJECT)
    alike = pooled[pairs[:, 0], BOX_CLASS] == objects[pairs[:, 1], BOX_CLASS]
    pairs = pairs[alike][np.argsort(-ious[alike], kind="stable")]
    pairs = pairs[np.unique(pairs[:, 0], return_index=True)[1]]
    pairs = pairs[np.argsort(-strength[pairs[:, 0]], kind="stable")]
    pairs = pairs[np.unique(voter[pairs[:, 0]] * len(objects) + pairs[:, 1], return_index=True)[1]]
    return pairs[:, 0], pairs[:, 1]
