"""Does the KV260's C simulation detect as well as the INT8 model that it was compiled from?

    MOT_TEST_DATA=... python benchmarks/kv260.py [MODEL.mot ...]

Each model is an INT8 person detector, and is scored on frames 398-795 of PETS09-S2L1. By default they are the starter,
YOLOX-Nano and PicoDet-S, quantized on the frames before those.
"""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from mot_plugins.targets.kv260.estimate import CAVEAT, milliseconds

import mot_cli
from mot_cli.api import MAIN, Build, Model, NoOptions
from mot_cli.api.arrays import CLASS, ID, SCORE, Boxes, fit_image, to_tensor
from mot_cli.contracts import registry
from mot_cli.core.threads import in_order
from mot_cli.engines.selection import fastest_engines, latency
from mot_cli.formats.truth import read_truth
from mot_cli.media.location import locate
from mot_cli.media.sources import open_source
from mot_cli.metrics.ap import average_precision
from mot_cli.runtime.detection import FrameDetector

FIRST, LAST = 398, 795
MAX_GAP = 0.01


def measure(path: Path, sequence: Path, folder: Path) -> bool:
    target = registry.load("target", "kv260")(NoOptions())
    target.simulate = True
    model = target.choose(Model.from_bytes(path.read_bytes(), str(path)), latency)
    source = open_source(locate(sequence))
    frames = source.frames((FIRST, FIRST + 2))
    tensors = [to_tensor(fit_image(frame.image(), model.preprocess)[0], model.preprocess) for frame in frames]
    facts = target.build(Build(model, folder, tensors)).facts
    target.selftest(folder, tensors, facts)

    simulated = target.engines(folder, model, facts)
    engine, seconds = simulated()[MAIN], []
    for tensor in tensors:
        start = time.thread_time()
        engine(tensor)
        seconds.append(time.thread_time() - start)

    family = registry.load("detector", model.detector)
    detectors = [
        FrameDetector(family(model, family.Options()), engines, ["person"])
        for engines in (fastest_engines(model, "onnxruntime"), simulated)
    ]
    results = in_order(lambda frame: [detect(frame) for detect in detectors], source.frames((FIRST, LAST)))
    found = zip(*(boxes for _, boxes in results), strict=True)
    host, board = (average_precision(boxes, *labels(sequence))["AP50"] for boxes in found)
    passed = abs(host - board) <= MAX_GAP
    sizes = f"{facts['layers']} | {facts['weight_bytes'] / 1e6:.2f}"
    scores = f"{host:.4f} | {board:.4f} | {'pass' if passed else 'FAIL'}"
    print(f"| {path.stem} | {sizes} | {scores} | {min(seconds) * 1000:.0f} | {milliseconds(facts['cycles']):.1f} |")
    return passed


def labels(sequence: Path) -> tuple[list[Boxes], list[Boxes]]:
    """Each frame's scored boxes, and its ignored ones."""
    truth = read_truth(sequence / "gt/gt.txt")
    frames = [truth.between(number, number) for number in range(FIRST, LAST + 1)]
    columns = [*range(ID), SCORE, CLASS]
    scored: list[Boxes] = [frame.rows[frame.scored][:, columns] for frame in frames]
    return scored, [frame.rows[frame.distractor | frame.unsure][:, columns] for frame in frames]


def quantized(sequence: Path, folder: Path) -> Iterator[Path]:
    published = Path(os.environ["MOT_TEST_DATA"], "models")
    models = {"YOLOX-Nano": published / "yolox_nano.onnx", "PicoDet-S": published / "picodet_s_416_coco.onnx"}
    for name, model in {"starter": "starter", **models}.items():
        record = mot_cli.quantize(model=model, classes="person", data=sequence, frames=f"1:{FIRST - 1}", target="kv260")
        mot_cli.export(record, output=folder / f"{name}.mot")
        yield folder / f"{name}.mot"


def main() -> int:
    if "MOT_TEST_DATA" not in os.environ:
        sys.exit(__doc__)
    sequence = Path(os.environ["MOT_TEST_DATA"], "data/mot15/train/PETS09-S2L1")
    times = "simulation, ms | FPGA, ms (estimate)"
    print(f"| model | layers | weights, MB | AP50, INT8 | AP50, C simulation | within {MAX_GAP} | {times} |")
    print("|---|---|---|---|---|---|---|---|")
    passed = []
    with tempfile.TemporaryDirectory() as scratch:
        for path in map(Path, sys.argv[1:] or quantized(sequence, Path(scratch))):
            passed.append(measure(path, sequence, Path(tempfile.mkdtemp(dir=scratch))))
    print(f"\nThe last column: {CAVEAT}")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
