"""What binding gains and costs: against the baselines, by module, on other heads, on faces, and in time.

    MOT_TEST_DATA=... python benchmarks/binding.py [--head-model MODEL]

Exits 1 if a target is missed.
"""

import argparse
import json
import os
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from simulated_heads import detected, heads_on, with_embeddings, with_heads

import mot_cli
from mot_cli.contracts.registry import DEFAULT_BINDER, DEFAULT_TRACKER
from mot_cli.core.arrays import CLASS, FRAME, ID, SCORE
from mot_cli.core.table import Table
from mot_cli.formats.boxes import read_boxes
from mot_cli.formats.sequence import find_sequences
from mot_cli.formats.truth import Truth, read_truth
from mot_cli.metrics.pairs import count_pairs, read_links
from mot_cli.metrics.sums import Counts, PairCounts
from mot_cli.metrics.tracking import Scorer
from mot_cli.tracking.overlap import Floats
from mot_cli.tracking.replay import rebind, replay

SHARED = Path(os.environ["MOT_TEST_DATA"])
CROWD, STREET = SHARED / "data/head-body/MOT20-01-540p", SHARED / "data/mot17/train/MOT17-09-FRCNN"
FACE_MODEL = SHARED / "models/ultraface_rfb_640.onnx"
IDF1_GAIN, F1_GAIN, MAX_MICROSECONDS = 2.0, 0.04, 50.0
SEEDS = range(201, 211)  # none of these was looked at while the binder was developed
MODULES = {"ioa": "IoA-IoU", "features": "FPF", "distance": "CD", "thresholds": "DT", "correction": "IDC"}
FACE_SCORE, FACE_KEYPOINTS = 0.5, 3  # the nose and the eyes come first
FIGURES = "body IDF1", "body MOTA", "body IDSW", "pair F1 AUC"


@dataclass(frozen=True)
class Scene:
    detections: Table
    bodies: Truth
    heads: Truth | None = None
    links: Floats | None = None
    tracker: str = DEFAULT_TRACKER

    @cached_property
    def tracks(self) -> Table:
        return replay(mot_cli.create_tracker(self.tracker, self.detections.fps), self.detections)

    def bound(self, binder: str | None, **options: Any) -> Floats:
        """Without a binder, the bodies are tracked alone."""
        if binder is None:
            return replace(self, detections=self.detections.take(self.detections.rows[:, CLASS] == 0)).tracks.rows
        return rebind(mot_cli.create_binder(binder, self.detections.fps, **options), self.tracks, self.detections).rows


def figures(scenes: Iterable[Scene], binder: str | None, **options: Any) -> list[Any]:
    counts, pairs = Counts(), PairCounts()
    for scene in scenes:
        rows = scene.bound(binder, **options)
        bodies, heads = (rows[rows[:, CLASS] == kind] for kind in (0, 1))
        counts += Scorer(scene.bodies).score(bodies)
        if scene.heads and binder:
            pairs += count_pairs(bodies, heads, scene.bodies, scene.heads, scene.links)
    metrics = counts.metrics()
    return [metrics["IDF1"], metrics["MOTA"], metrics["IDSW"], pairs.metrics()["F1_AUC"] if pairs.truth else None]


def microseconds(scene: Scene, binder: str) -> float:
    """Of one `update`, in the best of three passes."""
    frames, best = [rows[:, :FRAME].copy() for _, rows in scene.tracks.by_frame()], np.inf
    for _ in range(3):
        update, start = mot_cli.create_binder(binder, scene.detections.fps).update, time.thread_time()
        for rows in frames:
            update(rows)
        best = min(best, time.thread_time() - start)
    return best / len(frames) * 1e6


def listed(sequence: Path, name: str = "det") -> Table:
    (found,) = find_sequences(sequence)
    return replace(read_boxes(sequence / f"det/{name}.txt"), fps=found.fps, last=found.length, size=found.size)


def found_by(model: Any, kind: str, source: Path, tiles: int = 1) -> Table:
    context = mot_cli.Context()
    record = mot_cli.detect(source=source, model=model, classes=kind, tiles=tiles, context=context)
    return Table.from_bytes(context.cache.get(record["detections"]))


