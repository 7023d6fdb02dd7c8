"""An estimate of a cascade's frame rate on the KV260. Nothing is synthesized, and no board is used.

    MOT_TEST_DATA=... python benchmarks/kv260_cascade.py [MODEL.mot]

The model is an INT8 cascade for 640x480; by default `mtcnn-lite`, quantized on the first images of WIDER FACE.
The frames are the images of WIDER FACE val, fitted to that size.
The FPGA's cycles come from the loop counters of the C simulation, and the ARM's time from this processor's.

The counters are played back with each FIFO at its depth, so stalls count. The ARM's time is that of the real host code
and the default tracker here, times 25. That factor is a judgement for a Cortex-A53 at 1.33 GHz: sbc-bench lists such a
core as 4.5 times slower than one of a Zen 5 EPYC in 7-Zip and 11 times in memcpy, and vector code and Python lose more
on an in-order core. The last row shows how wrong the factor may be.

With three workers, three frames are in flight and queue for each kernel and for Python's lock. The fourth core is left
for capture and decoding, which are not counted. Contention for DDR and the cache is not modelled.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from markdown_rows import header, row
from mot_plugins.detectors.mtcnn.form import ONET, PNET, RNET, SIDES
from mot_plugins.detectors.mtcnn.host.pyramid import Pyramid
from mot_plugins.detectors.mtcnn.host.search import Search
from mot_plugins.targets.kv260 import estimate, streaming, streaming_host, writer
from mot_plugins.targets.kv260.simulation import Simulation
from mot_plugins.targets.kv260.streaming import counters
from mot_plugins.targets.kv260.streaming.pipeline import Pipeline
from mot_plugins.targets.kv260.streaming.planner import plan
from numpy.typing import NDArray

import mot_cli
from mot_cli.api import Model
from mot_cli.api.arrays import Image, fit_image
from mot_cli.api.engines import fastest_engines
from mot_cli.contracts import registry

FRAMES = {"typical": 50, "busy": 90, "busiest": 100}  # percentiles of the pixels cropped for R-Net and O-Net
SLOWDOWN = 25  # of a Cortex-A53 at 1.33 GHz
COPY_BYTES_A_MS = 1.3e6  # memcpy on such a core; cleaning the cache is taken to cost as much again
SYNC_MS = 0.05  # one call to XRT for a cache operation
WORKERS = 3  # of the four cores; the other captures and decodes
REPEATS = 100
MAX_SLOWDOWN = 1000
GOAL_FPS = 60
PAPER = {
    PNET: estimate.Resources(24_312, 26_764, 5, 0, 162),
    RNET: estimate.Resources(28_959, 33_700, 35.5, 0, 191),
    ONET: estimate.Resources(25_608, 37_178, 86, 0, 149),
    "system": estimate.Resources(91_292, 115_497, 126.5, 16, 502),
}
PAPER_MS = {PNET: 0.035, RNET: 0.810, ONET: 3.525}


@dataclass
class Counted:
    """A kernel in the C simulation, and what one frame has asked of it."""

    simulation: Simulation
    pipeline: Pipeline
    items: int = 0
    launches: int = 0
    compute: int = 0
    memory: int = 0
    transfer_ms: float = 0
    answers: list[NDArray[np.int8]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.unit = self.simulation.open(self.pipeline.kernel)

    def write(self, buffer: str, offset: int, data: NDArray[Any]) -> None:
        self.transfer_ms += SYNC_MS + 2 * data.nbytes / COPY_BYTES_A_MS
        self.unit.write(buffer, offset, data)

    def run(self, *scalars: int) -> None:
        self.unit.run(*scalars)
        cycles, _ = counters.last_launch(self.simulation, self.pipeline)
        if cycles is None:
            sys.exit(f"{self.pipeline.stage.name} deadlocks")
        self.items, self.launches, self.compute = self.items + scalars[0], self.launches + 1, self.compute + cycles
        self.memory += self.pipeline.ddr_cycles(int(self.unit.read(streaming_host.RECORDS, 0, 4).view("<u4")[0]))

    def read(self, buffer: str, offset: int, size: int) -> NDArray[np.int8]:
        self.transfer_ms += SYNC_MS + 2 * size / COPY_BYTES_A_MS
        self.answers.append(self.unit.read(buffer, offset, size))
        return self.answers[-1]


class Instant:
    """Gives a frame's answers again at once, which leaves only the host's own work to time."""

    def __init__(self, counted: Counted) -> None:
        self.answers = cycle(counted.answers)

    def write(self, buffer: str, offset: int, data: NDArray[Any]) -> None: ...

    def run(self, *scalars: int) -> None: ...

    def read(self, buffer: str, offset: int, size: int) -> NDArray[np.int8]:
        return next(self.answers)


def on_arm(*works: Callable[[], object]) -> list[float]:
    """Milliseconds for each. They take turns, so that a disturbance falls on all alike."""
    times = np.zeros((REPEATS, len(works)))
    for repeat, which in np.ndindex(times.shape):
        start = time.thread_time()
        works[which]()
        times[repeat, which] = time.thread_time() - start
    return list(np.median(times, axis=0) * 1000 * SLOWDOWN)


def overlapped(frame_ms: float, shared_ms: Sequence[float]) -> float:
    """Frames a second, by mean value analysis. Each kernel, and Python's lock, serves one frame while others queue."""
    served, queued = np.array(shared_ms), np.zeros(len(shared_ms))
    for workers in range(1, WORKERS + 1):
        waits = served * queued
        rate = workers / (frame_ms + waits.sum())
        queued = rate * (served + waits)
    return float(1000 * rate)


