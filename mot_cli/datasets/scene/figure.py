"""One walking person, drawn from rounded strokes. Lengths are shares of the height, with y up from the feet."""

import colorsys
import math
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import accumulate, pairwise

import cv2
import numpy as np

from ...core.arrays import Image

Colour = tuple[float, ...]
Point = tuple[float, float]
SUBPIXEL_BITS = 4
SKINS = ((170, 195, 235), (140, 170, 220), (110, 145, 195), (75, 105, 155), (50, 70, 105))
HAIRS = ((20, 20, 25), (25, 35, 55), (35, 60, 100), (90, 150, 190), (165, 165, 170), (15, 15, 15))
HIP, SHOULDER, HEAD = 0.49, 0.79, 0.915
HEAD_WIDTH, HEAD_HEIGHT = 0.062, 0.078  # half of each


def colour(random: np.random.Generator, saturation: float, dark: float, light: float) -> Colour:
    rgb = colorsys.hsv_to_rgb(random.random(), random.uniform(0, saturation), random.uniform(dark, light))
    return tuple(255 * part for part in rgb)


@lru_cache(maxsize=4096)
def shade(base: Colour, factor: float) -> Colour:
    return tuple(min(255.0, part * factor) for part in base)


@dataclass(frozen=True)
class Look:
    skin: Colour
    hair: Colour
    top: Colour
    trousers: Colour
    build: float
    sleeves: bool
    long_hair: bool
    bag: Colour | None

    @classmethod
    def chosen(cls, random: np.random.Generator) -> "Look":
        return cls(
            SKINS[random.integers(len(SKINS))],
            HAIRS[random.integers(len(HAIRS))],
            colour(random, 0.85, 0.1, 0.9),
            colour(random, 0.5, 0.08, 0.45),
            random.uniform(0.9, 1.25),
            random.random() < 0.7,
            random.random() < 0.3,
            colour(random, 0.6, 0.1, 0.6) if random.random() < 0.3 else None,
        )


