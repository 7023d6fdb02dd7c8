"""Import other people's exports with no flag, and score them as `mot eval --model FILE --data ...` does.

Run: MOT_TEST_DATA=... python benchmarks/imports.py
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import mot_cli
from mot_cli.steps import models
from mot_cli.workspace.context import Context

TOLERANCE, FACES = 0.02, 0.85
PETS = {"data": "mot15/train/PETS09-S2L1", "classes": "person", "frames": "398:"}
WIDER = {"data": "widerface", "classes": "face", "min_height": 50}
CASES = [  # with the AP50 that is known for the right preprocessing
    ("yolox_nano.onnx", PETS, 0.90),
    ("picodet_s_416_coco.onnx", PETS, 0.91),
    ("others/nanodet_m_416.onnx", PETS, 0.90),
    ("others/deimv2_femto.onnx", PETS, 0.92),
    ("others/yolov8n_int8.onnx", PETS, 0.92),
    ("others/yolo11n_int8_ir", PETS, 0.89),
    ("others/yolov9n_wholebody25_nms.onnx", PETS, 0.88),
    ("ultraface_rfb_640.onnx", WIDER, None),
    ("others/scrfd_500m.onnx", WIDER, None),
    ("others/yunet_n_640_640.onnx", WIDER, None),
]


def main() -> int:
    root, missed = Path(os.environ["MOT_TEST_DATA"]), []
    print("| model | read as | input | data | AP50 | known | import, CPU s |")
    print("|---|---|---|---|---|---|---|")
    for file, data, known in CASES:
        start = time.process_time()
        digest = mot_cli.import_model(root / "models" / file)["model"]
        seconds = time.process_time() - start
        model = models.load(digest, Context())
        ap = mot_cli.evaluate(model=digest, **data | {"data": root / "data" / data["data"]})["metrics"]["AP50"]
        if ap < (known - TOLERANCE if known else FACES):
            missed.append(file)
        cells = Path(file).stem, model.detector, model.preprocess, Path(data["data"]).name, f"{ap:.3f}", known or ""
        print(f"| {' | '.join(map(str, cells))} | {seconds:.1f} |", flush=True)
    print(
        f"\nFAIL: {', '.join(missed)}" if missed else f"\npass: at most {TOLERANCE} below known; faces {FACES} or more"
    )
    return 1 if missed else 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["MOT_CACHE_DIR"]:
        sys.exit(main())
