"""Notices when a compressed model, fitted to one scene, disagrees with its original on another."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..contracts.detector import Detector
from ..core.arrays import BOX_CLASS, BOX_SCORE, Boxes
from ..core.terminal import warn
from ..media.frames import Frame
from ..tracking.overlap import overlaps
from .detection import FrameDetector

SURE, SEEN = 0.5, 0.2
MIN_SCORE_SHARE = 0.5  # the other model must give a sure box this share of its score: trackers drop weak boxes
MIN_OVERLAP = 0.5
MIN_BOXES = 20
WINDOW_BOXES = 60
MAX_DISPUTED = 0.25
TIME_SHARE = 0.015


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

    @property
    def status(self) -> str:
        return "not judged" if self.boxes < MIN_BOXES else "drifted" if self.share > MAX_DISPUTED else "agrees"

    def __str__(self) -> str:
        return f"disagrees with its original on {self.disputed} of {self.boxes} confident boxes"


def sure_score(detector: Detector) -> float:
    """A cascade reports nothing under its last threshold, so only a score well above that is sure."""
    return max(SURE, detector.confident)


def compare(ours: Boxes, theirs: Boxes, sure: float = SURE) -> Comparison:
    ours, theirs = ours[ours[:, BOX_SCORE] >= SEEN], theirs[theirs[:, BOX_SCORE] >= SEEN]
    mine, its = overlaps(ours.astype(np.float64), theirs.astype(np.float64), MIN_OVERLAP)[0].T
    same = np.zeros((len(ours), len(theirs)), bool)
    weaker, stronger = np.sort([ours[mine, BOX_SCORE], theirs[its, BOX_SCORE]], axis=0)
    same[mine, its] = (ours[mine, BOX_CLASS] == theirs[its, BOX_CLASS]) & (weaker >= MIN_SCORE_SHARE * stronger)
    we_sure, they_sure = ours[:, BOX_SCORE] >= sure, theirs[:, BOX_SCORE] >= sure
    only_ours = we_sure & ~same[:, they_sure].any(1)  # so that a box both are sure of counts once
    disputed = (we_sure & ~same.any(1)).sum() + (they_sure & ~same.any(0)).sum()
    return Comparison(int(they_sure.sum() + only_ours.sum()), int(disputed))


class DriftCheck:
    """Compares sampled frames. It judges the latest boxes only, so a long good stretch cannot hide a bad one."""

    def __init__(self, original: Callable[[Frame], Boxes], sure: float = SURE) -> None:
        self.original, self.sure = original, sure
        self.worst: Comparison | None = None
        self.total = Comparison()
        self._window: deque[Comparison] = deque()

    @classmethod
    def against(cls, original: FrameDetector) -> "DriftCheck":
        return cls(original, sure_score(original.detector))

    def sample(self, frame: Frame, boxes: Boxes) -> Comparison:
        """Run the original model on this frame too."""
        found = compare(boxes, self.original(frame), self.sure)
        if found.boxes:
            self.total += found
            self._window.append(found)
            while self.recent.boxes - self._window[0].boxes >= WINDOW_BOXES:
                self._window.popleft()
            recent = self.recent
            if recent.boxes >= WINDOW_BOXES and recent.status == "drifted":
                self.worst = max(recent, self.worst or recent, key=lambda window: window.share)
        return found

    @property
    def recent(self) -> Comparison:
        return sum(self._window, Comparison())

    @property
    def verdict(self) -> Comparison:
        """The worst stretch that drifted, else all the samples together."""
        return self.worst or self.total


class DriftWatch:
    """Runs the original model now and then, within a share of the time, and says when the verdict changes.

    With `refusal`, a stretch that has drifted raises the error which that makes of it.
    """

    def __init__(self, check: DriftCheck, refusal: Callable[[Comparison], Exception] | None = None) -> None:
        self.check, self.refusal = check, refusal
        self.start: float | None = None
        self.spent = self.cost = 0.0
        self.drifted = False

    def see(self, frame: Frame, boxes: Boxes) -> None:
        if self.start is None:
            # The first sample loads kernels. Charged for that, the check would stay silent for minutes.
            self.check.sample(frame, boxes)
            self.start = time.perf_counter()
            return
        now = time.perf_counter()
        if self.spent + self.cost > TIME_SHARE * (now - self.start):
            return
        self.check.sample(frame, boxes)
        self.cost = time.perf_counter() - now
        self.spent += self.cost
        if self.refusal and self.check.worst:
            raise self.refusal(self.check.worst)
        recent = self.check.recent
        if (recent.status == "drifted") != self.drifted:
            self.drifted = not self.drifted
            warn(f"frame {frame.number}: drift {'began' if self.drifted else 'ended'}: the model {recent}")