class Figure:
    """`heading` is 0 towards the camera and a quarter turn to the right; `phase` goes round once in two paces."""

    def __init__(self, look: Look, feet: Point, height: float, heading: float, phase: float) -> None:
        self.look, self.feet, self.height = look, np.array(feet), height
        self.side, self.front, self.phase = math.sin(heading), math.cos(heading), phase
        self._outlines: list[np.ndarray] = []
        self._fills: list[Colour] = []
        far, near = (1, -1) if self.side > 0 else (-1, 1)
        self._arm(far, 0.7)
        self._leg(far, 0.75)
        self._leg(near, 1.0)
        self._torso()
        self._arm(near, 0.88)
        self._head()
        points = self.feet + np.concatenate(self._outlines, dtype=float) * (height, -height)
        fixed = (points * 2**SUBPIXEL_BITS).round().astype(np.int32)
        self._polygons = [fixed[start:stop] for start, stop in pairwise([0, *accumulate(map(len, self._outlines))])]
        self.person = np.concatenate([points.min(0), points.max(0)])
        self.head = self._box((0.01 * self.side, HEAD + 0.004), HEAD_WIDTH + 0.005, HEAD_HEIGHT + 0.006)
        self.face = self._box((0.024 * self.side, HEAD - 0.018), 0.048, 0.06) if self.front > 0.15 else None

    def draw(self, image: Image, flat: Colour | None = None) -> None:
        """In its own colours, or all in one with hard edges."""
        for points, own in zip(self._polygons, self._fills, strict=True):
            cv2.fillConvexPoly(image, points, flat or own, cv2.LINE_8 if flat else cv2.LINE_AA, SUBPIXEL_BITS)

    def _leg(self, which: int, light: float) -> None:
        swing = which * math.sin(self.phase)
        bend = 0.1 + 0.6 * max(0.0, which * math.cos(self.phase + 0.6))
        hip = self._joint(which * 0.048, 0, HIP)
        knee = self._joint(which * 0.05, 0.23 * math.sin(0.42 * swing), 0.275)
        forward = 0.23 * (math.sin(0.42 * swing) + math.sin(0.42 * swing - bend))
        ankle = self._joint(which * 0.05, forward, 0.03 + 0.05 * bend**2)
        cloth = shade(self.look.trousers, light)
        self._limb(hip, knee, 0.05, 0.037, cloth)
        self._limb(knee, ankle, 0.037, 0.025, cloth)
        self._limb(ankle, (ankle[0] + 0.05 * self.side, ankle[1] - 0.012), 0.024, 0.017, (30, 28, 28))

    def _arm(self, which: int, light: float) -> None:
        swing, out = -which * math.sin(self.phase), which * 0.112 * self.look.build
        elbow = self._joint(out * 1.14, 0.06 * swing, 0.625)
        hand = self._joint(out * 1.14, 0.12 * swing + 0.035, 0.48 + 0.02 * swing)
        sleeve, skin = shade(self.look.top, light), shade(self.look.skin, light)
        self._limb(hand, (hand[0], hand[1] - 0.025), 0.018, 0.016, skin)
        self._limb(elbow, hand, 0.025, 0.019, sleeve if self.look.sleeves else skin)
        self._limb(self._joint(out * 0.9, 0, SHOULDER - 0.005), elbow, 0.032, 0.027, sleeve)

    def _torso(self) -> None:
        half = self.look.build * math.hypot(0.1 * self.front, 0.066 * self.side)
        self._limb((0, SHOULDER), (0.006 * self.side, HEAD - 0.04), 0.026, 0.024, shade(self.look.skin, 0.8))
        right = [(0.4, SHOULDER + 0.04), (1, SHOULDER + 0.012), (1.02, 0.7), (0.95, HIP - 0.015)]
        for width, light, middle in ((1, 0.78, 0), (0.7, 1, -0.2)):
            outline = [((middle + sign * x * width) * half, y) for sign in (1, -1) for x, y in right[::sign]]
            self._add(np.array(outline), shade(self.look.top, light))
        if self.look.bag and self.front < 0.3:
            x = -0.085 * self.side
            self._limb((x, 0.73), (x, 0.62), 0.05, 0.058, self.look.bag)

    def _head(self) -> None:
        look, x = self.look, 0.01 * self.side
        if look.long_hair:
            self._oval((x - 0.022 * self.side, HEAD - 0.03), HEAD_WIDTH, HEAD_HEIGHT + 0.012, look.hair)
        self._oval((x, HEAD - 0.006), HEAD_WIDTH - 0.008, HEAD_HEIGHT - 0.006, shade(look.skin, 0.85))
        self._oval((x - 0.008 * self.side, HEAD + 0.018), HEAD_WIDTH - 0.002, HEAD_HEIGHT - 0.016, look.hair)
        if self.front < -0.3:
            return
        self._oval((x + 0.018 * self.side, HEAD - 0.016), 0.036 + 0.012 * self.front, 0.058, look.skin)
        middle = x + 0.036 * self.side
        for eye in (-0.021, 0.021):
            if self.front > 0.5 or eye * self.side < 0:
                self._oval((middle + eye * self.front, HEAD + 0.002), 0.008, 0.005, (35, 30, 30))
                self._oval((middle + eye * self.front, HEAD + 0.016), 0.011, 0.002, look.hair)
        self._oval((middle + 0.012 * self.side, HEAD - 0.02), 0.007, 0.009, shade(look.skin, 0.8))
        self._oval((middle, HEAD - 0.044), 0.007 + 0.009 * self.front, 0.004, shade((90, 90, 170), look.skin[2] / 235))

    def _joint(self, across: float, forward: float, up: float) -> Point:
        return across * self.front + forward * self.side, up

    def _limb(self, start: Point, end: Point, first: float, last: float, cloth: Colour) -> None:
        strokes = (_ends(first, last) + np.array([[start], [end]])).astype(np.float32).reshape(2, -1, 2)
        for ends, light in zip(strokes, (0.8, 1), strict=True):
            self._add(cv2.convexHull(ends)[:, 0], shade(cloth, light))

    def _oval(self, centre: Point, across: float, up: float, fill: Colour) -> None:
        self._add(centre + _CIRCLE * (across, up), fill)

    def _add(self, outline: np.ndarray, fill: Colour) -> None:
        self._outlines.append(outline)
        self._fills.append(fill)

    def _box(self, centre: Point, across: float, up: float) -> np.ndarray:
        corners = np.array([[-across, up], [across, -up]]) + centre
        return (self.feet + corners * (self.height, -self.height)).ravel()


_CIRCLE = np.array([(math.cos(turn), math.sin(turn)) for turn in np.linspace(0, math.tau, 16, endpoint=False)])


@cache
def _ends(first: float, last: float) -> np.ndarray:
    """The circles at both ends of a limb: of its whole stroke, and of the narrower, lit one."""
    return np.array([[_CIRCLE * first * width, _CIRCLE * last * width] for width in (1, 0.6)])
