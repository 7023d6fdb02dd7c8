"""The time that `mot track` takes besides its frames: in the first run on a machine, and in later ones.

    MOT_TEST_DATA=../shared python benchmarks/start_up.py

It tracks one frame of 1080p. The wall time is that of the whole process less that of the frame, so it includes the file
of tracks and the exit. The CPU time includes the frame too.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

from markdown_rows import header, row

SHARED = Path(os.environ.get("MOT_TEST_DATA", "../shared")).resolve()
VIDEO, YOLOX = SHARED / "data/mot17/train/MOT17-09-FRCNN/video.mp4", SHARED / "models/yolox_nano.onnx"
COMPILING_SECONDS, LATER_SECONDS = 6.0, 0.5
ROUNDS = 5
RATES = count(10)  # each run states another frame rate, so that the cache has no answer


def seconds(folder: str, kernels: str, *flags: str) -> tuple[float, float]:
    """Wall and CPU."""
    line = ["mot_cli", "track", str(VIDEO), "--frames", "1:1", "--fps", str(next(RATES)), "-o", "tracks.txt", *flags]
    settings = os.environ | {"MOT_CACHE_DIR": f"{folder}/cache", "NUMBA_CACHE_DIR": f"{folder}/{kernels}"}
    settings.pop("PYTHONDONTWRITEBYTECODE", None)  # pip compiles an install's Python files, but not a checkout's
    settings.setdefault("PYTHONPYCACHEPREFIX", f"{folder}/bytecode")
    start, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run(
        [sys.executable, "-m", *line],
        cwd=folder,
        env=settings,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode or "from the cache" in done.stderr:
        sys.exit(done.stderr)
    wall = time.perf_counter() - start - 1 / json.loads(done.stdout)["metrics"]["fps"]
    return wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def main() -> None:
    missed = False

    def report(what: str, wall: float, cpu: float, limit: float) -> None:
        nonlocal missed
        missed |= wall > limit
        row(what, f"{wall:.2f}", f"{cpu:.2f}", f"under {limit:g} s" + ": MISSED" * (wall > limit))

    header("run", "wall seconds", "CPU seconds", "target")
    with tempfile.TemporaryDirectory() as folder:
        yolox = "--model", str(YOLOX)
        cases = {"YOLOX-Nano": yolox, "the starter": (), "the starter on OpenVINO": ("--engine", "openvino")}
        later = {}
        for name, flags in cases.items():
            seconds(folder, "kernels", *flags)  # imports the model and times the engines
            runs = [seconds(folder, "kernels", *flags) for _ in range(ROUNDS)]
            later[name] = [statistics.median(each) for each in zip(*runs, strict=True)]
        first = seconds(folder, "no-kernels", *yolox)
        wall, cpu = (ours - usual for ours, usual in zip(first, later["YOLOX-Nano"], strict=True))
        report("compiling, in the first run", wall, cpu, COMPILING_SECONDS)
        for name, (wall, cpu) in later.items():
            report(f"a later run, with {name}", wall, cpu, LATER_SECONDS)
    sys.exit(missed)


if __name__ == "__main__":
    main()
