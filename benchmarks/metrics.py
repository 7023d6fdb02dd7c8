"""Scoring against TrackEval: the same answers, and how much faster. Needs $MOT_TEST_DATA."""

import os
import sys
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import trackeval

from mot_cli.core.arrays import FRAME, ID, X1, X2
from mot_cli.formats.boxes import read_boxes
from mot_cli.formats.sequence import find_sequences
from mot_cli.formats.truth import RULES, Truth, read_truth
from mot_cli.metrics.sums import Counts
from mot_cli.metrics.tracking import Scorer

DATA = Path(os.environ["MOT_TEST_DATA"], "data")
CASES = {"MOT17": ("mot17/val_half", "MOT17-val_half/BoostTrack"), "MOT20": ("mot20/train", "MOT20-train/MPNTrack")}
COUNTS = {"FP": "CLR_FP", "FN": "CLR_FN", "IDSW": "IDSW", "Frag": "Frag", "MT": "MT", "ML": "ML", "IDTP": "IDTP"}
SPEEDUP, TOLERANCE = 10, 0.001


def timed(work: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    """The least processor time of several runs, and the result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return min(times), result


def compare(benchmark: str, data: str, answers: str) -> tuple[str, bool]:
    sequences, runs = find_sequences(DATA / data), DATA / "known-answers" / answers
    config = {"GT_FOLDER": str(DATA / data), "TRACKERS_FOLDER": str(runs.parent), "SKIP_SPLIT_FOL": True}
    lengths = {sequence.name: sequence.length for sequence in sequences}
    dataset = trackeval.datasets.MotChallenge2DBox(
        config | {"BENCHMARK": benchmark, "SEQ_INFO": lengths, "PRINT_CONFIG": False}
    )
    families = trackeval.metrics.HOTA, trackeval.metrics.CLEAR, trackeval.metrics.Identity
    metrics = [family({"PRINT_CONFIG": False}) for family in families]

    def their_files() -> list[Any]:
        return [dataset._load_raw_file(runs.name, name, is_gt) for name in lengths for is_gt in (True, False)]

    def theirs() -> list[Any]:
        prepared = (
            dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data(runs.name, n), "pedestrian") for n in lengths
        )
        return [metric.eval_sequence(data) for data in prepared for metric in metrics]

    def our_files() -> list[Any]:
        return [(read_truth(s.folder / "gt/gt.txt"), read_boxes(runs / f"data/{s.name}.txt").rows) for s in sequences]

    our_reading, loaded = timed(our_files, 3)
    our_scoring, counts = timed(lambda: sum((Scorer(truth).score(rows) for truth, rows in loaded), Counts()), 5)
    their_reading, their_total = timed(their_files, 2)[0], timed(theirs, 2)[0]
    their_scoring = their_total - their_reading

    names, values = (line.split() for line in (runs / "pedestrian_summary.txt").read_text().splitlines())
    known, measured = dict(zip(names, map(float, values), strict=True)), counts.metrics()
    same = all(abs(measured[name] - known[name]) <= TOLERANCE for name in ("HOTA", "MOTA", "IDF1"))
    same &= all(measured[ours] == known[name] for ours, name in COUNTS.items())
    cells = [data, *(f"{measured[name]:.3f}" for name in ("HOTA", "MOTA", "IDF1")), "yes" if same else "NO"]
    for ours, other in (our_scoring, their_scoring), (our_reading + our_scoring, their_total):
        cells.append(f"{1000 * ours:.0f} / {1000 * other:.0f} ({other / ours:.0f}x)")
    return f"| {' | '.join(cells)} |", same and their_scoring >= SPEEDUP * our_scoring


def crowd(frames: int, people: int) -> str:
    """A line of people who each overlap their neighbours, with new ids every 20 frames."""
    frame, person = np.divmod(np.arange(frames * people), people)
    rows = np.zeros((len(frame), FRAME + 1))
    rows[:, :ID] = np.column_stack([20 * person, 0 * person, 20 * person + 30, 0 * person + 60])
    rows[:, FRAME], rows[:, ID] = frame + 1, person + people * (frame // 20)
    tracks = rows.copy()
    tracks[:, [X1, X2]] += np.random.default_rng(0).normal(0, 4, (len(rows), 1))
    tracks[:, ID] = person + people * ((frame + 7) // 20)
    nothing = np.zeros(len(rows), bool)
    truth = Truth(rows, ~nothing, nothing, nothing, RULES["MOT15"])
    seconds, _ = timed(lambda: Scorer(truth).score(tracks), 2)
    tracemalloc.start()
    Scorer(truth).score(tracks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"| {people} | {len(rows):,} | {int(rows[:, ID].max()) + 1:,} | {1000 * seconds:.0f} | {peak / 1e6:.0f} |"


def main() -> None:
    results = [compare(benchmark, *case) for benchmark, case in CASES.items()]
    print("| data | HOTA | MOTA | IDF1 | as TrackEval | scoring, ms: mot / TrackEval | with reading the files |")
    print("|---|---|---|---|---|---|---|", *(row for row, _ in results), sep="\n")
    print("\n| people a frame | rows | ids | ms | peak MB |\n|---|---|---|---|---|")
    print(crowd(1000, 100), crowd(1000, 1000), sep="\n")
    passed = all(ok for _, ok in results)
    print(f"\n{'PASS' if passed else 'FAIL'}: the known answers, and scoring {SPEEDUP}x faster than TrackEval")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