def candidates(search: Search) -> dict[str, NDArray[Any]]:
    proposed = search.proposed()
    return {RNET: proposed, ONET: search.refined(proposed)}


def int8_lite() -> Model:
    data = Path(os.environ["MOT_TEST_DATA"], "data/widerface")
    record = mot_cli.quantize(model="mtcnn-lite", data=data, frames="1:40", method="ptq", max_drop=1, target="kv260")
    with tempfile.TemporaryDirectory() as folder:
        mot_cli.export(record, output=(path := Path(folder, "lite.mot")))
        return Model.from_bytes(path.read_bytes(), str(path))


def chosen_frames(model: Model, options: Any) -> Iterator[Image]:
    paths = sorted(Path(os.environ["MOT_TEST_DATA"], "data/widerface/WIDER_val").rglob("*.jpg"))
    engines, loads = fastest_engines(model, "onnxruntime")(), []

    def frame(path: Path) -> Image:
        return fit_image(np.asarray(cv2.imread(str(path))), model.preprocess)[0]

    for path in paths:
        found = candidates(Search(model, options, engines, frame(path)))
        loads.append(sum(len(boxes) * SIDES[name] ** 2 for name, boxes in found.items()))
    order = np.argsort(loads, kind="stable")
    return (frame(paths[order[(len(paths) - 1) * share // 100]]) for share in FRAMES.values())


def frame_times(
    model: Model, options: Any, image: Image, units: Mapping[str, Counted], facts: Mapping[str, Any]
) -> dict[str, float]:
    faces = Search(model, options, streaming_host.engines(units, facts), image).faces(0)

    def search() -> Search:
        return Search(model, options, instant, image)

    instant = streaming_host.engines({name: Instant(unit) for name, unit in units.items()}, facts)
    found, pyramid, sheet = candidates(search()), search().pyramid, tuple(model.head["sheet"])
    tracker = mot_cli.create_tracker(fps=GOAL_FPS)
    levels, crops, whole, tracking = on_arm(
        lambda: list(Pyramid(image, options.min_face, options.factor).sheets(sheet)),
        lambda: [pyramid.crops(boxes, SIDES[name]) for name, boxes in found.items()],
        lambda: search().faces(0),
        lambda: tracker.update(faces),
    )
    rest = max(whole - levels - crops, 0)
    arm = {
        "ARM: pyramid and mosaic, ms": levels,
        "ARM: crops, ms": crops,
        "ARM: NMS, boxes and Python, ms": rest,
        "ARM: tracking, ms": tracking,
        "ARM: transfers, ms": sum(unit.transfer_ms for unit in units.values()),
    }
    cycles = {f"FPGA: {name} compute, ms": unit.compute for name, unit in units.items()}
    cycles["FPGA: memory, ms"] = sum(unit.memory for unit in units.values())
    cycles["control: launches, ms"] = estimate.LAUNCH_CYCLES * sum(unit.launches for unit in units.values())
    times = arm | {step: estimate.milliseconds(count) for step, count in cycles.items()}
    frame = sum(times.values())  # Eq. 5, over the three stages
    host, kernels = levels + crops + rest + tracking, [times[f"FPGA: {name} compute, ms"] for name in units]

    def rate(slowdown: float) -> float:
        scale = slowdown / SLOWDOWN
        return overlapped(frame + host * (scale - 1), [*kernels, (rest + tracking) * scale])

    enough = [slowdown for slowdown in range(MAX_SLOWDOWN) if rate(slowdown) >= GOAL_FPS]
    counts = {"R-Net candidates": units[RNET].items, "O-Net candidates": units[ONET].items, "faces": len(faces)}
    rates = {
        "frames/s, one at a time": 1000 / frame,
        f"frames/s, {WORKERS} workers": rate(SLOWDOWN),
        f"ARM slowdown that leaves {GOAL_FPS} frames/s": max(enough, default=0),
    }
    return {**counts, **times, "one frame, ms": frame, **rates}


def resources(pipelines: list[Pipeline]) -> bool:
    rows = {each.stage.name: each.rows() for each in pipelines}
    ours = {name: estimate.Resources(*amounts.values()) for name, amounts in estimate.facts(rows).items()}
    ours["system"] = estimate.total(each.resources for own in rows.values() for each in own)
    header("estimate (paper's Table 2)", *estimate.UNITS)
    for name, theirs in PAPER.items():
        row(name, *(f"{a} ({b})" for a, b in zip(ours[name].cells(), theirs.cells(), strict=True)))
    header("estimate, ms", "one item alone", "each further item", "paper's Table 3, a call")
    for each in pipelines:
        times = (estimate.milliseconds(cycles) for cycles in (each.latency, each.interval))
        row(each.stage.name, *times, PAPER_MS[each.stage.name])
    return all(getattr(ours["system"], unit) < getattr(PAPER["system"], unit) for unit in ("lut", "bram", "dsp"))


def main() -> int:
    if len(sys.argv) > 2 or "MOT_TEST_DATA" not in os.environ:
        sys.exit(__doc__)
    cv2.setNumThreads(1)
    model = Model.from_bytes(Path(sys.argv[1]).read_bytes(), sys.argv[1]) if sys.argv[1:] else int8_lite()
    options, pipelines = registry.load("detector", model.detector).Options(), plan(streaming.stages(model))
    print(estimate.CAVEAT)
    smaller = resources(pipelines)
    with tempfile.TemporaryDirectory() as folder:
        design = streaming.assemble(pipelines, {name: [] for name in SIDES})
        writer.write(design, Path(folder))
        simulation = Simulation(Path(folder), design.kernels, ("-O1", *counters.FLAGS))
        frames = [
            frame_times(model, options, image, {p.stage.name: Counted(simulation, p) for p in pipelines}, design.facts)
            for image in chosen_frames(model, options)
        ]
    header(f"estimate, ARM {SLOWDOWN}x slower", *FRAMES)
    for step in frames[0]:
        row(step, *(f"{frame[step]:.{2 if step.endswith('ms') else 0}f}" for frame in frames))
    fast = all(frame[f"frames/s, {WORKERS} workers"] >= GOAL_FPS for frame in frames[:2])
    print(f"\nestimated under the paper's LUT, BRAM and DSP: {'pass' if smaller else 'FAIL'}")
    print(f"estimated at {GOAL_FPS} frames/s on the typical and the busy frame: {'pass' if fast else 'FAIL'}")
    return 0 if smaller and fast else 1


if __name__ == "__main__":
    sys.exit(main())
