"""What a page is made of. Text is plain here; the templates escape it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias, TypeGuard

from ..core.records import Json
from .charts import Axis, Chart

MEASURED, SIMULATED, SYNTHESIZED, ESTIMATED = "measured", "simulated", "synthesized", "estimated"
MAX_ROWS = 1000  # on the page; the CSV file has all

Row: TypeAlias = dict[str, object]
"""A table's cells, by their columns' names."""


@dataclass(frozen=True)
class Column:
    name: str
    form: str | None = None
    """A number's format; None for text."""
    on_page: bool = True

    @property
    def before(self) -> str:
        """Where a row has this key too, the page shows both values in one cell."""
        return f"{self.name} before"

    def text(self, value: object) -> str:
        return "" if value is None else format(value, self.form) if self.form and is_number(value) else str(value)


@dataclass(frozen=True)
class Sheet:
    """A table. A row's `basis` is MEASURED unless it has one, and `marked` makes it stand out."""

    columns: Sequence[Column]
    rows: Sequence[Mapping[str, object]]
    limit: int = MAX_ROWS

    @property
    def shown(self) -> list[Column]:
        filled = {name for row in self.rows for name, value in row.items() if value not in (None, "")}
        return [column for column in self.columns if column.on_page and column.name in filled]

    @property
    def header(self) -> list[str]:
        """Of the CSV file."""
        used = {name for row in self.rows for name, value in row.items() if value is not None}
        names = (name for column in self.columns for name in (column.before, column.name) if name in used)
        return list(dict.fromkeys(["basis", *names]))


@dataclass(frozen=True)
class Bars:
    """One quantity, stage by stage."""

    column: Column
    values: Sequence[tuple[str, float]]


@dataclass(frozen=True)
class Card:
    """A few figures of one thing. Unlike a table's columns, they wrap on a narrow screen."""

    title: str
    figures: Sequence[tuple[str, str]]
    note: str


@dataclass(frozen=True)
class Period:
    label: str
    tip: str
    heights: Sequence[float]
    mark: str
    """`unseen` or `partly`, unless all of it was observed."""


@dataclass(frozen=True)
class PeriodChart:
    """A pair of columns for each hour or day."""

    title: str
    y: Axis
    key: Sequence[str]
    periods: Sequence[Period]


@dataclass(frozen=True)
class Outline:
    """A box on a picture, in its pixels."""

    left: int
    top: int
    width: int
    height: int
    style: str
    label: str = ""


@dataclass(frozen=True)
class Picture:
    jpeg: str
    """In base 64."""
    width: int
    height: int
    outlines: Sequence[Outline]


@dataclass(frozen=True)
class Moment:
    caption: str
    pictures: Sequence[Picture]

    @classmethod
    def from_dict(cls, fields: dict[str, Json]) -> "Moment":
        """The inverse of `asdict`."""
        drawn = [each | {"outlines": [Outline(**box) for box in each["outlines"]]} for each in fields["pictures"]]
        return cls(fields["caption"], [Picture(**each) for each in drawn])


@dataclass(frozen=True)
class Listing:
    title: str
    text: str


@dataclass
class Section:
    name: str
    """Its anchor, and the end of its CSV file's name."""
    title: str
    text: str
    bases: Sequence[str] = (MEASURED,)
    bars: list[Bars] = field(default_factory=list)
    cards: list[Card] = field(default_factory=list)
    periods: list[PeriodChart] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    moments: list[Moment] = field(default_factory=list)
    listings: list[Listing] = field(default_factory=list)
    sheet: Sheet | None = None
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        drawn = self.cards or self.periods or self.charts or self.moments
        return bool(drawn or self.listings or self.notes or (self.sheet and self.sheet.rows))


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def numbers_in(values: object) -> dict[str, float]:
    return {name: value for name, value in values.items() if is_number(value)} if isinstance(values, dict) else {}


def with_figures(
    first: Sequence[Column], last: Sequence[Column], rows: Sequence[Mapping[str, object]], form: str = ".2f"
) -> list[Column]:
    """Between these columns, one for each other key of the rows."""
    taken = {column.name for column in (*first, *last)}
    names = dict.fromkeys(name for row in rows for name in row if name not in taken)
    return [*first, *(Column(name, form) for name in names), *last]
