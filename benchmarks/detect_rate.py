"""`--detect-rate auto` against `all`: HOTA on every set, and the counts of the three clips.

    MOT_TEST_DATA=../shared python benchmarks/detect_rate.py [sets] [clips]

Most sets have no pixels, so their own detections stand in for the detector. Exits 1 if a target is missed.
"""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from accuracy import SETS, harder
from markdown_rows import header, row

import mot_cli
from mot_cli.core.table import stack
from mot_cli.media.frames import Picture
from mot_cli.metrics.sums import Counts
from mot_cli.runtime.pipeline import Pipeline, Unguarded
from mot_cli.runtime.schedule import Schedule
from mot_cli.stages.tune import Case, read_cases

SHARED = Path(os.environ.get("MOT_TEST_DATA", "../shared"))
DATA, YOLOX = SHARED / "data", SHARED / "models/yolox_nano.onnx"
MAX_LOSS = 0.5
RATES = "all", "auto"
FILMED = {
    "mot17/train/MOT17-09-FRCNN": None,
    "mot17/train/MOT17-11-FRCNN": None,
    "head-body/MOT20-01-540p": None,
    "terrace/terrace1-c0": "2001:3000",
}
CLIPS = {
    "indoor.mp4": {"table": [[0.42, 0.6], [0.78, 0.6], [0.78, 0.98], [0.42, 0.98]], "exit": [[0.8, 0.5], [0.8, 1]]},
    "overhead.avi": {"middle": [[0.1, 0.5], [0.92, 0.5]], "lower": [[0.05, 0.7], [0.92, 0.7]]},
    "street.mp4": {"across": [[0, 0.62], [0.97, 0.62]]},
}
WHOLE_FIGURES = "up", "down", "left", "right", "entries", "exits"


def replayed(case: Case, rate: str) -> tuple[Counts, int, int]:
    """Its HOTA counts, its frames, and how many of them were detected. The pictures always change."""
    table, fps = case.detections, case.detections.fps or 0
    tracker, schedule = mot_cli.create_tracker(fps=fps), Schedule(rate, fps)
    stored = Unguarded(lambda frame: table.as_detected(frame.number))
    pipeline = Pipeline(stored, table.classes, fps, tracker, rounds=False, schedule=schedule)
    numbers = range(table.first, table.last + 1)
    frames = (Picture(number, None, np.full((2, 2, 3), number * 37 % 256, np.uint8)) for number in numbers)
    rows = stack((result.frame.number, result.tracks) for result in pipeline.run(frames))
    return case.scorer.hota(rows), len(numbers), schedule.looks


def filmed(name: str, rate: str) -> tuple[Counts, int, int]:
    record = mot_cli.track(source=DATA / name, frames=FILMED[name], model=YOLOX, classes="person", detect_rate=rate)
    (case,) = read_cases([], [record], None, mot_cli.Context())
    frames = record["frames"][1] - record["frames"][0] + 1
    return case.scorer.hota(mot_cli.read_boxes(record)), frames, frames - record.get("skipped_frames", 0)


def compared(title: str, runs: Iterable[Sequence[tuple[Counts, int, int]]]) -> bool:
    """`runs` are a set's sequences at each of the rates."""
    every, some = runs
    before, after = (sum((each[0] for each in run), Counts()).metrics()["HOTA"] for run in (every, some))
    share, met = sum(each[2] for each in some) / sum(each[1] for each in some), before - after <= MAX_LOSS
    row(title, f"{before:.1f}", f"{after:.1f}" + ": MISSED" * (not met), f"{share:.0%}")
    return met


def sets() -> bool:
    context = mot_cli.Context()
    found = {name: read_cases([DATA / name], [], None, context) for name in SETS}
    found |= {name: cases for name, cases in harder(DATA, found, context).items() if "13-pixel" in name}
    header("set", "HOTA, `all`", "`auto`", "frames detected")
    met = [
        compared(name, ([replayed(case, rate) for case in cases] for rate in RATES)) for name, cases in found.items()
    ]
    title = f"{len(FILMED)} videos, with YOLOX-Nano"
    return compared(title, ([filmed(name, rate) for name in FILMED] for rate in RATES)) and all(met)


def clips() -> bool:
    header("clip, with the starter", "counts, `all`", "`auto`", "frames detected")
    met = True
    for name, zones in CLIPS.items():
        records = [mot_cli.track(source=DATA / "clips" / name, zones=zones, detect_rate=rate) for rate in RATES]
        before, after = (
            "; ".join(
                ", ".join(f"{value} {key}" for key, value in counts["person"].items() if key in WHOLE_FIGURES)
                for counts in record["counts"].values()
            )
            for record in records
        )
        share = 1 - records[1].get("skipped_frames", 0) / records[1]["frames"][1]
        row(name, before, "the same" if after == before else f"{after}: MISSED", f"{share:.0%}")
        met &= after == before
    return met


if __name__ == "__main__":
    parts = {"sets": sets, "clips": clips}
    sys.exit(sum(not parts[name]() for name in sys.argv[1:] or parts) > 0)
