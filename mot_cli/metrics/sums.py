"""The sums behind the tracking metrics. Those of several sequences add up to their combined result."""

from dataclasses import astuple, dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from ..core.records import Json

ALPHAS = np.arange(0.05, 0.99, 0.05)
"""The overlaps that HOTA is averaged over."""
THRESHOLDS = np.arange(1, 10) / 10
"""Those at which pairs of a body and a part are scored."""
MATCHES, ASSOCIATION, OVERLAP = range(3)


@dataclass(frozen=True)
class Counts:
    truth: int = 0
    found: int = 0
    hota: NDArray[np.float64] = field(default_factory=lambda: np.zeros((3, len(ALPHAS))))
    """At each alpha: the number of MATCHES, and the sums of their ASSOCIATION scores and of their OVERLAP."""
    matches: int = 0
    overlap: float = 0.0
    switches: int = 0
    fragments: int = 0
    mostly_tracked: int = 0
    partly_tracked: int = 0
    mostly_lost: int = 0
    identity_matches: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*(ours + theirs for ours, theirs in zip(astuple(self), astuple(other), strict=True)))

    def metrics(self) -> dict[str, float]:
        """Scores in percent, and counts."""
        matched = self.hota[MATCHES]
        detection = matched / np.maximum(1, self.truth + self.found - matched)
        association = self.hota[ASSOCIATION] / np.maximum(1, matched)
        location = np.where(matched > 0, self.hota[OVERLAP] / np.maximum(1, matched), 1)
        false, missed = self.found - self.matches, self.truth - self.matches
        shares = {
            "HOTA": np.sqrt(detection * association).mean(),
            "DetA": detection.mean(),
            "AssA": association.mean(),
            "LocA": location.mean(),
            "MOTA": (self.matches - false - self.switches) / max(1, self.truth),
            "MOTP": self.overlap / max(1, self.matches),
            "Recall": self.matches / max(1, self.truth),
            "Precision": self.matches / max(1, self.found),
            "IDF1": 2 * self.identity_matches / max(1, self.truth + self.found),
            "IDP": self.identity_matches / max(1, self.found),
            "IDR": self.identity_matches / max(1, self.truth),
        }
        counts = {"TP": self.matches, "FP": false, "FN": missed, "IDSW": self.switches, "Frag": self.fragments}
        counts |= {"MT": self.mostly_tracked, "PT": self.partly_tracked, "ML": self.mostly_lost}
        counts |= {"IDTP": self.identity_matches, "IDFP": self.found - self.identity_matches}
        counts |= {"IDFN": self.truth - self.identity_matches}
        return {name: 100 * float(share) for name, share in shares.items()} | counts

    def to_json(self) -> dict[str, object]:
        return vars(self) | {"hota": self.hota.tolist()}

    @classmethod
    def from_json(cls, values: dict[str, Json]) -> "Counts":
        return replace(cls(**values), hota=np.array(values["hota"]))


@dataclass(frozen=True)
class PairCounts:
    truth: int = 0
    found: int = 0
    matches: NDArray[np.int64] = field(default_factory=lambda: np.zeros(len(THRESHOLDS), np.int64))
    """At each threshold."""

    def __add__(self, other: "PairCounts") -> "PairCounts":
        return PairCounts(self.truth + other.truth, self.found + other.found, self.matches + other.matches)

    def metrics(self) -> dict[str, float | list[float]]:
        """Each curve, and the area under it: 0.8 at most, since the thresholds span no more."""
        curves = {
            "precision": self.matches / max(1, self.found),
            "recall": self.matches / max(1, self.truth),
            "F1": 2 * self.matches / max(1, self.truth + self.found),
        }
        steps = np.diff(THRESHOLDS)
        areas = {f"{name}_AUC": float(steps @ (each[1:] + each[:-1]) / 2) for name, each in curves.items()}  # Eq. 23
        return areas | {"IoU": THRESHOLDS.tolist()} | {name: each.tolist() for name, each in curves.items()}

    def to_json(self) -> dict[str, object]:
        return vars(self) | {"matches": self.matches.tolist()}

    @classmethod
    def from_json(cls, values: dict[str, Json]) -> "PairCounts":
        return cls(values["truth"], values["found"], np.array(values["matches"]))
