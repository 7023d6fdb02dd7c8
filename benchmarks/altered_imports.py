"""Change the input that trained models want, at random, and see whether each then imports rightly or is refused.

An import that does not give the unchanged model's boxes is scored on real footage, against the unchanged model.
Run: MOT_TEST_DATA=... python benchmarks/altered_imports.py [DRAWS]
"""

import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from detectors import PETS, WIDER, samples

from mot_cli import MotError
from mot_cli.metrics.ap import average_precision
from mot_cli.models.importing import import_onnx
from mot_cli.models.lossless import rewritten
from mot_cli.models.predictions import detections

sys.path.append(str(Path(__file__).parents[1] / "tests/detectors"))
from altered import Wanted, altered

TOLERANCE = 0.02
FIRST_SEED = 100  # the proof's thresholds were chosen while looking at earlier ones
MODELS = {
    "yolox_nano": ("person", PETS),
    "others/nanodet_m_416": ("person", PETS),
    "others/yunet_n_640_640": ("face", WIDER),
}


def main(root: Path, draws: int, scratch: Path) -> int:
    print("| model | draws | exact | within 0.02 AP50 | refused | worse | worst loss |")
    print("|---|---|---|---|---|---|---|")
    worse = 0
    for name, (kind, data) in MODELS.items():
        source, frames = root / f"models/{name}.onnx", list(samples(root / "data", data, kind))
        original = import_onnx(source)

        def score(model, frames=frames, kind=kind):
            found = detections(rewritten(model, [kind], []), frames)
            return average_precision(found, [each.labels for each in frames], [each.ignored for each in frames])["AP50"]

        best, counts, losses = score(original), Counter[str](), [0.0]
        for seed in range(FIRST_SEED, FIRST_SEED + draws):
            wanted = Wanted.drawn(np.random.default_rng(seed))
            try:
                model = import_onnx(altered(source, original.preprocess, wanted, scratch / "altered.onnx"))
            except MotError:
                counts["refused"] += 1
                continue
            if wanted.is_met(model.preprocess, original.preprocess):
                counts["exact"] += 1
                continue
            losses.append(best - score(model))
            counts["worse" if losses[-1] > TOLERANCE else "near"] += 1
            print(f"{name}, {seed}: {wanted} is taken as {model.preprocess}: {-losses[-1]:+.3f}", file=sys.stderr)
        cells = [counts[verdict] for verdict in ("exact", "near", "refused", "worse")]
        print(f"| {Path(name).name} | {draws} | {' | '.join(map(str, cells))} | {max(losses):.3f} |", flush=True)
        worse += counts["worse"]
    print(f"\nFAIL: {worse} imports lose more than {TOLERANCE} AP50" if worse else "\npass: none is read wrongly")
    return 1 if worse else 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(os.environ["MOT_TEST_DATA"]), int(sys.argv[1]) if sys.argv[1:] else 40, Path(folder)))
