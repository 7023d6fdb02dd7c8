"""Draws each track's box, id and trail, and the zones with their running counts."""

import colorsys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import CLASS, DETECTION, ID, Image, TrackRows
from ..core.zones import Zones, directions
from . import canvas as strokes
from .canvas import TRAIL_POINTS, Bytes, Canvas, Colour, Point, colour_of, lettering, outline_of

TRAIL_SECONDS = 2.0
GOLDEN_TURN = 0.618034  # steps of this size keep the hues of successive ids far apart


class Counted(Protocol):
    """What is drawn of a counter's event."""

    @property
    def offset(self) -> float: ...
    @property
    def zone(self) -> str: ...
    @property
    def class_name(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def direction(self) -> str | None: ...


class RunningCounts:
    """The events so far, as each zone's caption. One thread may `add` while another draws."""

    def __init__(self, zones: Zones, classes: Sequence[str]) -> None:
        self.zones, self.classes = zones, classes
        self._counts: dict[str, dict[str, Counter[str]]] = {name: {} for name in zones}
        self.captions = {name: self._caption(name) for name in zones}
        """Replaced by another when a count changes."""

    def add(self, events: Iterable[Counted]) -> None:
        changed = set()
        for event in events:
            if event.zone in self._counts:
                self._counts[event.zone].setdefault(event.class_name, Counter())[event.direction or event.kind] += 1
                changed.add(event.zone)
        if changed:
            self.captions = self.captions | {name: self._caption(name) for name in changed}

    def _caption(self, zone: str) -> list[str]:
        """Of several classes, those that were counted get a line each."""

        def figures(counts: Counter[str]) -> str:
            if len(self.zones[zone]) == 2:
                return ", ".join(f"{way} {counts[way]}" for way in sorted(directions(self.zones[zone])))
            return f"inside {counts['enter'] - counts['exit']}, entries {counts['enter']}"

        by_class = self._counts[zone]
        if len(self.classes) == 1 or not by_class:
            return [f"{zone}: {figures(next(iter(by_class.values()), Counter()))}"]
        return [zone, *(f"{name}: {figures(by_class[name])}" for name in self.classes if name in by_class)]


@dataclass(slots=True)
class _Track:
    colour: Colour
    label: Bytes
    trail: NDArray[np.int64]
    seen: float = 0.0
    thickness: int = 1


class Painter:
    """Draws frames in order, and remembers the trails. `paired` are the class indices of bound bodies and parts.

    `luma` is that of a video's canvases, as in `colour_of`. `counts` may be replaced between two frames.
    """

    def __init__(
        self,
        classes: Sequence[str],
        height: int,
        paired: Sequence[int] | None = None,
        counts: RunningCounts | None = None,
        luma: tuple[float, float] | None = None,
    ) -> None:
        self.classes, self.counts, self.luma = classes, counts, luma
        self.body, self.part = paired or (-1, -1)
        self.line = max(1, round(height / 400))
        self.text_size = max(0.4, height / 1300)
        self.black, self.white = colour_of(0, 0, 0, luma), colour_of(1, 1, 1, luma)
        self._tracks: dict[tuple[int, int], _Track] = {}
        self._tidied = 0.0
        self._outlined: tuple[Zones, int, int] | None = None
        self._captioned: dict[str, list[str]] | None = None
        self._inks: dict[tuple[str, ...], Bytes] = {}

    def draw(self, picture: Image | Canvas, rows: TrackRows, seconds: float, detected: bool = True) -> None:
        """A predicted box is thinner. In a frame that was not `detected`, each box stays as thick as it was."""
        canvas = picture if isinstance(picture, Canvas) else Canvas.on(picture)
        if counts := self.counts:
            self._lay_out(counts, canvas)
            strokes.draw_outline(canvas, self._outline, self.black, self.white)
        listed = np.rint(rows).astype(int).tolist()
        bodies = {row[ID]: row[:ID] for row in listed if row[CLASS] == self.body}
        tick = int(seconds * TRAIL_POINTS / TRAIL_SECONDS)
        for row in listed:
            (x1, y1, x2, y2), who, kind = row[:ID], row[ID], row[CLASS]
            track = self._tracks.get((kind, who)) or self._meet(kind, who)
            track.seen, colour, feet = seconds, track.colour, ((x1 + x2) // 2, y2)
            if detected:
                track.thickness = self.line + (row[DETECTION] >= 0)
            strokes.draw_box(canvas, x1, y1, x2, y2, track.thickness, colour)
            if kind == self.part and who in bodies:  # the body has the pair's label and trail
                self._link(canvas, feet, bodies[who], colour)
                continue
            strokes.draw_trail(canvas, track.trail, tick, feet, self.line, colour)
            strokes.draw_label(canvas, track.label, x1, y1 - len(track.label), colour, self.black)
        for ink, left, top in self._captions if counts else ():
            strokes.draw_label(canvas, ink, left, top, self.black, self.white)
        if abs(seconds - self._tidied) > TRAIL_SECONDS:
            self._tracks = {key: each for key, each in self._tracks.items() if abs(seconds - each.seen) < TRAIL_SECONDS}
            self._tidied = seconds

    def _meet(self, kind: int, who: int) -> _Track:
        name = f"{self.classes[kind]} " if len(self.classes) > 1 and kind != self.body else ""
        colour = colour_of(*colorsys.hsv_to_rgb(who * GOLDEN_TURN % 1, 0.75, 1), self.luma)
        trail = np.full((TRAIL_POINTS, 3), np.iinfo(np.int64).min)
        track = self._tracks[kind, who] = _Track(colour, lettering([f"{name}{who}"], self.text_size), trail)
        track.thickness = self.line + 1
        return track

    def _link(self, canvas: Canvas, start: Point, body: list[int], colour: Colour) -> None:
        """A line from under a part to a dot in the middle of its body."""
        x1, y1, x2, y2 = body
        x, y, reach = (x1 + x2) // 2, (y1 + y2) // 2, 2 * self.line
        strokes.draw_line(canvas, start, (x, y), self.line, colour)
        strokes.draw_box(canvas, x - self.line, y - self.line, x + self.line, y + self.line, reach + 1, colour)

    def _lay_out(self, counts: RunningCounts, canvas: Canvas) -> None:
        """Renew what has changed. A caption stands above its zone, or under those in its way."""
        captions, size = counts.captions, (canvas.width, canvas.height)
        if self._outlined != (counts.zones, *size):
            self._outlined, self._captioned = (counts.zones, *size), None
            self._shapes = [
                np.rint(np.multiply(each, np.subtract(size, 1))).astype(np.int32) for each in counts.zones.values()
            ]
            self._outline = outline_of(self._shapes, size, self.line)
        if captions is self._captioned:
            return
        self._captioned, self._captions = captions, list[tuple[Bytes, int, int]]()
        inks, self._inks = self._inks, {}
        for corners, lines in zip(self._shapes, map(tuple, captions.values()), strict=True):
            ink = self._inks[lines] = inks[lines] if lines in inks else lettering(list(lines), 1.15 * self.text_size)
            (height, width), (x, y) = ink.shape, min(corners.tolist(), key=lambda corner: corner[::-1])
            x = x if len(corners) == 2 else int(corners[:, 0].min() + corners[:, 0].max()) // 2
            left, top = max(min(x - width // 2, canvas.width - width), 0), max(y - height - 2 * self.line, 0)
            for other, other_left, other_top in sorted(self._captions, key=lambda caption: caption[2]):
                beside = left >= other_left + other.shape[1] or left + width <= other_left
                if not beside and other_top - height < top < other_top + len(other):
                    top = other_top + len(other)
            self._captions.append((ink, left, top))


def load_kernels() -> None:
    """For a live source, whose frames would be lost while the first run compiles them."""
    classes, rows = ("body", "part"), np.array([[0, 0, 1, 1, 1, 1, kind, 0] for kind in range(2)], float)
    counts = RunningCounts({"": [[0, 0], [1, 1]]}, classes)
    Painter(classes, 2, (0, 1), counts).draw(np.zeros((2, 2, 3), np.uint8), rows, 0.0)
