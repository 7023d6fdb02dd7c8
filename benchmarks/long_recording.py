"""Memory and cache for an hour of video against a minute, and a run that is killed and goes on.

    MOT_TEST_DATA=... python benchmarks/long_recording.py [MINUTES]

The video is PETS09-S2L1 at 384x288 and 25 frames/s, in a loop. `mot track` runs the starter, writes rows and counts.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from fractions import Fraction
from pathlib import Path

import av

FPS, SIZE = 25, (384, 288)
MAX_GROWTH, MAX_CACHE_MB = 1.2, 60
OUTPUTS = ["-o", "tracks.txt", "--counts", "counts.csv", "--zone", "middle=0.5,0,0.5,1"]


def write_minute(path: Path) -> None:
    with av.open(f"{os.environ['MOT_TEST_DATA']}/data/mot15/train/PETS09-S2L1/video.avi") as source:
        pictures = [frame.reformat(*SIZE, "yuv420p") for frame in source.decode(video=0)]
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", FPS, {"g": "50", "preset": "veryfast", "bf": "0"})
        stream.width, stream.height = SIZE
        for number in range(60 * FPS):
            picture = pictures[number % len(pictures)]
            picture.pts, picture.time_base = number, Fraction(1, FPS)
            container.mux(stream.encode(picture))
        container.mux(stream.encode())


def write_loop(minute: Path, minutes: int, path: Path) -> None:
    with av.open(str(path), "w") as container:
        for turn in range(minutes):
            with av.open(str(minute)) as source:
                stream = container.streams[0] if turn else container.add_stream_from_template(source.streams[0])
                for packet in (packet for packet in source.demux() if packet.size):
                    packet.pts = packet.dts = packet.pts + round(turn * 60 / packet.time_base)
                    packet.stream = stream
                    container.mux(packet)


def track(video: Path, cache: Path, kill: bool = False) -> tuple[dict, float, float]:
    """The record, and the megabytes of peak memory and of the cache. `kill` ends it once it has stored some chunks."""
    command = [sys.executable, "-m", "mot_cli", "track", video, "--engine", "openvino", "--no-stdin", *OUTPUTS]
    variables = os.environ | {"MOT_CACHE_DIR": str(cache)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=video.parent, env=variables) as process:
        while kill and max((path.stat().st_size for path in cache.glob("checkpoints/*")), default=0) < 200_000:
            time.sleep(0.05)
        if kill:
            process.kill()
        record, usage = json.loads(process.stdout.read() or "{}"), os.wait4(process.pid, 0)[2]
    return record, usage.ru_maxrss / 1e3, sum(path.stat().st_size for path in cache.rglob("*") if path.is_file()) / 1e6


def main() -> int:
    minutes = int(sys.argv[1]) if sys.argv[1:] else 60
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        write_minute(folder / "1.mp4")
        for length in 4, minutes:
            write_loop(folder / "1.mp4", length, folder / f"{length}.mp4")
        whole = track(folder / "4.mp4", folder / "whole")[0]  # it also compiles the kernels
        track(folder / "4.mp4", folder / "killed", kill=True)
        same = track(folder / "4.mp4", folder / "killed")[0]["tracks"] == whole["tracks"]
        results = {length: track(folder / f"{length}.mp4", folder / f"cache{length}") for length in (1, minutes)}
    print("| minutes | frames | peak memory, MB | cache, MB |\n|---|---|---|---|")
    for length, (record, memory, stored) in results.items():
        print(f"| {length} | {record['frames'][1]:,} | {memory:.0f} | {stored:.1f} |")
    checks = {
        f"memory grows by at most {MAX_GROWTH}x": results[minutes][1] <= MAX_GROWTH * results[1][1],
        f"the cache holds under {MAX_CACHE_MB} MB": results[minutes][2] < MAX_CACHE_MB,
        "a killed run goes on to the same tracks": same,
    }
    for text, ok in checks.items():
        print("PASS" if ok else "FAIL", text)
    return not all(checks.values())


if __name__ == "__main__":
    sys.exit(main())
