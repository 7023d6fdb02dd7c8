"""Memory over long runs, and the frame path's costs: `python benchmarks/live.py [SPEED]`.

Needs $MOT_TEST_DATA, mediamtx and Linux. Ten minutes of video are served at SPEED times real time (default 20).
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from markdown_rows import header, row

from mot_cli.contracts import registry
from mot_cli.core.corruption import parse_corruption
from mot_cli.media.corrupted import corrupt_image
from mot_cli.media.location import locate
from mot_cli.media.sources import open_source

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests/live"))
import loopback

DATA = Path(os.environ["MOT_TEST_DATA"])
PETS = DATA / "data/mot15/train/PETS09-S2L1"
FRAMES, VIDEO_SECONDS = 1_000_000, 600
MAX_GROWTH = 0.05


def resident(process: int | str = "self") -> float:
    """MB."""
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def report(what: str, early: float, late: float) -> None:
    row(what, f"{early:.0f} MB", f"{late:.0f} MB", "pass" if late <= early * (1 + MAX_GROWTH) else "FAIL")


def association() -> None:
    """Ten people at a time, each of whom stays for 100 frames."""
    tracker, lanes, early = registry.create_tracker(registry.DEFAULT_TRACKER, 25), np.arange(10), 0.0
    places = [(10.0 * ((step + 10 * lanes) % 100), 120.0 * lanes) for step in range(100)]
    scenes = [np.column_stack([x, y, x + 50, y + 100, np.full(10, 0.9)]) for x, y in places]
    for number in range(FRAMES):
        rows = tracker.update(scenes[number % 100], timestamp=number / 25)
        early = resident() if number == FRAMES // 5 else early
    report(f"association, {FRAMES:,} frames and {rows[:, 4].max():,.0f} ids", early, resident())


def stream(folder: Path, speed: float) -> None:
    images = (frame.image() for frame in open_source(locate(PETS)).frames((1, 200)))
    clip, port = loopback.write_clip(folder / "clip.mp4", images, (768, 576)), loopback.free_port()
    words = [
        sys.executable,
        "-m",
        "mot_cli",
        "track",
        loopback.address(port),
        "--model",
        DATA / "models/yolox_nano.onnx",
    ]
    words += ["-o", "t.csv", "--video", "v.mp4", "--blur", "--counts", "c.csv", "--zone", "gate=0.5,0,0.5,1"]
    with loopback.server(folder, port), loopback.camera(clip, port, speed):
        process = subprocess.Popen(words, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        try:
            loopback.until(lambda: (folder / "t.csv").exists())
            samples = []
            for _ in range(100):
                time.sleep(VIDEO_SECONDS / speed / 100)
                samples.append(resident(process.pid))
        finally:
            process.terminate()
        live = json.loads(process.communicate()[0])["live"]
    what = f"10 minutes of RTSP at {speed:g}x real time; {live['frames']:,} frames tracked, {live['dropped']:,} dropped"
    report(what, float(np.median(samples[15:25])), float(np.median(samples[-10:])))


def best_time(work: Callable[[], object]) -> str:
    times = []
    for _ in range(5):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return f"{min(times) * 1000:.1f} ms"


def costs() -> None:
    cv2.setNumThreads(1)
    image = np.asarray(cv2.resize(next(open_source(locate(PETS)).frames()).image(), (1920, 1080)), np.uint8)
    header("on one core", "a 1080p frame")
    for text in ("noise=0.1", "blur=2", "darkness=0.8", "compression=0.9"):
        row(f"`{text}`", best_time(partial(corrupt_image, image, parse_corruption(text), 1)))


if __name__ == "__main__":
    header("resident memory", "after a fifth", "at the end", "within 5%")
    association()
    with TemporaryDirectory() as scratch:
        stream(Path(scratch), float(sys.argv[1]) if sys.argv[1:] else 20)
    costs()