def with_drawn_heads(folder: Path, seed: int) -> Iterator[Scene]:
    for sequence in find_sequences(folder):
        boxes, bodies = listed(sequence.folder), read_truth(sequence.truth)
        heads = heads_on(bodies, sequence.size, sequence.fps, seed)
        yield Scene(with_heads(boxes, detected(heads.rows, seed)), bodies, heads)


def keypoint_pairs(folder: Path, labels: Path, binders: Sequence[str]) -> dict[str, list[Any]]:
    """Detected faces are bound to the labelled bodies. A face is one person's if it holds their nose and eyes only."""
    about, faces = json.loads(labels.read_bytes()), found_by(FACE_MODEL, "face", folder)
    numbers = {name: number for number, name in enumerate(sorted(path.name for path in folder.iterdir()), 1)}
    tally: Counter[tuple[str, str, str]] = Counter()
    for image in about["images"]:
        people = [each for each in about["annotations"] if each["image_id"] == image["id"] and not each["iscrowd"]]
        found = faces.between(*[numbers[image["file_name"]]] * 2).rows
        if not people or not len(found := found[found[:, SCORE] >= FACE_SCORE, :ID]):
            continue
        bodies = np.array([each["bbox"] for each in people], float)
        bodies[:, 2:] += bodies[:, :2]
        points = np.array([each["keypoints"][: 3 * FACE_KEYPOINTS] for each in people]).reshape(len(people), -1, 3)
        labelled = points[..., 2] > 0
        rows = np.array([[*box, n, 1, n >= len(bodies), n] for n, box in enumerate([*bodies, *found])])
        for binder in binders:
            bound = mot_cli.create_binder(binder, classes=("person", "face")).update(rows)
            ids = dict(zip(bound[:, -1], bound[:, ID], strict=True))
            for face, box in enumerate(found, len(bodies)):
                inside = ((points[..., :2] >= box[:2]) & (points[..., :2] <= box[2:])).all(axis=2)
                (owners,) = (labelled.any(axis=1) & (inside | ~labelled).all(axis=1)).nonzero()
                chosen = [body for body in range(len(bodies)) if ids.get(body) == ids[face]]
                if len(owners) == 1:
                    verdict = "unpaired" if not chosen else "right" if chosen == owners.tolist() else "wrong"
                    tally.update((binder, group, verdict) for group in ("all", "several")[: 1 + (len(people) > 1)])
    results = {}
    for binder in binders:
        results[binder] = []
        for group in ("all", "several"):
            right, wrong, unpaired = (tally[binder, group, verdict] for verdict in ("right", "wrong", "unpaired"))
            results[binder] += [f"{right} / {wrong} / {unpaired}", 2 * right / (2 * right + 2 * wrong + unpaired)]
    return results


def print_table(title: str, header: Sequence[str], rows: dict[str, Sequence[Any]]) -> None:
    def cell(name: str, value: Any) -> str:
        return f"{value:.{3 if 'F1' in name.split() else 1}f}" if isinstance(value, float) else str(value or "")

    print(f"| {title} | {' | '.join(header)} |\n{'|---' * (len(header) + 1)}|")
    for name, values in rows.items():
        print(f"| {name} | {' | '.join(map(cell, header, values))} |")
    print(flush=True)


def ablation(scene: Scene) -> None:
    rows = {"`features`": figures([scene], "features")}
    for count, title in enumerate(["IoU alone", *(f"+ {name}" for name in MODULES.values())]):
        rows[title] = figures([scene], "paper", **dict.fromkeys(list(MODULES)[count:], False))
    rows |= {f"all but {title}": figures([scene], "paper", **{name: False}) for name, title in MODULES.items()}
    rows["all, `--literal`"] = figures([scene], "paper", literal=True)
    rows[f"`{DEFAULT_BINDER}`"] = figures([scene], DEFAULT_BINDER)
    print_table("with simulated embeddings", FIGURES, rows)


