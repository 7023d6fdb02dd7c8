"""A square seen by a fixed camera, and the people who cross it."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from ...core.arrays import Image
from .figure import Colour, Figure, Look, colour, shade

PACE = 1.5  # metres in two steps
NEAR = 1.02  # the lowest that feet go, as a share of the frame's height


@dataclass(frozen=True)
class Walker:
    look: Look
    height: float
    start: np.ndarray
    """Metres to the right of the camera, and away from it."""
    velocity: np.ndarray
    phase: float


@dataclass(frozen=True)
class Seen:
    """A walker in one frame."""

    identity: int
    figure: Figure
    visible: dict[str, float]
    """For `person` and `head`, the share that is in the frame and not behind someone."""


class Street:
    """`tallest` is the height of the nearest people, as a share of the frame's."""

    def __init__(self, seed: int, size: tuple[int, int], people: int, seconds: float, tallest: float) -> None:
        self.random = random = np.random.default_rng(seed)
        self.width, self.height = size
        self.kerb = self.height * random.uniform(0.28, 0.4)
        self.horizon = self.kerb - self.height * random.uniform(0.45, 0.7)
        self.focal = 1.2 * self.width
        self.eye = 1.75 * (NEAR * self.height - self.horizon) / (tallest * self.height)
        self.near, self.far = (self._distance(y) for y in (NEAR * self.height, self.kerb + 0.05 * self.height))
        self.background = self._background()
        self.walkers = [self._walker(seconds) for _ in range(people)]

    def frame(self, seconds: float) -> tuple[Image, list[Seen]]:
        image, shadows = self.background.copy(), np.zeros((self.height, self.width), np.uint8)
        figures = {}
        for identity, walker in enumerate(self.walkers, 1):
            x, distance = walker.start + walker.velocity * seconds
            scale = self.focal / distance
            feet = self.width / 2 + x * scale, self.horizon + self.eye * scale
            if -scale < feet[0] < self.width + scale:
                phase = walker.phase + math.tau * math.hypot(*walker.velocity) * seconds / PACE
                heading = math.atan2(walker.velocity[0], -walker.velocity[1])
                figures[identity] = Figure(walker.look, feet, walker.height * scale, heading, phase)
                cv2.ellipse(shadows, ((feet[0] + 0.15 * scale, feet[1]), (0.9 * scale, 0.22 * scale), 0), (70,), -1)
        cv2.multiply(image, cv2.cvtColor(255 - cv2.blur(shadows, (5, 5)), cv2.COLOR_GRAY2BGR), image, 1 / 255)
        owners, seen = np.zeros_like(shadows), []
        areas = {}
        for identity, figure in sorted(figures.items(), key=lambda item: item[1].feet[1]):
            figure.draw(image)
            figure.draw(owners, (identity,))
            areas[identity] = {part: _count(owners, box, identity) for part, box in _parts(figure).items()}
        for identity, figure in figures.items():
            visible = {
                part: _count(owners, box, identity) / max(1, areas[identity][part]) * self._inside(box)
                for part, box in _parts(figure).items()
            }
            if self._inside(figure.person):
                seen.append(Seen(identity, figure, visible))
        return np.asarray(cv2.GaussianBlur(image, (3, 3), 0.6), np.uint8), seen

    def _distance(self, y: float) -> float:
        return self.focal * self.eye / (y - self.horizon)

    def _inside(self, box: np.ndarray) -> float:
        corners = box.reshape(2, 2)
        return float(
            np.diff(corners.clip(0, (self.width, self.height)), axis=0).prod() / np.diff(corners, axis=0).prod()
        )

    def _walker(self, seconds: float) -> Walker:
        """In view at some moment, and between the kerb and the camera at all of them."""
        random = self.random
        first, speed, heading = (
            random.uniform(self.near, self.far),
            random.uniform(0.8, 1.5),
            random.uniform(0, math.tau),
        )
        away = (np.clip(first + speed * math.cos(heading) * seconds, self.near, self.far) - first) / seconds
        across = math.copysign(math.sqrt(max(0, speed**2 - away**2)), math.sin(heading))
        x = random.uniform(-0.45, 0.45) * self.width * first / self.focal - across * random.uniform(0, seconds)
        start, velocity = np.array([x, first]), np.array([across, away])
        return Walker(Look.chosen(random), random.uniform(1.58, 1.9), start, velocity, random.uniform(0, math.tau))

    def _background(self) -> Image:
        random, width, kerb = self.random, self.width, round(self.kerb)
        ground = colour(random, 0.2, 0.45, 0.75)
        image = np.full((self.height, width, 3), ground, np.uint8)
        slab = random.uniform(0.8, 2.5)
        for distance in np.arange(self.near - slab, self._distance(kerb), slab):
            y = round(self.horizon + self.focal * self.eye / distance)
            cv2.line(image, (0, y), (width, y), shade(ground, 0.88))
        for x in np.arange(-30, 30) * slab:
            ends = [(round(width / 2 + x * (y - self.horizon) / self.eye), y) for y in (kerb, self.height)]
            cv2.line(image, ends[0], ends[1], shade(ground, 0.88), 1, cv2.LINE_AA)
        metre, left = (kerb - self.horizon) / self.eye, 0
        while left < width:
            right = left + round(metre * random.uniform(4, 9))
            self._building(image, left, right, kerb, metre)
            left = right
        cv2.rectangle(image, (0, kerb), (width, kerb + round(0.12 * metre)), shade(ground, 0.7), -1)
        for _ in range(random.integers(4, 9)):
            self._furniture(image, random.uniform(0, width), kerb + metre * random.uniform(0.15, 0.45), metre)
        grain = sum(
            cv2.resize(random.normal(0, 0.03, (self.height // cell + 2, width // cell + 2)), (width, self.height))
            for cell in (1, 6, 60)
        )
        return (image * (1 + np.asarray(grain)[..., None])).clip(0, 255).astype(np.uint8)

    def _building(self, image: Image, left: int, right: int, kerb: int, metre: float) -> None:
        wall, glass = colour(self.random, 0.4, 0.4, 0.85), colour(self.random, 0.3, 0.15, 0.4)
        cv2.rectangle(image, (left, 0), (right, kerb), wall, -1)
        wide, door = self.random.uniform(0.7, 1.3), self.random.integers(3)
        for column, x in enumerate(np.arange(left + 0.5 * metre, right - wide * metre, (wide + 0.7) * metre)):
            for floor, y in enumerate(np.arange(kerb - 0.9 * metre, 0, -2.6 * metre)):
                bottom = kerb if (floor, column) == (0, door) else round(y)
                corners = (round(x), round(y - 1.3 * metre)), (round(x + wide * metre), bottom)
                cv2.rectangle(image, *corners, shade(glass, self.random.uniform(0.7, 1.4)), -1)
                cv2.rectangle(image, *corners, shade(wall, 1.25), 2)

    def _furniture(self, image: Image, x: float, y: float, metre: float) -> None:
        """A tree, a sign on a post, or a bin: upright things that are not people."""
        random = self.random

        def post(height: float, width: float, paint: Colour) -> None:
            half = width * metre / 2
            cv2.rectangle(image, (round(x - half), round(y - height * metre)), (round(x + half), round(y)), paint, -1)

        def disc(across: float, up: float, radius: float, paint: Colour) -> None:
            centre = round(x + across * metre), round(y - up * metre)
            cv2.circle(image, centre, round(radius * metre), paint, -1, cv2.LINE_AA)

        kind = random.integers(3)
        if kind == 0:
            post(2.2, 0.2, (40, 55, 75))
            for across, up in random.normal((0, 2.6), (0.45, 0.35), (70, 2)):
                disc(across, up, random.uniform(0.1, 0.28), shade((45, 110, 60), random.uniform(0.6, 1.4)))
        elif kind == 1:
            post(height := random.uniform(1.5, 2.8), 0.08, colour(random, 0.1, 0.15, 0.6))
            disc(0, height, random.uniform(0.12, 0.3), colour(random, 0.9, 0.5, 1))
        else:
            post(random.uniform(0.7, 1.2), random.uniform(0.2, 0.55), colour(random, 0.7, 0.1, 0.5))


def _parts(figure: Figure) -> dict[str, np.ndarray]:
    return {"person": figure.person, "head": figure.head}


def _count(owners: Image, box: np.ndarray, identity: int) -> int:
    left, top, right, bottom = box.clip(0).round().astype(int)
    return int(np.count_nonzero(owners[top:bottom, left:right] == identity))
