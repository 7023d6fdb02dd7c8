"""Made-up people for the tests of counting, in a picture of 1000 by 1000 pixels."""

import csv
from pathlib import Path

import numpy as np

from mot_cli.contracts.registry import create_tracker
from mot_cli.core.table import Table
from mot_cli.counting.counter import Counter

SIZE = (1000, 1000)
DOOR = {"door": [[0.5, 0.2], [0.5, 0.8]]}
ROOM = {"room": [[0.4, 0.2], [0.8, 0.2], [0.8, 0.8], [0.4, 0.8]]}
NOON = 1_800_000_000.0  # 2027-01-15T08:00:00Z


def box(x, feet=500, height=100, width=40):
    return [x - width / 2, feet - height, x + width / 2, feet]


def table_of(*paths, fps=10):
    """Each path has an x, or the arguments of `box`, or None for each frame."""
    rows = [
        [*box(*np.atleast_1d(place)), identity, 1, 0, 0, frame]
        for identity, path in enumerate(paths, 1)
        for frame, place in enumerate(path, 1)
        if place is not None
    ]
    rows = np.array(sorted(rows, key=lambda row: row[-1]), float).reshape(-1, 9)
    return Table(rows, ("person",), 1, max(map(len, paths)), SIZE, fps)


def wanderers(seed, frames=400, fps=5):
    """Six people who walk at random, and are hidden for much of the time."""
    rng = np.random.default_rng(seed)
    places = 500 + rng.normal(0, 12, (6, frames, 2)).cumsum(axis=1)
    seen = np.repeat(rng.random((6, frames // 20)) < 0.6, 20, axis=1)
    paths = [
        [place if shown else None for place, shown in zip(*own, strict=True)] for own in zip(places, seen, strict=True)
    ]
    return table_of(*paths, fps=fps)


def totals(zones, *paths, fps=10):
    counter = Counter(zones, ["person"], fps)
    counter.update_table(table_of(*paths, fps=fps))
    counter.finish()
    (found,) = counter.counts.values()
    return found["person"]


def tracked_totals(zones, tracker, *paths, fps=10):
    """With the paths as a detector's boxes, which go through a tracker."""
    counter, tracker = Counter(zones, ["person"], fps), create_tracker(tracker, fps)
    for number, rows in table_of(*paths, fps=fps).by_frame():
        boxes = np.column_stack([rows[:, :4], np.full(len(rows), 0.9), np.zeros(len(rows))])
        counter.update(tracker.update(boxes), boxes, SIZE, (number - 1) / fps)
    counter.finish()
    (found,) = counter.counts.values()
    return found["person"]


def sheet(path="counts.csv", **dialect):
    with Path(path).open(newline="", encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream, **dialect))


def summed(column, path="counts.csv"):
    return round(sum(float(row[column] or 0) for row in sheet(path)), 1)
