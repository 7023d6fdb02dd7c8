"""mtcnn-lite beside the original, on WIDER FACE's validation faces that are 50 pixels or taller.

    MOT_TEST_DATA=../shared python benchmarks/mtcnn_lite.py [MODEL]

MODEL is one that learnt from its training images too. Nothing is timed. Exits 1 if a target is missed.
"""

import sys

import cv2
import numpy as np
from markdown_rows import header, row
from mtcnn import CALIBRATION, CASCADES, MAX_GAP, SIZE, WIDER

import mot_cli
from mot_cli.contracts import registry
from mot_cli.datasets import labelled
from mot_cli.engines.selection import REFERENCE, fastest_engines
from mot_cli.steps import models
from mot_cli.workspace.context import Context

MIN_HEIGHT = 50
SHIPPED_GAP, WIDER_GAP = 0.08, 0.03


def candidates(given: str) -> list[str]:
    """For R-Net and O-Net, the median and the 90th percentile over the images at 640x480."""
    model = models.load(models.require(given, None, Context()), Context())
    family = registry.load("detector", model.detector)
    detector, engines, counts = family(model, family.Options()), fastest_engines(model, REFERENCE)(), []
    for path in labelled(WIDER, ["face"], "val").images:
        calls = detector.batches(engines, cv2.resize(cv2.imread(str(path)), SIZE))
        counts.append([sum(map(len, calls[name])) for name in ("rnet", "onet")])
    return [f"{median:.0f} / {high:.0f}" for median, high in np.percentile(counts, (50, 90), axis=0).T]


def measured(title: str, given: str) -> float:
    scores = mot_cli.evaluate(model=given, data=WIDER, min_height=MIN_HEIGHT)["metrics"]
    row(title, scores["AP50"], scores["AP50:95"], *candidates(given))
    return scores["AP50"]


def main() -> None:
    header("", "AP50", "AP50:95", "R-Net's candidates", "O-Net's")
    original, checks = measured("`mtcnn`", str(CASCADES["mtcnn"])), {}
    cases = [("shipped", "mtcnn-lite", SHIPPED_GAP), *(("with WIDER FACE", path, WIDER_GAP) for path in sys.argv[1:2])]
    for title, given, gap in cases:
        int8 = mot_cli.quantize(model=given, data=WIDER, frames=CALIBRATION, method="ptq", max_drop=1)["model"]
        score = measured(title, given)
        checks[f"{title}: within {gap} of the original"] = original - score <= gap
        checks[f"{title}: INT8 costs at most {MAX_GAP}"] = score - measured(f"{title}, INT8", int8) <= MAX_GAP
    print()
    for check, passed in checks.items():
        print("pass" if passed else "FAIL", check)
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
