"""Runs the small version of the compression paper's study, and prints its costs, tracking and robustness.

MOT_TEST_DATA=... python benchmarks/study.py
"""

from collections.abc import Callable
from pathlib import Path

from markdown_rows import header, row

import mot_cli

cells = mot_cli.sweep(Path(__file__).parents[1] / "examples/studies/small.toml")
metrics = {
    tuple(cell["sweep"][axis] for axis in ("compressor", "corrupt", "tracker")): cell["metrics"] for cell in cells
}
forms, levels, trackers = (list(dict.fromkeys(labels)) for labels in zip(*metrics, strict=True))


def costs(form: str) -> list[str]:
    own = metrics[form, "none", trackers[0]]
    sizes = [f"{own['macs'] / 1e6:.0f}", f"{own['bytes'] / 1e3:.0f}", f"{own['latency_ms']:.1f}"]
    return [form, *sizes, f"{own['AP50']:.3f}", f"{own['AP50:95']:.3f}"]


def tracking(form: str) -> list[str]:
    scores = [metrics[form, "none", tracker] for tracker in trackers]
    return [form, *(f"{round(own['MOTA'], 1) + 0:.1f} / {own['IDF1']:.1f}" for own in scores)]


def robustness(form: str) -> list[str]:
    scores = [metrics[form, level, trackers[0]] for level in levels[1:]]
    return [form, *(f"{own['AP50']:.3f} / {own['MOTA']:.1f} / {own['IDF1']:.1f}" for own in scores)]


def table(titles: list[str], line: Callable[[str], list[str]]) -> None:
    header(*titles)
    for form in forms:
        row(*line(form))


table(["form", "MMACs", "kB", "ms", "AP50", "AP50:95"], costs)
table(["MOTA / IDF1", *trackers], tracking)
table(["AP50 / MOTA / IDF1", *levels[1:]], robustness)