def compare(title: str, cases: dict[str, list[Scene]]) -> dict[str, list[Any]]:
    """For each case: IDF1 and MOTA, alone and bound, and the pair F1 AUC of ioa and of the default."""
    rows = {}
    for name, scenes in cases.items():
        alone, bound = figures(scenes, None), figures(scenes, DEFAULT_BINDER)
        baseline = figures(scenes, "ioa")[-1] if scenes[0].heads else None
        rows[name] = [alone[0], bound[0], alone[1], bound[1], baseline, bound[-1]]
    header = ["IDF1 alone", "bound", "MOTA alone", "bound", "F1 AUC `ioa`", f"F1 AUC `{DEFAULT_BINDER}`"]
    print_table(title, header, rows)
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--head-model", default="starter", help="the real detector of heads")
    head_model = parser.parse_args().head_model
    boxes, bodies, heads = listed(CROWD), read_truth(CROWD / "gt/gt.txt"), read_truth(CROWD / "gt/gt_head.txt")
    links = read_links(CROWD / "gt/pairs.csv")
    crowd = Scene(with_heads(boxes, listed(CROWD, "det_head").rows), bodies, heads, links)

    binders = "iou", "ioa", "paper", DEFAULT_BINDER
    rows = {"bodies tracked alone": [*figures([crowd], None), None]}
    rows |= {f"`{name}`": [*figures([crowd], name), microseconds(crowd, name)] for name in binders}
    rows[f"`{DEFAULT_BINDER} --max-carry 0`"] = [*figures([crowd], DEFAULT_BINDER, max_carry=0), None]
    print_table(CROWD.name, [*FIGURES, "µs a frame"], rows)
    ablation(replace(crowd, detections=with_embeddings(crowd.detections, (bodies, heads), 0)))

    seeded = {
        f"seed {seed}": [replace(crowd, detections=with_heads(boxes, detected(heads.rows, seed)))] for seed in SEEDS
    }
    simulated = compare("other heads", {"det_head.txt": [crowd], **seeded})
    others = {f"`{name}`": [replace(crowd, tracker=name)] for name in ("bytetrack", "ocsort", "botsort")}
    others |= {
        name: list(with_drawn_heads(SHARED / "data" / name, SEEDS[0]))
        for name in ("mot17/val_half", "dancetrack/val", "mot15/train")
    }
    compare("other trackers and scenes", others)

    real = {f"{CROWD.name}, heads": [Scene(with_heads(boxes, found_by(head_model, "head", CROWD, 2).rows), bodies)]}
    for kind, model in (("head", head_model), ("face", FACE_MODEL)):
        parts, truth = found_by(model, kind, STREET).rows, read_truth(STREET / "gt/gt.txt")
        for file, name in (("det", "Faster R-CNN"), ("det_yolox", "YOLOX-X")):
            real[f"MOT17-09, {kind}s, bodies of {name}"] = [Scene(with_heads(listed(STREET, file), parts), truth)]
    real_rows = compare("real detectors", real)

    coco = SHARED / "data/coco-person"
    header = "right / wrong / unpaired", "F1", "in images of several people", "F1"
    print_table("coco-person val", header, keypoint_pairs(coco / "val", coco / "annotations/person_val.json", binders))

    gains = np.diff(np.array(list(simulated.values())).reshape(-1, 3, 2))[..., 0]
    least_real = min(row[1] - row[0] for row in real_rows.values())
    checks = {
        f"IDF1 gain of {IDF1_GAIN}": (gains[:, 0], IDF1_GAIN),
        "MOTA no lower": (gains[:, 1], 0),
        f"pair F1 AUC {F1_GAIN} above ioa": (gains[:, 2], F1_GAIN),
    }
    verdicts = [
        (
            values.min() >= least,
            f"{name}: {values[0]:+.3f}; other seeds {values[1:].min():+.3f} to {values[1:].max():+.3f}, "
            f"mean {values[1:].mean():+.3f}, {(values[1:] >= least).sum()} of {len(SEEDS)} enough",
        )
        for name, (values, least) in checks.items()
    ]
    verdicts.append((least_real >= 0, f"IDF1 no lower with real detectors: {least_real:+.3f} at worst"))
    cost = rows[f"`{DEFAULT_BINDER}`"][-1]
    verdicts.append((cost < MAX_MICROSECONDS, f"under {MAX_MICROSECONDS:g} µs a frame: {cost:.1f}"))
    print("\n".join(f"{'PASS' if met else 'FAIL'} {text}" for met, text in verdicts))
    return not all(met for met, _ in verdicts)


if __name__ == "__main__":
    sys.exit(main())
