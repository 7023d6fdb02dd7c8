"""A zone's counts over a stretch of time, and their rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from ..counting.row_file import Row
from ..formats.cells import as_utc
from .periods import local

CROSSINGS = ("in", "out", "left", "right", "up", "down")
COUNTED = (*CROSSINGS, "entries", "exits")
SUMS = (*COUNTED, "dwell", "presence")
"""`dwell` is the seconds of the visits that ended, and `presence` the seconds that people were there."""
MAXIMA = ("longest", "peak")
FIGURES = (*COUNTED, "occupancy_mean", "occupancy_max", "dwell_mean", "dwell_max")
COLUMNS = ("utc", "local", "seconds", "seconds_observed", "camera", "zone", "class", *FIGURES, "reliability")


class Name(NamedTuple):
    """A space has its name as the zone, and no camera or class."""

    camera: str
    zone: str
    class_name: str


@dataclass
class Count:
    seconds: float = 0.0
    """Those that were observed."""
    unreliable: float = 0.0
    """Those of them that rest on a compressed model that had failed."""
    values: dict[str, float] = field(default_factory=dict)
    """Those of SUMS and MAXIMA that apply to the zone."""

    def add(self, values: Mapping[str, float], seconds: float = 0.0, unreliable: float = 0.0) -> None:
        self.seconds, self.unreliable = self.seconds + seconds, self.unreliable + unreliable
        for name, value in values.items():
            held = self.values.get(name, 0)
            self.values[name] = max(held, value) if name in MAXIMA else held + value

    def figures(self) -> dict[str, float]:
        """As `mot count` names them. Time that was not observed has none, which is not the same as 0."""
        values = self.values
        figures: dict[str, float] = {name: int(values[name]) for name in COUNTED if name in values}
        if "presence" in values and self.seconds:
            mean = values["presence"] / self.seconds
            figures |= {"occupancy_mean": round(mean, 3), "occupancy_max": max(int(values.get("peak", 0)), int(mean))}
        if values.get("exits"):
            figures["dwell_mean"] = round(values.get("dwell", 0) / values["exits"], 2)
            figures["dwell_max"] = round(values.get("longest", 0), 2)
        return figures


Counts: TypeAlias = dict[Name, dict[int, Count]]
"""By zone and class, and by the index of a period."""


def total(counts: Mapping[int, Count]) -> Count:
    whole = Count()
    for count in counts.values():
        whole.add(count.values, count.seconds, count.unreliable)
    return whole


def rows_of(counts: Counts, edges: Sequence[float], zone: tzinfo | None) -> Iterator[Row]:
    """One for each period and name."""
    names = sorted(counts)
    for index, (start, end) in enumerate(pairwise(edges)):
        when: dict[str, str | float] = {
            "utc": as_utc(start),
            "local": local(start, zone).isoformat(),
            "seconds": round(end - start),
        }
        for name in names:
            count = counts[name].get(index) or Count()
            where = {"camera": name.camera, "zone": name.zone, "class": name.class_name}
            row: dict[str, str | float] = {
                **when,
                "seconds_observed": round(count.seconds, 2),
                **where,
                **count.figures(),
            }
            yield row | ({"reliability": "unreliable" if count.unreliable else "reliable"} if count.seconds else {})
