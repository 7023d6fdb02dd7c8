"""The counts in event stores and in CSV files of counts, over common periods."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta, timezone, tzinfo
from pathlib import Path

from ..core.errors import MotError
from ..counting.row_file import Form, Row, RowFile, number
from ..service import periods
from ..service.counts import COUNTED, FIGURES, Count, Counts, Name
from ..service.history import SQLITE_MAGIC, Heat, History
from ..service.settings import timezone_named
from ..workspace.context import Context

USUAL_DAYS = 28  # the latest days, from which a usual day is drawn
MAX_HOURLY_DAYS, MAX_MINUTES = 2, 90
UNDATED = -1
"""The period of rows that have no time, which count only in the totals."""
_FORM = Form("counts", ("utc", "seconds_observed", "camera", "zone", "class"), FIGURES, ())
_OPPOSITE = {"left": "right", "right": "left", "up": "down", "down": "up"}


@dataclass(frozen=True)
class Series:
    by: str
    """minute, hour or day."""
    edges: Sequence[float]
    counts: Counts


@dataclass(frozen=True)
class Footfall:
    whole: Series
    hourly: Series | None
    """The latest days, if `whole` is by day."""
    zone: tzinfo | None
    dated: bool
    """If not, times are seconds from the start of a recording."""
    extent: tuple[float, float]
    heat: Sequence[Heat] = ()


@dataclass
class _Sheets:
    """The rows of CSV files by their time: in UTC, or else from their recording's start."""

    dated: defaultdict[tuple[Name, float], Count] = field(default_factory=lambda: defaultdict(Count))
    undated: defaultdict[tuple[Name, float], Count] = field(default_factory=lambda: defaultdict(Count))
    longest: float = 0.0
    """The seconds of the longest row. No chart can be finer."""


