"""A camera's zones: named lines and areas, in 0-1 coordinates from the top left of the picture."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from .errors import MotError

Zones: TypeAlias = dict[str, list[list[float]]]
"""Two points make a line, and more an area."""

MAX_ZONES, MAX_POINTS = 200, 1000
FEET, CENTRE = POINTS = "feet", "centre"
"""Where a body is counted. From overhead, the lower edge of its box is not where it stands."""
EXAMPLE = "door = [[0.2, 0.6], [0.8, 0.6]]"


def checked(zones: object, owner: str) -> Zones:
    if not isinstance(zones, Mapping):
        raise MotError(f"{owner}: zones is a table of names and points, such as {EXAMPLE}")
    if len(zones) > MAX_ZONES:
        raise MotError(f"{owner}: {len(zones)} zones are past the limit of {MAX_ZONES}")
    return {str(name): _points(points, f"{owner}: zone {name!r}") for name, points in zones.items()}


def parsed(texts: Iterable[str]) -> Zones:
    """From flags: `NAME=X,Y,X,Y...`."""
    zones = {}
    for text in texts:
        name, _, listed = text.rpartition("=")
        try:
            numbers = [float(word) for word in listed.replace(",", " ").split()]
        except ValueError:
            numbers = []
        if not name or not numbers or len(numbers) % 2:
            raise MotError(f"--zone takes NAME=X,Y,X,Y..., such as door=0.2,0.6,0.8,0.6, not {text!r}")
        if name in zones:
            raise MotError(f"two zones are named {name!r}")
        zones[name] = [numbers[at : at + 2] for at in range(0, len(numbers), 2)]
    return checked(zones, "--zone")


def directions(corners: Sequence[Sequence[float]]) -> tuple[str, str]:
    """What crossing a line looks like in the picture: towards the right hand of one who walks along it, and back."""
    (x0, y0), (x1, y1) = corners
    if abs(x1 - x0) >= abs(y1 - y0):
        return ("down", "up") if x1 > x0 else ("up", "down")
    return ("left", "right") if y1 > y0 else ("right", "left")


def check_outlines(zones: Zones) -> None:
    """Refuse an area whose outline crosses itself. Only counting asks this, so other commands still run."""
    import numpy as np

    for name, corners in zones.items():
        starts = np.array(corners, np.float64)
        ends = np.roll(starts, -1, axis=0)
        (dx, dy), sides = (ends - starts).T[..., None], []
        for points in starts, ends:  # on which side of each edge the two ends of each other edge lie
            side = dx * (points[:, 1] - starts[:, 1:]) - dy * (points[:, 0] - starts[:, :1])
            sides.append(np.sign(side.round(12)))
        straddles = sides[0] * sides[1] < 0
        if crossings := np.argwhere(straddles & straddles.T).tolist():
            one, other = (f"from point {at + 1} to {(at + 1) % len(corners) + 1}" for at in crossings[0])
            raise MotError(
                f"zone {name!r} crosses itself: its edge {one} crosses that {other}; "
                "give the points in their order round the area"
            )


def _points(points: Iterable[Iterable[float]], owner: str) -> list[list[float]]:
    try:
        pairs = [[x + 0.0, y + 0.0] for x, y in points]
    except (TypeError, ValueError):
        raise MotError(f"{owner} is not a list of points, such as {EXAMPLE}") from None
    if not 2 <= len(pairs) <= MAX_POINTS:
        raise MotError(f"{owner} needs two points for a line, or 3 to {MAX_POINTS} for an area")
    if not all(0 <= value <= 1 for pair in pairs for value in pair):
        raise MotError(f"{owner} has a point outside 0-1; divide pixels by the picture's width and height")
    (x0, y0), (x1, y1) = pairs[0], max(pairs, key=lambda pair: pair != pairs[0])
    if pairs[0] == [x1, y1]:
        raise MotError(f"{owner} has all its points in one place")
    if len(pairs) > 2 and all(abs((x1 - x0) * (y - y0) - (y1 - y0) * (x - x0)) < 1e-9 for x, y in pairs):
        raise MotError(f"{owner} encloses no area; a line has just two points")
    return pairs
