"""Speed and HOTA of every registered tracker, beside the peers, and how the time grows with the crowd.

    MOT_TEST_DATA=... python benchmarks/association.py --peers DIR

DIR is the environment that `$MOT_TEST_DATA/peers/install.sh` made. Exits 1 if a target is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mot_cli.contracts import registry
from mot_cli.core.arrays import FRAME, ID, SCORE
from mot_cli.core.table import boxes_of, stack
from mot_cli.formats.boxes import read_boxes
from mot_cli.formats.sequence import find_sequences
from mot_cli.formats.truth import read_truth
from mot_cli.metrics.sums import Counts
from mot_cli.metrics.tracking import Scorer

MOT17, MOT20 = "mot17/val_half", "mot20/train"
MIN_SCORE = 0.1
PEERS = "boxmot_bytetrack_cpp", "boxmot_ocsort_cpp", "boxmot_botsort_cpp", "roboflow_botsort"
"""The three fastest, and with them the most accurate of each name."""
REPEATS = 15
CROWDS = 100, 1_000, 10_000
CROWD_FRAMES = 40

SPEEDUP, BYTETRACK_SPEEDUP, HOTA_SLACK, THOUSAND_OBJECTS_MS = 20, 35, 0.3, 1.0


@dataclass(frozen=True)
class Clip:
    frames: list[np.ndarray]
    fps: float
    scorer: Scorer


@dataclass(frozen=True)
class Result:
    hota: float
    microseconds: float


def read_clips(folder: Path) -> list[Clip]:
    clips = []
    for sequence in find_sequences(folder):
        table = read_boxes(sequence.folder / "det/det.txt")
        frames = [boxes_of(rows[rows[:, SCORE] > MIN_SCORE]).astype(np.float32) for _, rows in table.by_frame()]
        clips.append(Clip(frames, sequence.fps or 30, Scorer(read_truth(sequence.folder / "gt/gt.txt"))))
    return clips


def summarise(clips: list[Clip], runs: list[np.ndarray], seconds: float) -> Result:
    counts = sum((clip.scorer.hota(rows) for clip, rows in zip(clips, runs, strict=True)), Counts())
    return Result(counts.metrics()["HOTA"], 1e6 * seconds / sum(len(clip.frames) for clip in clips))


def seconds_for(name: str, frames: list[np.ndarray], fps: float) -> float:
    update = registry.create_tracker(name, fps).update
    start = time.process_time()
    for boxes in frames:
        update(boxes)
    return time.process_time() - start


def run_ours(name: str, clips: list[Clip]) -> Result:
    runs = []
    for clip in clips:
        tracker = registry.create_tracker(name, clip.fps)
        runs.append(stack(enumerate(map(tracker.update, clip.frames), 1)))
    seconds = sum(min(seconds_for(name, clip.frames, clip.fps) for _ in range(REPEATS)) for clip in clips)
    return summarise(clips, runs, seconds)


def run_peers(environment: Path, adapters: Path, sets: dict[str, list[Clip]]) -> dict[str, dict[str, Result]]:
    given = {}
    for key, clips in sets.items():
        for index, clip in enumerate(clips):
            given[f"{key} {index} boxes"] = np.vstack(clip.frames)
            given[f"{key} {index} counts"] = np.array([len(boxes) for boxes in clip.frames])
            given[f"{key} {index} fps"] = np.array(clip.fps)
    with tempfile.TemporaryDirectory() as scratch:
        question, answer = Path(scratch, "detections.npz"), Path(scratch, "tracks.npz")
        np.savez(question, allow_pickle=False, **given)
        script = Path(__file__).with_name("association_peers.py")
        command: list[str | Path] = [environment / "bin/python", script, question, answer, *PEERS]
        subprocess.run(command, check=True, stdout=sys.stderr, env=os.environ | {"PYTHONPATH": str(adapters)})
        got = dict(np.load(answer))
    results: dict[str, dict[str, Result]] = {peer: {} for peer in PEERS}
    for peer in PEERS:
        for key, clips in sets.items():
            names = [f"{peer} {key} {index}" for index in range(len(clips))]
            runs = [from_motchallenge(got[f"{name} rows"]) for name in names]
            results[peer][key] = summarise(clips, runs, sum(float(got[f"{name} seconds"]) for name in names))
    return results


def from_motchallenge(lines: np.ndarray) -> np.ndarray:
    frame, id_, left, top, width, height = lines.T[:6]
    rows = np.zeros((len(lines), FRAME + 1))
    rows[:, :ID] = np.column_stack([left, top, left + width, top + height])
    rows[:, ID], rows[:, FRAME] = id_, frame
    return rows


def walkers(count: int) -> list[np.ndarray]:
    """Shuffled, jittered boxes of 40x100 pixels, 100 to a 1080p frame's area; a twentieth missed, a tenth weak."""
    rng = np.random.default_rng(0)
    corners = rng.random((count, 2)) * (1920, 1080) * np.sqrt(count / 100)
    velocities = rng.normal(0, 1.5, (count, 2))
    frames = []
    for _ in range(CROWD_FRAMES):
        corners += velocities
        boxes = np.tile(corners, 2) + rng.normal((0, 0, 40, 100), 1, (count, 4))
        scores = np.where(rng.random(count) < 0.1, 0.4, 0.9)
        frames.append(rng.permutation(np.column_stack([boxes, scores])[rng.random(count) > 0.05]))
    return frames


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for cells in header, ["---"] * len(header), *rows:
        print(f"| {' | '.join(cells)} |")
    print()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", type=Path, metavar="DIR", help="without it, only our trackers are measured")
    arguments = parser.parse_args()
    if "MOT_TEST_DATA" not in os.environ:
        parser.error("set MOT_TEST_DATA to the folder of public test data")
    shared = Path(os.environ["MOT_TEST_DATA"]).resolve()
    sets = {key: read_clips(shared / "data" / key) for key in (MOT17, MOT20)}
    names = [name for name, _ in registry.working("tracker")]

    ours = {name: {key: run_ours(name, clips) for key, clips in sets.items()} for name in names}
    peers = run_peers(arguments.peers, shared / "peers", sets) if arguments.peers else {}
    fastest = {key: min((peer[key].microseconds for peer in peers.values()), default=np.nan) for key in sets}
    rows = []
    for name, results in (ours | peers).items():
        rows.append([name])
        for key, result in results.items():
            speedup = f"{fastest[key] / result.microseconds:.1f}x" if peers else "-"
            rows[-1] += [f"{result.hota:.2f}", f"{result.microseconds:,.1f}", speedup]
    print_table(["tracker", "MOT17 val_half HOTA", "µs", "speed", "MOT20-01 HOTA", "µs", "speed"], rows)

    crowds = {count: walkers(count) for count in CROWDS}
    milliseconds = {
        name: {n: 1e3 * min(seconds_for(name, crowds[n], 30) for _ in range(3)) / CROWD_FRAMES for n in CROWDS}
        for name in names
    }
    rows = [[name, *(f"{value:.3f}" for value in times.values())] for name, times in milliseconds.items()]
    print_table(["ms a frame", *(f"{count:,} objects" for count in CROWDS)], rows)

    checks = {}
    for name in names:
        checks[f"{name}: 1,000 objects under {THOUSAND_OBJECTS_MS} ms"] = milliseconds[name][1000] < THOUSAND_OBJECTS_MS
        wanted = BYTETRACK_SPEEDUP if name == "bytetrack" else SPEEDUP
        for key in sets if peers else ():
            checks[f"{name}: {wanted}x the fastest peer on {key}"] = (
                wanted * ours[name][key].microseconds <= fastest[key]
            )
        if namesakes := [results[MOT17].hota for peer, results in peers.items() if name in peer.split("_")]:
            floor = max(namesakes) - HOTA_SLACK
            checks[f"{name}: HOTA {floor:.2f} on {MOT17}"] = ours[name][MOT17].hota >= floor
    for check, passed in checks.items():
        print("PASS" if passed else "FAIL", check)
    if not peers:
        print("Not checked without --peers: speed and HOTA against the peers.")
    return not all(checks.values())


if __name__ == "__main__":
    sys.exit(main())