def is_store(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    with path.open("rb") as stream:
        return stream.read(len(SQLITE_MAGIC)) == SQLITE_MAGIC


def holds_counts(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv") or is_store(path)


def read_footfall(files: Sequence[Path], since: date | None, until: date | None, context: Context) -> Footfall:
    files = list({path.resolve(): path for path in files}.values())
    stores, sheets = [History(path) for path in files if is_store(path)], _Sheets()
    for store in stores:
        store.check()
    for path in (path for path in files if not is_store(path)):
        _read_sheet(path, sheets, context)
    named = context.setting("timezone") or next(filter(None, (store.fact("timezone") for store in stores)), None)
    extents = [extent for store in stores if (extent := store.extent())]
    dated = bool(extents or sheets.dated or since or until)
    zone, rows = (timezone_named(named, "timezone"), sheets.dated) if dated else (timezone.utc, sheets.undated)
    extents += [(time, time + count.seconds) for (_, time), count in rows.items()]
    start = max(min((first for first, _ in extents), default=math.inf), periods.moment(since, zone) if since else 0)
    end = max((last for _, last in extents), default=0)
    end = min(end, periods.moment(until + timedelta(1), zone)) if until else end
    if not start < end:
        raise MotError(f"{', '.join(map(str, files))}: nothing was observed{' on these days' * bool(since or until)}")
    first, last = (periods.local(time, zone).date() for time in (start, end - 0.001))

    def series(by: str, edges: Sequence[float]) -> Series:
        counts: Counts = defaultdict(lambda: defaultdict(Count))
        found = [
            (name, bisect_right(edges, t) - 1, count) for (name, t), count in rows.items() if edges[0] <= t < edges[-1]
        ]
        found += [
            (name, *each) for store in stores for name, own in store.counts(edges).items() for each in own.items()
        ]
        if dated and not (since or until):
            found += [(name, UNDATED, count) for (name, _), count in sheets.undated.items()]
        for name, at, count in found:
            counts[name][at].add(count.values, count.seconds, count.unreliable)
        return Series(by, edges, {name: dict(own) for name, own in sorted(counts.items())})

    hourly, has_hours = None, sheets.longest < 1.1 * 3600
    if not stores and sheets.longest < 1.1 * 60 and end - start <= 60 * MAX_MINUTES:
        whole = series("minute", [60.0 * minute for minute in range(int(start // 60), math.ceil(end / 60) + 1)])
    elif has_hours and (last - first).days < MAX_HOURLY_DAYS:
        whole = series("hour", periods.edges(first, last, "hour", zone))
    else:
        whole = series("day", periods.edges(first, last, "day", zone))
        if has_hours:
            hourly = series("hour", periods.edges(max(first, last - timedelta(USUAL_DAYS - 1)), last, "hour", zone))
    # A day's heat is filed under its midnight in the zone that the service had then.
    heat = [each for store in stores for each in store.heat(whole.edges[0] - 43_200, whole.edges[-1] - 43_200)]
    return Footfall(whole, hourly, zone, dated, (start, end), heat)


def _read_sheet(path: Path, sheets: _Sheets, context: Context) -> None:
    if not path.is_file():
        raise MotError(f"{path}: no such file")
    ways = {camera: context.of_camera(camera).config.settings.get("in", {}) for camera in context.config.cameras}
    ways[""] = context.config.settings.get("in", {})
    try:
        RowFile(path, _FORM).check()
    except MotError:
        raise MotError(f"{path}: lacks the header of counts, with {', '.join(_FORM.columns)}, in UTF-8") from None
    for line, (_, row) in enumerate(RowFile(path, _FORM).read(), 1):
        if not str(row.get("zone") or "").strip() or (seconds := _figure(row, "seconds_observed")) is None:
            continue  # a blank row, a note or a spreadsheet's sum
        camera, zone, class_name = (str(row.get(name) or "").strip().removeprefix("'") for name in _FORM.columns[2:])
        try:
            values = _values(row, seconds, ways.get(camera, {}).get(zone))
            time = _time(str(row["utc"]).strip()) if row.get("utc") else None
        except ValueError as error:
            raise MotError(f"{path} row {line}: {error}") from None
        # Recordings that were counted without a camera's name go by their own.
        name = Name(camera or str(row.get("source") or "").partition("#")[0].removeprefix("'"), zone, class_name)
        count = sheets.undated[name, _figure(row, "offset") or 0.0] if time is None else sheets.dated[name, time]
        count.add(values, seconds, seconds * (str(row.get("reliability")).strip().lower() == "unreliable"))
        sheets.longest = max(sheets.longest, seconds)


def _values(row: Row, seconds: float, inward: str | None) -> Mapping[str, float]:
    figures = {name: _figure(row, name) for name in FIGURES if str(row.get(name) or "").strip()}
    if wrong := [name for name, value in figures.items() if value is None]:
        raise ValueError(f"{wrong[0]} is {row[wrong[0]]!r}, and not a count")
    return values_of({name: value or 0.0 for name, value in figures.items()}, seconds, inward)


def values_of(figures: Mapping[str, float], seconds: float, inward: str | None = None) -> dict[str, float]:
    """The inverse of `Count.figures`. `inward` is a line's direction that is to be named in."""
    names = {inward: "in", _OPPOSITE[inward]: "out"} if inward else {}
    values = {names.get(name, name): figures[name] for name in COUNTED if name in figures}
    if "occupancy_mean" in figures:
        values |= {"presence": figures["occupancy_mean"] * seconds, "peak": figures.get("occupancy_max", 0)}
    if "dwell_mean" in figures:
        values |= {"dwell": figures["dwell_mean"] * figures.get("exits", 0), "longest": figures.get("dwell_max", 0)}
    return values


def _figure(row: Row, name: str) -> float | None:
    value = number(row.get(name))
    return value if value is not None and 0 <= value < 1e10 else None


def _time(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text.upper().replace("Z", "+00:00"))
    except ValueError:
        moment = datetime.min
    if not 1970 <= moment.year < 3000:
        raise ValueError(f"utc is {text!r}, and not a time such as 2026-05-04T09:30:00Z")
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
