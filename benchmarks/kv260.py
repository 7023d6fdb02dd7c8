"""The KV260's engine: each detector's cycles in Verilator, its accuracy in the emulator, and Yosys's figures.

    MOT_TEST_DATA=... python benchmarks/kv260.py [DISTILLED.mot]

The starter, YOLOX-Nano, PicoDet-S and a distilled model are quantized on frames 1-397 of PETS09-S2L1, and scored on
every fourth frame after them. The last is distilled on those first frames, unless it is given. This needs Verilator
and Yosys, on the PATH or where .ci/run puts them.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

from mot_plugins.targets.kv260 import synthesis
from mot_plugins.targets.kv260.estimate import milliseconds

import mot_cli
from mot_cli.api import MAIN, Build, Model, NoOptions
from mot_cli.api.arrays import CLASS, ID, SCORE, Boxes, fit_image, to_tensor
from mot_cli.contracts import registry
from mot_cli.core.threads import in_order
from mot_cli.engines.selection import fastest_engines
from mot_cli.formats.truth import read_truth
from mot_cli.media.location import locate
from mot_cli.media.sources import open_source
from mot_cli.metrics.ap import average_precision
from mot_cli.runtime.detection import FrameDetector

FIRST, LAST, STEP = 398, 795, 4
TOOLS = Path(__file__).resolve().parents[1] / "build/hardware/bin"
MAX_GAP, MAX_FORMULA_ERROR = 0.01, 0.1
MAX_MS = {"starter": 4.8, "YOLOX-Nano": 8.4, "distilled": 2.5}


def make(folder: Path, *words: str) -> subprocess.CompletedProcess[str]:
    """All bundles share a build folder, so the Verilog is compiled once."""
    command = ["make", "-s", f"BUILD={folder.parent / 'build'}", *words]
    variables = os.environ | {"PATH": f"{os.environ['PATH']}{os.pathsep}{TOOLS}"}
    return subprocess.run(command, cwd=folder / "hls", env=variables, stdout=subprocess.PIPE, text=True)


def measure(name: str, model: Model, sequence: Path, folder: Path) -> bool:
    target = registry.load("target", "kv260")(NoOptions())
    target.simulate = True
    source = open_source(locate(sequence))
    (frame,) = source.frames((FIRST, FIRST))
    tensor = to_tensor(fit_image(frame.image(), model.preprocess)[0], model.preprocess)
    facts = target.build(Build(model, folder, [tensor])).facts
    done = make(folder, "sim")
    cycles = max(map(int, re.findall(r"(\d+) cycles", done.stdout)), default=0)

    emulated = target.engines(folder, model, facts)
    engine, seconds = emulated()[MAIN], []
    for _ in range(3):
        start = time.thread_time()
        engine(tensor)
        seconds.append(time.thread_time() - start)
    family = registry.load("detector", model.detector)
    detectors = [
        FrameDetector(family(model, family.Options()), engines, ["person"])
        for engines in (fastest_engines(model, "onnxruntime"), emulated)
    ]
    frames = islice(source.frames((FIRST, LAST)), 0, None, STEP)
    results = in_order(lambda frame: [detect(frame) for detect in detectors], frames)
    found = zip(*(boxes for _, boxes in results), strict=True)
    host, board = (average_precision(boxes, *labels(sequence))["AP50"] for boxes in found)

    ms, most = milliseconds(cycles), MAX_MS.get(name)
    in_time = most is None or ms <= most
    times = f"{ms:.2f} | {most or ''}{'' if in_time else ': MISSED'} | {milliseconds(facts['cycles']):.2f}"
    size, exact = f"{model.preprocess.width}x{model.preprocess.height}", "FAIL" if done.returncode else "yes"
    print(f"| {name} | {size} | {exact} | {times} | {host:.3f} | {board:.3f} | {min(seconds) * 1000:.0f} |", flush=True)
    close = abs(host - board) <= MAX_GAP and abs(facts["cycles"] - cycles) <= MAX_FORMULA_ERROR * cycles
    if not close:
        print(f"FAIL: for {name}, the emulator's AP50 or the formula's time is too far off")
    return not done.returncode and in_time and close


def labels(sequence: Path) -> tuple[list[Boxes], list[Boxes]]:
    """Each frame's scored boxes, and its ignored ones."""
    truth = read_truth(sequence / "gt/gt.txt")
    frames = [truth.between(number, number) for number in range(FIRST, LAST + 1, STEP)]
    columns = [*range(ID), SCORE, CLASS]
    scored: list[Boxes] = [frame.rows[frame.scored][:, columns] for frame in frames]
    return scored, [frame.rows[frame.distractor | frame.unsure][:, columns] for frame in frames]


def synthesize(folder: Path) -> bool:
    (script := folder / "lib/mot_plugins/targets/kv260").mkdir(parents=True)
    shutil.copy(synthesis.__file__, script)
    done = make(folder, "synth")
    names, figures, limits = zip(*re.findall(r"(.+): (\S+) \(.* (\S+)\)", done.stdout), strict=True)
    print(f"\n| | {' | '.join(names)} |\n|{'---|' * (len(names) + 1)}")
    print(f"| synthesized | {' | '.join(figures)} |\n| limit | {' | '.join(limits)} |")
    if done.returncode:
        print("FAIL: the engine is over a limit")
    return not done.returncode


def main() -> int:
    if "MOT_TEST_DATA" not in os.environ:
        sys.exit(__doc__)
    shared = Path(os.environ["MOT_TEST_DATA"])
    sequence = shared / "data/mot15/train/PETS09-S2L1"
    footage = {"classes": "person", "data": sequence, "frames": f"1:{FIRST - 1}", "target": "kv260"}
    models = {
        "starter": "starter",
        "YOLOX-Nano": shared / "models/yolox_nano.onnx",
        "PicoDet-S": shared / "models/picodet_s_416_coco.onnx",
        "distilled": sys.argv[1] if sys.argv[1:] else None,
    }
    times = "ms, simulated | target | ms, formula"
    print(f"| model | input | bit-exact | {times} | AP50, INT8 | AP50, emulator | emulator, ms here |\n|{'---|' * 9}")
    passed = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, given in models.items():
            earlier = None if given else mot_cli.distill(**footage)
            record = mot_cli.quantize(earlier, model=given, method="ptq", enforce=False, **footage)
            mot_cli.export(record, output=(path := Path(scratch, f"{name}.mot")))
            passed.append(measure(name, Model.from_bytes(path.read_bytes(), name), sequence, Path(scratch, name)))
        passed.append(synthesize(Path(scratch, name)))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
