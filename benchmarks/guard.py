"""Whether a pruned model counts as its original does when the light changes, and what guarding one costs.

    MOT_TEST_DATA=... python benchmarks/guard.py FOLDER [counts | cost]

FOLDER keeps the pruned models and the relit clips, which take some minutes and the ffmpeg program to make. Exits 1 if
a count differs from the original's, or a model loses its place on the footage that it was pruned for.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from markdown_rows import header, row

import mot_cli
from mot_cli.core.arrays import Boxes
from mot_cli.core.model import Model
from mot_cli.core.table import Basis
from mot_cli.media.frames import Frame
from mot_cli.media.location import locate
from mot_cli.media.sources import open_source
from mot_cli.runtime.drift import SURE, compare
from mot_cli.runtime.guard import Guard
from mot_cli.steps.detector import frame_detector

SHARED = Path(os.environ["MOT_TEST_DATA"])
NANO = SHARED / "models/yolox_nano.onnx"
SCENES = {  # each with the last frame that its model learns from
    "indoor": (SHARED / "data/clips/indoor.mp4", 720),
    "pets": (SHARED / "data/mot15/train/PETS09-S2L1", 397),
}
# Cost is that of a model that holds. Indoors that is sure only for the people whom it has learnt from.
HOLDS = {"indoor": (1, 720), "pets": (398, None)}
LEARNT_SECONDS = 72
LIGHTS = {
    "glare": "eq=brightness=0.25:contrast=0.45,colorbalance=rs=.3:bs=-.3",
    "night": "format=gray,eq=brightness=-0.15:contrast=0.5,noise=alls=14:allf=t",
}
ZONES = "--zone", "desk=0.42,0.6,0.78,0.6,0.78,0.98,0.42,0.98", "--zone", "door=0.8,0.5,0.8,1"


def pruned(scene: str, folder: Path) -> Path:
    path, (source, last) = folder / f"{scene}.mot", SCENES[scene]
    if not path.exists():
        mot_cli.export(mot_cli.prune(model=NANO, data=source, frames=f"1:{last}"), output=path)
    return path


def relit(name: str, folder: Path) -> Path:
    """`glare` is the whole clip under glare, and `to-glare` changes to it where the model's learning ended."""
    path, (source, last) = folder / f"{name}.mp4", SCENES["indoor"]
    graph = LIGHTS[name.removeprefix("to-")] + ",format=yuv420p"
    if name.startswith("to-"):
        graph = f"split[plain][lit];[lit]{graph}[lit];[plain][lit]overlay=enable='gte(n,{last})'"
    if not path.exists():
        encoding = "-c:v", "libx264", "-preset", "ultrafast", "-crf", "20", "-an"
        subprocess.run(["ffmpeg", "-v", "error", "-i", source, "-vf", graph, *encoding, path], check=True)
    return path


def later_counts(folder: Path, *command: str | Path) -> tuple[int, int]:
    """The visits, and the crossings to the right, in the part of the clip that the model has not learnt from."""
    path = folder / "events.jsonl"
    path.unlink(missing_ok=True)
    subprocess.run([*command, *ZONES, "--events", path], check=True, stdin=subprocess.DEVNULL, capture_output=True)
    events = map(json.loads, path.read_text().splitlines())
    kinds = Counter(event["direction"] or event["kind"] for event in events if event["offset"] >= LEARNT_SECONDS)
    return kinds["enter"], kinds["right"]


def counts(folder: Path) -> bool:
    model, bundle, track = pruned("indoor", folder), folder / "bundle", (sys.executable, "-m", "mot_cli", "track")
    mot_cli.deploy(model=model, source=SCENES["indoor"][0], target="cpu", output=bundle)
    header("visits, crossings (truly 3, 3)", "original", "pruned, --allow-drift", "pruned", "pruned, in a bundle")
    alike = True
    for name in (*LIGHTS, *(f"to-{light}" for light in LIGHTS)):
        clip = relit(name, folder)
        original = later_counts(folder, *track, clip, "--model", NANO)
        unguarded = later_counts(folder, *track, clip, "--model", model, "--allow-drift")
        guarded = later_counts(folder, *track, clip, "--model", model), later_counts(folder, bundle / "run", clip)
        row(name, original, unguarded, *guarded)
        alike &= guarded == (original, original)
    return alike


def cost(scene: str, folder: Path) -> bool:
    """Against decoding and detection. All is timed in one run, so that other load bears on each part alike."""
    model, path = Model.from_bytes(pruned(scene, folder).read_bytes(), scene), SCENES[scene][0]
    assert model.original
    source, seconds = open_source(locate(path)), dict.fromkeys(("pruned", "original", "guarded"), 0.0)

    def timed(name: str, each: Model) -> Callable[[Frame], Boxes]:
        detector = frame_detector(each, ["person"], {}, None, min_score=0.1)
        compare(*[detector(source.first)] * 2)  # loads the engine and the kernels

        def detect(frame: Frame) -> Boxes:
            start = time.thread_time()
            boxes = detector(frame)
            seconds[name] += time.thread_time() - start
            return boxes

        return detect

    models = timed("pruned", model), timed("original", model.original)
    guard = Guard(*models, source.fps, SURE, again=lambda *span: source.frames((span[0], span[1])))
    bases, began = [], time.process_time()
    for frame in source.frames(HOLDS[scene]):
        start = time.thread_time()
        bases += [found.basis for found in guard.review(guard.detect(frame))]
        seconds["guarded"] += time.thread_time() - start
    bases += [found.basis for found in guard.finish()]
    whole, signs = time.process_time() - began, seconds["guarded"] - seconds["pruned"] - seconds["original"]
    shares = (f"{part / (whole - signs - seconds['original']):.1%}" for part in (seconds["original"], signs))
    row(scene, len(bases), bases.count(Basis.ORIGINAL), guard.looks, *shares)
    return Basis.ORIGINAL not in bases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("part", nargs="?", choices=("counts", "cost"))
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    passed = [] if given.part == "cost" else [counts(given.folder)]
    if given.part != "counts":
        header("added CPU time", "frames", "by the original", "looks", "for looks", "for signs")
        passed += [cost(scene, given.folder) for scene in SCENES]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
