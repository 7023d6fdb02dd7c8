"""Import the three published detectors without flags, and check their AP50 against the known figures.

Run: MOT_TEST_DATA=... python benchmarks/detectors.py
"""

import os
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from mot_cli.contracts import registry
from mot_cli.core.model import MAIN, Model
from mot_cli.core.preprocess import fit_image, to_tensor
from mot_cli.core.samples import Sample
from mot_cli.datasets import labelled
from mot_cli.engines.selection import open_engine
from mot_cli.metrics.ap import average_precision
from mot_cli.models.importing import import_onnx

TOLERANCE = 0.02
PETS, COCO, WIDER = "PETS09-S2L1, every fifth frame from 398", "coco-person val", "widerface val, 50 px or more"
# The known figure is met when all 279 annotations count as persons. COCO's own rules ignore the 7 crowd regions.
COCO_WITH_CROWDS = "coco-person val, crowd regions counted as persons"
CASES = [
    ("yolox_nano", "person", PETS, 0.92),
    ("yolox_nano", "person", COCO, None),
    ("yolox_nano", "person", COCO_WITH_CROWDS, 0.66),
    ("picodet_s_416_coco", "person", PETS, 0.91),
    ("ultraface_rfb_640", "face", WIDER, None),
]


def samples(data: Path, name: str, kind: str) -> Iterator[Sample]:
    folder = data / {PETS: "mot15/train/PETS09-S2L1", WIDER: "widerface"}.get(name, "coco-person")
    labels = labelled(folder, [kind], "val")
    assert labels
    if labels.images:
        images = (cv2.imread(str(path)) for path in labels.images)
        numbered = enumerate(images, 1)
    else:
        video = cv2.VideoCapture(str(folder / "video.avi"))
        numbered = islice(enumerate((video.read()[1] for _ in range(labels.count)), 1), 397, None, 5)
    for number, image in numbered:
        truth, ignored = labels.boxes(number, min_height=50 if name == WIDER else 0)
        if name == COCO_WITH_CROWDS:
            truth, ignored = np.concatenate([truth, ignored]), ignored[:0]
        yield Sample(image, truth, ignored)


def score(model: Model, frames: Iterator[Sample]) -> tuple[dict[str, float], float]:
    """AP, and the median seconds to decode and suppress a frame."""
    family = registry.load("detector", model.detector)
    detector, engine = family(model, family.Options()), open_engine(model.graphs[MAIN])
    found, truth, ignored, seconds = [], [], [], []
    for sample in frames:
        image, at = fit_image(sample.image, model.preprocess)
        maps = engine(to_tensor(image, model.preprocess))
        start = time.perf_counter()
        boxes = detector.decode(maps)
        seconds.append(time.perf_counter() - start)
        found.append(at.to_source(boxes))
        truth.append(sample.labels)
        ignored.append(sample.ignored)
    return average_precision(found, truth, ignored), float(np.median(seconds))


def main() -> int:
    root = Path(os.environ["MOT_TEST_DATA"])
    print("| model | family | data | AP50 | known | AP50:95 | import, s | decode, µs |")
    print("|---|---|---|---|---|---|---|---|")
    worst = 0.0
    for file, kind, name, known in CASES:
        start = time.perf_counter()
        model = import_onnx(root / "models" / f"{file}.onnx")
        importing = time.perf_counter() - start
        model = registry.load("detector", model.detector).keep_classes(model, [kind])
        ap, decoding = score(model, samples(root / "data", name, kind))
        worst = max(worst, abs(ap["AP50"] - known) if known else 0)
        figures = f"{ap['AP50']:.3f} | {known or ''} | {ap['AP50:95']:.3f} | {importing:.2f} | {decoding * 1e6:.0f}"
        print(f"| {file} | {model.detector} | {name} | {figures} |")
    passed = worst <= TOLERANCE
    print(f"\n{'pass' if passed else 'FAIL'}: AP50 is within {worst:.3f} of the known figures (target {TOLERANCE})")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
