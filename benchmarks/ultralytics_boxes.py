"""Whether mot finds the boxes that the Ultralytics package finds, in real exports of each of its families.

    python benchmarks/ultralytics_boxes.py FOLDER [PEER_PYTHON]

With PEER_PYTHON, which has that package, `ultralytics_exports.py` first fills the folder from MOT_TEST_DATA.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from mot_cli import Context, MotError, import_model
from mot_cli.contracts import registry
from mot_cli.core.model import Model
from mot_cli.engines.selection import REFERENCE, fastest_engines
from mot_cli.steps import models

BEST = 10  # of the package's boxes are looked for


def differences(model: Model, image: np.ndarray, theirs: np.ndarray) -> str:
    family = registry.load("detector", model.detector)
    ours = family(model, family.Options()).find(fastest_engines(model, REFERENCE)(), image)
    ours[:, :4] = ours[:, :4].clip(0, len(image))  # as the package clips its own
    pixels = score = 0.0
    for box in theirs[:BEST]:
        if not len(alike := ours[ours[:, 5] == box[5]]):
            return f"class {box[5]:.0f} is missing | "
        nearest = alike[np.abs(alike[:, :5] - box[:5]).max(axis=1).argmin()]
        pixels, score = max(pixels, np.abs(nearest[:4] - box[:4]).max()), max(score, abs(nearest[4] - box[4]))
    return f"{pixels:.2f} | {score:.4f}"


def main(folder: Path, python: str | None = None) -> None:
    if python:
        script = Path(__file__).with_name("ultralytics_exports.py")
        subprocess.run([python, script, folder, os.environ["MOT_TEST_DATA"]], check=True)
    image, context = cv2.imread(str(folder / "picture.png")), Context()
    print("| export | read as | worst corner, pixels | worst score |\n|---|---|---|---|")
    for boxes in sorted(folder.glob("*.npy")):
        path = boxes.with_suffix("" if boxes.with_suffix("").is_dir() else ".onnx")
        try:
            model = models.load(import_model(path, context=context)["model"], context)
        except MotError as error:
            print(f"| {path.name} | refused: {str(error).removeprefix(f'{path}: ')[:80]} | | |", flush=True)
        else:
            print(f"| {path.name} | {model.detector} | {differences(model, image, np.load(boxes))} |", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as os.environ["MOT_CACHE_DIR"]:
        main(Path(sys.argv[1]), *sys.argv[2:3])
