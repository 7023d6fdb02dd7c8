"""The two MTCNN cascades beside facenet-pytorch, on the validation images of WIDER FACE.

    MOT_TEST_DATA=../shared python benchmarks/mtcnn.py --peers DIR [speed] [accuracy]

DIR is the environment that `$MOT_TEST_DATA/peers/install.sh` made, with `pip install --no-deps facenet-pytorch` added.
`speed` needs a quiet machine and half a minute; `accuracy` takes several minutes. Exits 1 if a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from markdown_rows import header, row

import mot_cli
from mot_cli.contracts import registry
from mot_cli.core.machine import cores
from mot_cli.datasets import Labels, labelled
from mot_cli.engines.selection import fastest_engines
from mot_cli.media.frames import read_image
from mot_cli.metrics.ap import average_precision
from mot_cli.steps import models
from mot_cli.workspace.context import Context

SHARED = Path(os.environ.get("MOT_TEST_DATA", "../shared")).resolve()
WIDER = SHARED / "data/widerface"
CASCADES: dict[str, Path | str] = {"mtcnn": SHARED / "models/mtcnn", "mtcnn-lite": "mtcnn-lite"}
SIZE, TIMED_IMAGES, HEIGHTS = (640, 480), 40, (0, 50)
SPEEDUPS = {"mtcnn": 3, "mtcnn-lite": 10}
MAX_GAP = 0.01  # of AP50: from the peer, and from float to INT8
CALIBRATION = "1:100"  # of the training images


def validation_set() -> tuple[Labels, list[Path]]:
    labels = labelled(WIDER, ["face"], "val")
    if not (labels and labels.images):
        sys.exit(f"{WIDER} does not hold WIDER FACE; set MOT_TEST_DATA")
    return labels, labels.images


def peer(
    environment: Path, images: Sequence[Path], size: tuple[int, int] | None, threads: int
) -> tuple[list[np.ndarray], float]:
    """Its boxes, and its mean milliseconds an image."""
    request = json.dumps({"images": list(map(str, images)), "size": size, "threads": threads})
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.npz")
        command = [environment / "bin/python", Path(__file__).with_name("mtcnn_peer.py"), answer]
        subprocess.run(command, input=request, text=True, check=True)
        with np.load(answer) as got:
            return [got[f"arr_{index}"] for index in range(len(images))], float(np.mean(got["seconds"])) * 1000


def milliseconds(given: Path | str, images: Sequence[np.ndarray], threads: int) -> float:
    """The mean for an image, from its pixels to its boxes, with one image on each core as in `mot detect`."""
    model = models.load(models.require(given, None, Context()), Context())
    family = registry.load("detector", model.detector)
    detector, engines, own = family(model, family.Options()), fastest_engines(model), threading.local()

    def find(image: np.ndarray) -> None:
        if not hasattr(own, "engines"):
            own.engines = engines()
        detector.find(own.engines, image)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(find, images[: 2 * threads]))
        start = time.perf_counter()
        list(pool.map(find, images))
        return (time.perf_counter() - start) / len(images) * 1000


def speed(environment: Path) -> dict[str, bool]:
    _, every = validation_set()
    paths = every[:: len(every) // TIMED_IMAGES][:TIMED_IMAGES]
    images = [cv2.resize(read_image(path), SIZE) for path in paths]
    cv2.setNumThreads(1)
    header("640x480", "cores", "ms an image", "times faster")
    met = {}
    for threads in sorted({1, cores()}):
        _, theirs = peer(environment, paths, SIZE, threads)
        row("facenet-pytorch", threads, f"{theirs:.1f}", "")
        for name, given in CASCADES.items():
            ours = milliseconds(given, images, threads)
            row(f"`{name}`", threads, f"{ours:.1f}", f"{theirs / ours:.1f}")
            met[f"{name} is {SPEEDUPS[name]}x faster on {threads} of the cores"] = theirs / ours >= SPEEDUPS[name]
    return met


def precisions(model: Path | str, context: Context | None = None) -> list[float]:
    records = (mot_cli.evaluate(model=model, data=WIDER, min_height=height, context=context) for height in HEIGHTS)
    return [record["metrics"]["AP50"] for record in records]


def accuracy(environment: Path) -> dict[str, bool]:
    labels, images = validation_set()
    found, _ = peer(environment, images, None, cores())
    truths = [zip(*(labels.boxes(n, height) for n in range(1, labels.count + 1)), strict=True) for height in HEIGHTS]
    scores = {"facenet-pytorch": [average_precision(found, *truth)["AP50"] for truth in truths]}
    scores["`mtcnn`, with `smooth`"] = precisions(CASCADES["mtcnn"], Context(sets="mtcnn.smooth=true"))
    for name, given in CASCADES.items():
        int8 = mot_cli.quantize(model=given, data=WIDER, frames=CALIBRATION, method="ptq", max_drop=1)["model"]
        scores |= {f"`{name}`": precisions(given), f"`{name}`, INT8": precisions(int8)}
    header("AP50", "all faces", "50 px or taller")
    for title, values in scores.items():
        row(title, *values)
    gaps = np.abs(np.subtract(scores["`mtcnn`"], scores["facenet-pytorch"]))
    losses = {name: scores[f"`{name}`"][-1] - scores[f"`{name}`, INT8"][-1] for name in CASCADES}
    checks = {f"INT8 costs {name} at most {MAX_GAP}": loss <= MAX_GAP for name, loss in losses.items()}
    return {f"mtcnn is within {MAX_GAP} of the peer": bool(gaps.max() <= MAX_GAP), **checks}


def main() -> None:
    cases = {"speed": speed, "accuracy": accuracy}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", type=Path, metavar="DIR", required=True)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="speed (the default) or accuracy")
    arguments = parser.parse_args()
    checks: dict[str, bool] = {}
    if set(arguments.cases) - cases.keys():
        parser.error(f"the cases are {' and '.join(cases)}")
    for name in arguments.cases or ["speed"]:
        checks |= cases[name](arguments.peers)
    print()
    for check, passed in checks.items():
        print("pass" if passed else "FAIL", check)
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
