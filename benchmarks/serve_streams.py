"""Many RTSP streams in one `mot serve`, beside the stock script with a process for each.

    python benchmarks/serve_streams.py [--streams 32] [--model TERRACE.mot] [--peers DIR]

Needs $MOT_TEST_DATA, mediamtx and mosquitto. Without --model, one is distilled from the terrace's first 2,000 frames.
The streams go round its last 1,000, so whole rounds of any of them hold the same crossings as those of the file.
The cameras, their server and the broker run on the same cores as the service. Real cameras would cost those nothing, so
there are only a few, and several streams are read from each.
"""

import argparse
import json
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from markdown_rows import header, row
from served import DATA, FPS, TERRACE, Served, cameras, loopback, looped, services, write_terrace

import mot_cli
from mot_cli.service.history import History

SIZE, FIRST, LAST = (640, 512), 2001, 3000
ROUND_SECONDS = (LAST - FIRST + 1) / FPS
SETTLING_SECONDS, STOCK_SECONDS = 8, 15
ZONES = {f"line{at}": [[x, 0.0], [x, 1.0]] for at, x in enumerate((0.3, 0.5, 0.7))} | {
    "across": [[0.0, 0.65], [1.0, 0.65]]
}
MIN_TRACKED, MAX_MEGABYTES, MAX_COUNT_ERROR, MAX_DELAY = 0.97, 1500, 0.05, 1.0
FEEDS, FILE_ROUNDS = 8, 5
STOCK_MEGABYTES = 400  # a generous guess, by which no more processes are started than fit
# The stock script as it is, but that it writes a byte for each frame that it reads.
COUNTED_STOCK = """
import cv2, os, runpy, sys
class Capture:
    def __init__(self, source, open=cv2.VideoCapture):
        self.own = open(source)
        self.get = self.own.get
    def read(self):
        found = self.own.read()
        os.write(1, b"." * found[0])
        return found
cv2.VideoCapture, sys.argv = Capture, sys.argv[1:]
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def address(port: int, name: str) -> str:
    return str(loopback.address(port, path=f"cam{int(name.removeprefix('cam')) % FEEDS}"))


def crossings_of_file(clip: Path, model: Path, rounds: int) -> int:
    """For so many rounds, from the mean of several: which frames are detected differs, and with it a round's count."""
    longer, events = clip.with_name("rounds.mp4"), clip.with_name("events.jsonl")
    with ExitStack() as stack:
        list(
            islice(
                looped(clip, [str(longer)], stack), round((FILE_ROUNDS * ROUND_SECONDS + 2 * SETTLING_SECONDS) * FPS)
            )
        )
    mot_cli.track(source=longer, model=model, zones=ZONES, events=events)
    offsets = (json.loads(line)["offset"] - SETTLING_SECONDS for line in events.read_text().splitlines())
    return round(sum(0 <= offset < FILE_ROUNDS * ROUND_SECONDS for offset in offsets) * rounds / FILE_ROUNDS)


