"""Local days and hours, as seconds of UTC. A time zone of None is the machine's."""

import math
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import pairwise

from ..core.errors import MotError

QUARTER = 900
"""The seconds by which the store adds up. Every time zone's hours start at a multiple of it."""
STEPS = {"quarter": QUARTER, "hour": 3600, "day": math.inf}
MAX_PERIODS = 40_000


def local(seconds: float, zone: tzinfo | None) -> datetime:
    return datetime.fromtimestamp(seconds, zone) if zone else datetime.fromtimestamp(seconds).astimezone()


def moment(day: date, zone: tzinfo | None, at: time = time()) -> float:
    return datetime.combine(day, at, zone).timestamp()


def day_around(seconds: float, zone: tzinfo | None, begins: time = time()) -> tuple[float, float]:
    """The start and the end of the day that holds a moment, where days begin at this time."""
    day = local(seconds, zone).date()
    if moment(day, zone, begins) > seconds:
        day -= timedelta(1)
    return moment(day, zone, begins), moment(day + timedelta(1), zone, begins)


def edges(first: date, last: date, by: str, zone: tzinfo | None) -> list[float]:
    """The starts of the periods of these days, and the end of the last. A day has 23 or 25 hours as clocks change."""
    days = (last - first).days + 1
    if days < 1:
        raise MotError(f"the first day, {first}, is after the last, {last}")
    if days * max(1, 86_400 / STEPS[by]) > MAX_PERIODS:
        raise MotError(f"{days} days by {by} are past the limit of {MAX_PERIODS:,} periods")
    midnights = [moment(first + timedelta(count), zone) for count in range(days + 1)]
    steps = (range(int(start), int(end), int(min(STEPS[by], end - start or 1))) for start, end in pairwise(midnights))
    return [*(float(start) for starts in steps for start in starts), midnights[-1]]


def day_named(text: object, name: str) -> date:
    try:
        day = date.fromisoformat(str(text))
    except ValueError:
        day = date.min
    if not 1970 <= day.year < 3000:
        raise MotError(f"{name} takes a day such as 2026-05-04, not {text!r}")
    return day
