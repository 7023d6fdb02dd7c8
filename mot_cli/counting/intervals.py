"""The counts of a stretch of time, and their named figures."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from ..core.table import Basis
from ..core.zones import Zones, directions
from .state import BACKWARD, DWELL, ENTRIES, EXITS, FORWARD, LONGEST, MAXIMA, PEAK, PRESENCE, Floats

if TYPE_CHECKING:
    from ..core.records import Counted

EVERY_SECONDS = 60.0

Figures: TypeAlias = dict[str, float]
Counts: TypeAlias = dict[str, dict[str, Figures]]
"""Figures by zone and class, as a record holds them."""


@dataclass(frozen=True)
class Interval:
    start: float
    """In UTC if that is known, and else on the source's clock."""
    offset: float
    """Its start on the source's clock."""
    seconds: Floats
    """The time that frames covered, by their `Basis`."""
    tally: Floats
    """By zone, class and figure."""

    @property
    def observed(self) -> float:
        return float(self.seconds.sum())

    @property
    def counted(self) -> "Counted":
        original, compressed = self.seconds[Basis.ORIGINAL], self.seconds[Basis.COMPRESSED :].any()
        return {
            "by": "both" if original and compressed else "compressed" if compressed else "original",
            "reliable": not self.seconds[Basis.UNRELIABLE],
            "seconds": round(self.observed, 2),
        }

    def __add__(self, later: "Interval") -> "Interval":
        tally = self.tally + later.tally
        tally[..., MAXIMA] = np.maximum(self.tally, later.tally)[..., MAXIMA]
        return Interval(self.start, self.offset, self.seconds + later.seconds, tally)

    def figures(self, zones: Zones, classes: Sequence[str]) -> Iterator[tuple[str, str, Figures]]:
        """Each zone and class with its named figures; with none, if nothing was observed."""
        observed = self.observed
        for (zone, corners), by_class in zip(zones.items(), self.tally.tolist(), strict=True):
            for name, row in zip(classes, by_class, strict=True):
                if not (observed or any(row)):
                    yield zone, name, {}
                elif len(corners) == 2:
                    counts = int(row[FORWARD]), int(row[BACKWARD])
                    yield zone, name, dict(sorted(zip(directions(corners), counts, strict=True)))
                else:
                    yield zone, name, _area_figures(row, observed)


def _area_figures(row: list[float], observed: float) -> Figures:
    figures: Figures = {"entries": int(row[ENTRIES]), "exits": int(row[EXITS])}
    if observed:
        mean = row[PRESENCE] / observed  # it has those who were hidden, whom a frame's PEAK lacks
        figures |= {"occupancy_mean": round(mean, 3), "occupancy_max": max(int(row[PEAK]), math.ceil(mean - 0.1))}
    if row[EXITS]:
        figures |= {"dwell_mean": round(row[DWELL] / row[EXITS], 2), "dwell_max": round(row[LONGEST], 2)}
    return figures