def ours(folder: Path, port: int, names: list[str], model: Path, rounds: int, expected: int) -> list[str]:
    """Prints its row, and returns the targets that it missed."""
    mqtt, served, seconds = loopback.free_port(), Served(folder), rounds * ROUND_SECONDS
    lines = [f"model = {json.dumps(str(model))}", "[zones]", *(f"{name} = {line}" for name, line in ZONES.items())]
    lines += [f'[camera.{name}]\nsource = "{address(port, name)}"' for name in names]
    (folder / "mot.toml").write_text("\n".join([*lines, f'[mqtt]\nurl = "mqtt://127.0.0.1:{mqtt}"\n']))

    def sample() -> np.ndarray:
        status = served.web("/api/cameras")
        totals = (sum(camera[name] for camera in status) for name in ("frames", "detections"))
        return np.array([time.monotonic(), served.cpu_seconds(), *totals])

    with services.broker(folder, mqtt), services.subscriber(mqtt) as heard:
        served.start()
        try:
            loopback.until(lambda: served.web.ask("/healthz")[0] == 200, 300)
            time.sleep(SETTLING_SECONDS)
            start, before, peak = time.time(), sample(), 0.0
            while time.time() < start + seconds:
                peak = max(peak, served.megabytes())
                time.sleep(0.5)
            wall, cpu, frames, detections = sample() - before
            time.sleep(SETTLING_SECONDS)  # the last crossings become sure
        finally:
            served.stop()
    arrived = {json.loads(text)["key"]: at for topic, text, at in reversed(heard) if topic.startswith("mot/events/")}
    delays = [arrived.get(key, np.inf) - at for key, at in served.decided.items() if 0 <= at - before[0] < seconds]
    counted = Counter(event.camera for _, event in History(folder / "events.db").between(start, start + seconds))
    counts, tracked = [counted[name] for name in names], frames / (wall * FPS * len(names))
    row(
        "`mot serve`",
        len(names),
        f"{tracked:.1%}",
        f"{detections / wall / len(names):.1f}",
        f"{1000 * cpu / frames:.2f}",
        f"{peak:,.0f}",
        f"{min(counts)} to {max(counts)}; the file has {expected}",
        f"{np.median(delays):.3f}, {max(delays):.3f}",
    )
    met = {
        "97% of frames tracked": tracked >= MIN_TRACKED,
        "under 1.5 GB": peak < MAX_MEGABYTES,
        "each camera's count within 5% of the file's": all(abs(n / expected - 1) <= MAX_COUNT_ERROR for n in counts),
        "each event at the broker within 1 s": max(delays) <= MAX_DELAY,
    }
    return [name for name, held in met.items() if not held]


def stock(folder: Path, port: int, names: list[str], peers: Path) -> None:
    names = names[: max(1, int(psutil.virtual_memory().available / 1e6 / STOCK_MEGABYTES))]
    words = [
        peers / "bin/python",
        "-c",
        COUNTED_STOCK,
        DATA / "peers/stock_pipeline.py",
        DATA / "models/yolox_nano.onnx",
    ]
    tallies, processes = [folder / f"{name}.frames" for name in names], []
    with ExitStack() as stack:
        for name, tally in zip(names, tallies, strict=True):
            command = [*words, address(port, name), folder / f"{name}.txt"]
            output = stack.enter_context(tally.open("wb"))
            processes.append(stack.enter_context(psutil.Popen(command, stdout=output, stderr=subprocess.DEVNULL)))
            stack.callback(processes[-1].kill)

        def sample() -> np.ndarray:
            cpu = sum(sum(process.cpu_times()[:2]) for process in processes)
            return np.array([time.monotonic(), cpu, sum(tally.stat().st_size for tally in tallies)])

        loopback.until(lambda: all(tally.stat().st_size for tally in tallies), 600)
        time.sleep(SETTLING_SECONDS)
        # Shared pages count once. The server may have dropped a reader that is too slow, which ends its process.
        memory = sum(process.memory_full_info().pss for process in processes if process.status() != "zombie") / 1e6
        before = sample()
        time.sleep(STOCK_SECONDS)
        wall, cpu, frames = sample() - before
    rate = frames / wall / len(names)
    row(
        "stock script",
        len(names),
        f"{rate / FPS:.1%}",
        f"{rate:.1f}",
        f"{1000 * cpu / frames:.2f}",
        f"{memory:,.0f}",
        "",
        "",
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--streams", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=2, help=f"of {ROUND_SECONDS:g} s each")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--peers", type=Path, metavar="DIR")
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder, port, names = Path(scratch), loopback.free_port(), [f"cam{n}" for n in range(given.streams)]
        model = given.model.resolve() if given.model else folder / "terrace.mot"
        if not given.model:
            words = [sys.executable, "-m", "mot_cli", "distill", "--data", str(TERRACE), "--frames", f"1:{FIRST - 1}"]
            mot_cli.export(json.loads(subprocess.check_output(words, stdin=subprocess.DEVNULL)), output=model)
        clip = write_terrace(folder / "clip.mp4", SIZE, FIRST, LAST)
        expected = crossings_of_file(clip, model, given.rounds)
        columns = "streams", "frames tracked", "detections/s a stream", "CPU ms a frame", "MB", "crossings a camera"
        header("", *columns, "s to MQTT: median, most")
        with loopback.server(folder, port), cameras(clip, port, names[:FEEDS]):
            missed = ours(folder, port, names, model, given.rounds, expected)
            if given.peers:
                stock(folder, port, names, given.peers)
    print(*(f"FAIL: {name}" for name in missed), sep="\n")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
