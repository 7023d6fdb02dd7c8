"""Does every detector give a Jetson Nano bundle, and an NCS2 bundle that the real MYRIAD compiler accepts?

    MOT_TEST_DATA=... python benchmarks/boards.py MYRIAD_PYTHON [NAME ...]

Each has its usual input size, fitted to PETS09-S2L1. An architecture that comes without weights has its initial ones.
"""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

from markdown_rows import header, row

import mot_cli
from mot_cli.api import Model, MotError
from mot_cli.contracts import registry
from mot_cli.core.terminal import show_summaries

IMPORTED = ("yolox_nano.onnx", "picodet_s_416_coco.onnx", "ultraface_rfb_640.onnx", "mtcnn")


def models(shared: Path, folder: Path, wanted: list[str]) -> Iterator[tuple[str, str, Path]]:
    for name in IMPORTED:
        if name in wanted or not wanted:
            yield name, "imported", shared / "models" / name
    for name, family in registry.working("detector"):
        if name in IMPORTED or (wanted and name not in wanted):
            continue
        if packaged := family.packaged():
            yield name, "packaged", packaged
        elif model := family.create(["face" if family.own_size else "person"]):
            (folder / "model.mot").write_bytes(model.to_bytes())
            yield name, "initial", folder / "model.mot"


def summary(model: Path, source: Path, bundle: Path, **options: str) -> str:
    with redirect_stderr(StringIO()) as text, redirect_stdout(text):
        mot_cli.deploy(model=model, source=source, output=bundle, **options)
    return text.getvalue()


def main(python: str, wanted: list[str]) -> bool:
    shared, passed = Path(os.environ["MOT_TEST_DATA"]), True
    source = shared / "data/mot15/train/PETS09-S2L1/video.avi"
    show_summaries()
    header("detector", "weights", "input", "error in FP16", "largest value", "Nano bundle", "MYRIAD, MB compiled")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for title, weights, model in models(shared, folder, wanted):
            try:
                summary(model, source, folder / "nano", target="jetson", board="nano")
                text = summary(model, source, folder / "ncs2", target="ncs2", check_with=python)
            except MotError as error:
                row(title, weights, "", "", "", f"FAIL: {error}", "")
                passed = False
                continue
            error, peak, size = (
                list(map(float, re.findall(pattern, text)))
                for pattern in (r"FP16 by ([\d.]+)%", r"reach (\d+)", r"([\d.]+) MB compiled")
            )
            steps = Model.from_bytes((folder / "ncs2/model.mot").read_bytes()).preprocess
            shape = f"{steps.width}x{steps.height}"
            row(title, weights, shape, f"{max(error):.2f}%", f"{max(peak):.0f}", "yes", f"{sum(size):.1f}")
    return passed


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1], sys.argv[2:]))
