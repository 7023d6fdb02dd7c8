"""Counts from detected tracks against those from the ground truth, and the time that counting takes."""

import os
import time
from pathlib import Path

import numpy as np

import mot_cli
from mot_cli.core.table import Table, boxes_of
from mot_cli.counting.counter import Counter

SHARED = Path(os.environ["MOT_TEST_DATA"])
PETS = SHARED / "data/mot15/train/PETS09-S2L1"
LINES = {f"x = {x}": [[x, 0], [x, 1]] for x in (0.2, 0.35, 0.5, 0.65, 0.8)}
LINES |= {f"y = {y}": [[0, y], [1, y]] for y in (0.45, 0.6)}
AREAS = {
    "junction": [[0.4, 0.3], [0.8, 0.3], [0.8, 0.6], [0.4, 0.6]],
    "left half": [[0, 0], [0.5, 0], [0.5, 1], [0, 1]],
}


def figures(counts):
    found = {name: sum(counts[name]["person"].values()) for name in LINES}
    found = {f"crossings of {name}": value for name, value in found.items()} | {"all crossings": sum(found.values())}
    for name in AREAS:
        found |= {f"{name}: {key}": counts[name]["person"][key] for key in ("occupancy_mean", "entries", "dwell_mean")}
    return found


def walkers(frames, people=20):
    numbers = np.repeat(np.arange(1, frames + 1), people)
    phase = numbers + np.tile(np.arange(people) * 37, frames)
    x, ids = phase % 300 * 6.0, phase // 300 * people + np.tile(np.arange(people), frames)
    rows = np.column_stack([x, 0 * x + 400, x + 50, 0 * x + 550, ids, 0 * x + 1, 0 * x, 0 * x, numbers])
    return Table(rows, ("person",), 1, frames, (1920, 1080), 30)


def seconds_at_once(table):
    counter, start = Counter(LINES | AREAS, table.classes, table.fps), time.process_time()
    counter.reports_events = False
    counter.update_table(table)
    counter.finish()
    return time.process_time() - start


def seconds_a_frame(table):
    frames = [(rows[:, :8].copy(), boxes_of(rows), (number - 1) / table.fps) for number, rows in table.by_frame()]
    counter, start = Counter(LINES | AREAS, table.classes, table.fps), time.process_time()
    for tracks, detections, offset in frames:
        counter.update(tracks, detections, table.size, offset)
    return (time.process_time() - start) / len(frames)


truth = figures(mot_cli.count(source=PETS, tracks=PETS / "gt/gt.txt", zones=LINES | AREAS)["counts"])
tracked = mot_cli.track(source=PETS, model=SHARED / "models/yolox_nano.onnx")
detected = figures(mot_cli.count(tracked, zones=LINES | AREAS)["counts"])
print("| figure | ground truth | detected | difference |\n|---|---|---|---|")
for name, value in truth.items():
    print(f"| {name} | {value:g} | {detected[name]:g} | {detected[name] / value - 1:+.0%} |")
for hours in 1, 10:
    print(f"{hours} h at 30 frames/s, 20 people, 9 zones: {seconds_at_once(walkers(hours * 108_000)):.2f} s of CPU")
print(f"The same frame by frame, with events: {seconds_a_frame(walkers(20_000)) * 1e6:.0f} µs of CPU a frame")
