"""How far two models, or one model on two machines, disagree about a frame's boxes."""

from dataclasses import dataclass

import numpy as np

from ..contracts.detector import Detector
from ..core.arrays import BOX_CLASS, BOX_SCORE, Boxes
from ..tracking.overlap import overlaps

SURE, SEEN = 0.5, 0.2
MIN_SCORE_SHARE = 0.5  # the other model must give a sure box this share of its score: trackers drop weak boxes
MIN_OVERLAP = 0.5


@dataclass(frozen=True)
class Comparison:
    """Of the boxes that either model is sure of, how many the other does not see."""

    boxes: int = 0
    disputed: int = 0

    def __add__(self, other: "Comparison") -> "Comparison":
        return Comparison(self.boxes + other.boxes, self.disputed + other.disputed)

    @property
    def share(self) -> float:
        return self.disputed / max(self.boxes, 1)


def sure_score(detector: Detector) -> float:
    """A cascade reports nothing under its last threshold, so only a score well above that is sure."""
    return max(SURE, detector.confident)


def compare(ours: Boxes, theirs: Boxes, sure: float = SURE, taught: bool = False) -> Comparison:
    """A `taught` model is meant to see more than its original, so only the boxes that it misses count against it."""
    ours, theirs = ours[ours[:, BOX_SCORE] >= SEEN], theirs[theirs[:, BOX_SCORE] >= SEEN]
    mine, its = overlaps(ours.astype(np.float64), theirs.astype(np.float64), MIN_OVERLAP)[0].T
    our_scores, their_scores = ours[mine, BOX_SCORE], theirs[its, BOX_SCORE]
    alike = (our_scores >= MIN_SCORE_SHARE * their_scores) & (taught | (their_scores >= MIN_SCORE_SHARE * our_scores))
    same = np.zeros((len(ours), len(theirs)), bool)
    same[mine, its] = (ours[mine, BOX_CLASS] == theirs[its, BOX_CLASS]) & alike
    we_sure, they_sure = (ours[:, BOX_SCORE] >= sure) & (not taught), theirs[:, BOX_SCORE] >= sure
    only_ours = we_sure & ~same[:, they_sure].any(1)  # so that a box both are sure of counts once
    disputed = (we_sure & ~same.any(1)).sum() + (they_sure & ~same.any(0)).sum()
    return Comparison(int(they_sure.sum() + only_ours.sum()), int(disputed))
