"""Seeded scenes of one person, at any frame rate, size, speed, direction, noise and score."""

from dataclasses import dataclass

import numpy as np

from mot_cli import create_tracker
from mot_cli.core.arrays import DETECTION, ID

RATES = 2, 3, 5, 10, 15, 25, 30, 60


@dataclass
class Scene:
    """Places are the box's centre, in pixels. Others, if there are any, walk to and fro far above it."""

    random: np.random.Generator
    fps: int
    width: float
    height: float
    speed: float
    noise: float
    score: float
    others: int

    @classmethod
    def drawn(cls, seed):
        random = np.random.default_rng(seed)
        width = random.uniform(15, 150)
        height, speed = width * random.uniform(2, 3), width * random.uniform(0.8, 2.8)
        noise, score = random.uniform(0, 0.03), random.uniform(0.6, 0.95)
        return cls(random, RATES[seed % len(RATES)], width, height, speed, noise, score, random.choice([0, 1, 4]))

    def heading(self):
        """Pixels a second in any direction. Perspective halves the speed up and down the picture."""
        angle = self.random.uniform(0, 2 * np.pi)
        return self.speed * np.array([np.cos(angle), np.sin(angle) / 2])

    def box(self, place, score=None, tall=1.0):
        half = np.array([self.width, self.height * tall]) / 2
        corners = np.r_[place - half, place + half]
        corners += self.random.normal(0, self.noise, 4) * np.tile([self.width, self.height * 0.6], 2)
        return np.r_[corners, (score or self.score) + self.random.normal(0, 0.02)]

    def run(self, seconds, person, beside=()):
        """The times at which `person(time)` gave a box, and the id that each box got, or 0.

        `beside` are the places of people who stay in sight throughout.
        """
        tracker, found = create_tracker("stride", self.fps), []
        for time in np.arange(seconds * self.fps) / self.fps:
            box = person(time)
            places = [(4 * np.sin(time / 3 + k) * self.width, -(20 + 2 * k) * self.height) for k in range(self.others)]
            boxes = [self.box(np.array(place), 0.92) for place in [*places, *beside]]
            rows = tracker.update(boxes if box is None else [*boxes, box])
            if box is not None:
                found.append((time, rows[rows[:, DETECTION] == len(boxes), ID].sum()))
        return np.array(found).T


def cut(box, axis, start=-np.inf, end=np.inf, least=0.35):
    """What a detector reports of a box that is in sight from `start` to `end`: nothing, if too little is."""
    seen = box.copy()
    seen[axis], seen[axis + 2] = max(box[axis], start), min(box[axis + 2], end)
    share = (seen[axis + 2] - seen[axis]) / (box[axis + 2] - box[axis])
    seen[-1] *= (1 + share) / 2
    return seen if share >= least else None
