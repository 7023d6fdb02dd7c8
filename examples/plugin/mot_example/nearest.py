"""A tracker in plain NumPy."""

from dataclasses import dataclass

import numpy as np

from mot_cli.api import hookimpl, option
from mot_cli.api.arrays import CLASS, ID, X1, X2, Y1, Y2, TrackRows
from mot_cli.api.tracking import Tracker

UNCONFIRMED = -1


@dataclass(frozen=True)
class NearestOptions:
    reach: float = option(0.5, "How far a box may move, in box heights.", low=0, search=(0.1, 2))
    patience: float = option(1.0, "Seconds for which an unseen track is kept.", low=0)


class Nearest(Tracker):
    """Gives each detection the id of the nearest track. A track gets an id when it is seen twice in a row."""

    Options = NearestOptions
    options: NearestOptions

    def __init__(self, options: NearestOptions, fps: float = 30) -> None:
        super().__init__(options, fps)
        self.tracks: list[tuple[TrackRows, float]] = []  # the last row, and the seconds since
        self.last_id = 0

    @property
    def min_score(self) -> float:
        return 0.5

    def step(self, detections: TrackRows, elapsed: float) -> TrackRows:
        free = [(row, age + elapsed) for row, age in self.tracks if age + elapsed <= self.options.patience]
        for row in detections:
            distances = [_distance(row, last) for last, _ in free]
            row[ID] = UNCONFIRMED
            if distances and min(distances) <= self.options.reach:
                row[ID] = free.pop(int(np.argmin(distances)))[0][ID]
                if row[ID] == UNCONFIRMED:
                    row[ID] = self.last_id = self.last_id + 1
        self.tracks = [(row.copy(), 0.0) for row in detections] + [each for each in free if each[0][ID] != UNCONFIRMED]
        return detections[detections[:, ID] != UNCONFIRMED]


def _distance(a: TrackRows, b: TrackRows) -> float:
    shift = a - b
    if shift[CLASS]:
        return np.inf
    return float(np.hypot(shift[X1] + shift[X2], shift[Y1] + shift[Y2]) / 2 / (a[Y2] - a[Y1]))


@hookimpl
def mot_tracker() -> type[Tracker]:
    return Nearest
