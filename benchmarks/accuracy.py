"""HOTA of the default tracker: as shipped, under harder conditions, and cross-validated by sequence.

    MOT_TEST_DATA=... python benchmarks/accuracy.py [--cross-validate]

Exits 1 if a target is missed.
"""

import argparse
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mot_cli.contracts.registry import DEFAULT_TRACKER
from mot_cli.core.arrays import FRAME, SCORE
from mot_cli.formats.boxes import read_boxes
from mot_cli.formats.truth import Truth, read_truth
from mot_cli.metrics.sums import Counts
from mot_cli.metrics.tracking import Scorer
from mot_cli.stages.tune import FOLDS, TRIALS, Case, mean_hota, read_cases, search, search_space
from mot_cli.tracking.camera import read_gmc
from mot_cli.tracking.offline import refine
from mot_cli.workspace.context import Context

MOT17 = "mot17/val_half"
OFFLINE = f"{MOT17}, camera motion, offline"
SETS = MOT17, "mot20/train", "dancetrack/val", "mot15/train"
TARGETS = dict(zip((*SETS, OFFLINE), (69.5, 77.5, 55.0, 39.0, 72.0), strict=True))
RIVALS = "bytetrack", "ocsort", "botsort"
HEADS = "head-body/MOT20-01-540p"


def hota_by_set(sets: Mapping[str, Sequence[Case]], values_for: Callable[[Case], Mapping[str, Any]]) -> list[float]:
    totals: dict[str, Counts] = defaultdict(Counts)
    for name, cases in sets.items():
        for case in cases:
            totals[name] += case.scorer.hota(case.track(DEFAULT_TRACKER, values_for(case)).rows)
    for case in sets[MOT17]:
        tracks = case.track(DEFAULT_TRACKER, values_for(case), read_gmc(Path(case.group, case.name, "gmc.txt")))
        totals[OFFLINE] += case.scorer.hota(refine(tracks).rows)
    return [totals[name].metrics()["HOTA"] for name in TARGETS]


def cross_validated(sets: Mapping[str, Sequence[Case]], trials: int, seed: int) -> list[float]:
    """Each sequence is tracked with options from a search that saw neither it nor the shipped values."""
    cases = [case for group in sets.values() for case in group]
    found: dict[str, Mapping[str, Any]] = {}
    for fold in range(FOLDS):
        others = [case for index, case in enumerate(cases) if index % FOLDS != fold]
        values = search(DEFAULT_TRACKER, others, search_space(DEFAULT_TRACKER), {}, trials, seed, from_current=False)
        print(f"fold {fold + 1}: {values}", file=sys.stderr)
        found |= {case.name: values for case in cases[fold::FOLDS]}
    return hota_by_set(sets, lambda case: found[case.name])


def thinned(case: Case, step: int) -> Case:
    """Every `step`th frame."""

    def thin(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        kept = (rows[:, FRAME] - 1) % step == 0
        return np.column_stack([rows[kept, :FRAME], (rows[kept, FRAME] - 1) // step + 1]), kept

    table, truth = case.detections, case.scorer.truth
    rows, kept = thin(truth.rows)
    truth = Truth(rows, truth.scored[kept], truth.distractor[kept], truth.unsure[kept], truth.rules)
    table = replace(table, rows=thin(table.rows)[0], last=(table.last - 1) // step + 1, fps=(table.fps or 0) / step)
    return replace(case, detections=table, scorer=Scorer(truth))


def rescored(case: Case, change: Callable[[np.ndarray], np.ndarray]) -> Case:
    rows = case.detections.rows.copy()
    rows[:, SCORE] = change(rows[:, SCORE])
    return replace(case, detections=replace(case.detections, rows=rows))


def harder(data: Path, sets: Mapping[str, Sequence[Case]], context: Context) -> dict[str, Sequence[Case]]:
    (bodies,) = read_cases([data / HEADS], [], None, context)
    table = replace(read_boxes(data / HEADS / "det/det_head.txt"), fps=bodies.detections.fps)
    heads = replace(bodies, detections=table, scorer=Scorer(read_truth(data / HEADS / "gt/gt_head.txt")))
    return {
        f"{MOT17}, every 5th frame": [thinned(case, 5) for case in sets[MOT17]],
        f"{MOT17}, scores x 0.6": [rescored(case, lambda score: 0.6 * score) for case in sets[MOT17]],
        f"{MOT17}, square root of scores": [rescored(case, np.sqrt) for case in sets[MOT17]],
        "mot17/train, Faster R-CNN": read_cases([data / "mot17/train"], [], None, context),
        "13-pixel heads (simulated detections)": [heads],
        "the same, every 5th frame": [thinned(heads, 5)],
    }


def print_table(header: Sequence[str], rows: Mapping[str, Sequence[float]]) -> None:
    print("| | " + " | ".join(header) + " |\n" + "|---" * (len(header) + 1) + "|")
    for name, values in rows.items():
        print(f"| {name} | " + " | ".join(f"{value:.1f}" for value in values) + " |")
    print()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cross-validate", action="store_true", help="also search each fold; takes minutes")
    parser.add_argument("--trials", type=int, default=TRIALS)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    data, context = Path(os.environ["MOT_TEST_DATA"], "data"), Context()
    sets = {name: read_cases([data / name], [], None, context) for name in SETS}

    results = {"shipped": hota_by_set(sets, lambda case: {})}
    if arguments.cross_validate:
        results["cross-validated"] = cross_validated(sets, arguments.trials, arguments.seed)
    print_table(list(TARGETS), {"target": list(TARGETS.values()), **results})
    names = DEFAULT_TRACKER, *RIVALS
    conditions = harder(data, sets, context)
    print_table(names, {title: [mean_hota(name, {}, cases) for name in names] for title, cases in conditions.items()})

    missed = [
        f"{kind}, {name}: {hota:.2f} is under {target}"
        for kind, row in results.items()
        for (name, target), hota in zip(TARGETS.items(), row, strict=True)
        if hota < target
    ]
    print("\n".join(f"FAIL {line}" for line in missed) or f"PASS: {' and '.join(results)} figures meet every target")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
