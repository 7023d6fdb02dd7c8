"""How long `mot report` takes and how large its page is, for a long video and a large sweep, and a tenth of each.

python benchmarks/report.py
"""

import os
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import av
import numpy as np
from markdown_rows import header, row

import mot_cli
from mot_cli.core.records import Record
from mot_cli.datasets.scene.sequence import FPS, write_sequence

LOOP = 100  # frames that are rendered, and then repeated
MAX_SECONDS, MAX_KB = 10, 1000


def long_run(minutes: int, model: str) -> list[Record]:
    """The scene in a loop, tracked from its own labels. Every turn of the loop switches ids."""
    loops, folder = minutes * 60 * FPS // LOOP, Path(f"{minutes} minutes")
    (folder / "gt").mkdir(parents=True)
    with av.open("scene/video.mp4") as short, av.open(str(folder / "video.mp4"), "w") as long:
        original = short.streams.video[0]
        stream, length = long.add_stream_from_template(original), original.duration or 0
        packets = [(bytes(each), each.pts, each.dts, each.is_keyframe) for each in short.demux(original) if each.size]
        for loop, (data, pts, dts, is_key) in product(range(loops), packets):
            packet = av.Packet(data)
            packet.pts, packet.dts = (pts or 0) + loop * length, (dts or 0) + loop * length
            packet.stream, packet.time_base, packet.is_keyframe = stream, original.time_base, is_key
            long.mux(packet)
    once = np.loadtxt("scene/gt/gt.txt", delimiter=",")
    rows = np.tile(once, (loops, 1))
    rows[:, 0] += np.repeat(np.arange(loops) * LOOP, len(once))
    np.savetxt(folder / "gt/gt.txt", rows, "%g", ",")
    (folder / "seqinfo.ini").write_text(f"[Sequence]\nframeRate={FPS}\nseqLength={loops * LOOP}\n")
    tracked = mot_cli.track(source=folder, detections=folder / "gt/gt.txt", tracker="bytetrack")
    return [mot_cli.evaluate(tracked) | {"model": model}]  # so that the original model is run too


def sweep(compressors: int, models: list[str]) -> list[Record]:
    """Of invented figures, with 10 cells for each compressor."""
    random, records = np.random.default_rng(0), []
    for at in range(compressors):
        ms = random.uniform(1, 30)
        accuracy = random.uniform(0.6, 0.9) * (1 - 0.5 / ms)
        for tracker, noise in product(("bytetrack", "ocsort"), (0, 0.05, 0.1, 0.2, 0.3)):
            cell = {"study": "study.toml", "detector": "starter", "compressor": f"method {at}", "tracker": tracker}
            metrics = {"AP50": accuracy * (1 - noise), "HOTA": accuracy * (1 - noise) * random.uniform(65, 70)}
            record = {"version": 1, "sweep": cell | {"corrupt": f"noise={noise}"}, "model": models[at % len(models)]}
            records.append(record | {"metrics": metrics | {"latency_ms": ms}})
    return records


def main() -> None:
    write_sequence(Path("scene"), LOOP)
    settings = {"model": "starter", "data": "scene", "frames": "1:40", "criterion": "l1", "strategy": "uniform"}
    pruned = [mot_cli.prune(ratio=ratio, recovery="none", **settings)["model"] for ratio in (0.1, 0.3)]
    inputs = {f"{minutes} minutes of video": long_run(minutes, pruned[0]) for minutes in (6, 60)}
    inputs |= {f"a sweep of {10 * count} cells": sweep(count, pruned) for count in (5, 50)}
    mot_cli.report(inputs["6 minutes of video"])  # loads the libraries
    header("input", "processor seconds", "page, kB")
    passed = True
    for name, records in inputs.items():
        start = time.process_time()
        mot_cli.report(records, context=mot_cli.Context(no_cache=True))
        seconds, size = time.process_time() - start, Path("report.html").stat().st_size / 1000
        row(name, f"{seconds:.2f}", f"{size:.0f}")
        passed &= seconds < MAX_SECONDS and size < MAX_KB
    print(f"\n{'pass' if passed else 'FAIL'}: each under {MAX_SECONDS} s and {MAX_KB} kB")
    sys.exit(not passed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MOT_CACHE_DIR"] = scratch
        os.chdir(scratch)
        main()
