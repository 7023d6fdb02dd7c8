"""Where a frame's time goes. `bench` runs this as a process for each engine: JSON on stdin, and JSON on stdout."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import ParamSpec, TypeVar

import numpy as np
import psutil

from ..contracts import registry
from ..core.detection_settings import MIN_SCORE, DetectionSettings
from ..core.errors import reported
from ..core.model import Model
from ..media.frames import Frame, Picture
from ..media.location import locate
from ..media.sources import open_source
from ..media.tensors import Feeder
from ..runtime.detection import FrameDetector
from ..runtime.pipeline import Pipeline, Unguarded
from .costs import Timing, TimingRequest
from .detector import frame_detector

P = ParamSpec("P")
R = TypeVar("R")

DECODE, CONVERT, INFERENCE, BOXES, ASSOCIATION = STAGES = (
    "decode",
    "scale and convert",
    "inference",
    "boxes",
    "association",
)
PERCENTILES = (50, 90, 99)


def measure(request: TimingRequest, engine: str) -> Timing:
    """Run the pipeline one frame at a time with a clock on each part, and then overlapped, as `mot track` does."""
    model, settings = Model.from_bytes(Path(request["model"]).read_bytes()), DetectionSettings.read(request["settings"])
    source, span = open_source(locate(request["source"])), request["span"]
    detector = frame_detector(model, model.classes, request["detector_options"], engine, settings)
    lap = dict.fromkeys(STAGES, 0.0)

    def timed(stage: str, function: Callable[P, R]) -> Callable[P, R]:
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            start = time.perf_counter()
            result = function(*args, **kwargs)
            lap[stage] += time.perf_counter() - start
            return result

        return call

    def frames() -> Iterator[Frame]:
        return islice(source.frames((span[0], span[1])), request["most"])

    def pipeline(finder: FrameDetector) -> Pipeline:
        tracker = registry.create_tracker(request["tracker"], source.fps, **request["tracker_options"])
        return Pipeline(Unguarded(finder), model.classes, source.fps, tracker)

    def in_memory(frame: Frame) -> Frame:
        return Picture(frame.number, frame.timestamp, frame.image())

    engines = {name: timed(INFERENCE, each) for name, each in detector.engines().items()}
    clocked = FrameDetector(detector.detector, lambda: engines, None, MIN_SCORE, settings)
    clocked.feeder = lambda steps: timed(CONVERT, Feeder(steps))
    pipeline(clocked).step(next(frames()))  # loads the kernels

    laps, serial, coming = [], pipeline(clocked), frames()
    assert serial.tracker
    serial.tracker.update = timed(ASSOCIATION, serial.tracker.update)  # type: ignore[method-assign]
    while True:
        lap.update(dict.fromkeys(STAGES, 0.0))
        if (frame := timed(DECODE, lambda: next(coming, None))()) is None:
            break
        if frame.planes() is None or detector.detector.own_size:  # a cascade's own scaling counts among the boxes
            frame = timed(CONVERT if frame.planes() else DECODE, in_memory)(frame)
        before = sum(lap.values())
        timed(BOXES, serial.step)(frame)
        lap[BOXES] -= sum(lap.values()) - before - lap[BOXES]  # what no other part has claimed
        laps.append([lap[stage] * 1000 for stage in STAGES])

    stamps = []
    for _ in pipeline(detector).run(frames()):
        stamps.append(time.perf_counter())
        if len(stamps) == len(laps):
            memory = psutil.Process().memory_info().rss / 1e6

    table = np.array(laps[1:] or laps)  # the first lap includes opening the source and skipping to the range
    times = dict(zip(STAGES, table.T, strict=True)) | {"total": table.sum(1)}
    spread = {
        stage: {"mean": float(values.mean()), **{f"p{p}": float(np.percentile(values, p)) for p in PERCENTILES}}
        for stage, values in times.items()
    }
    fps = (len(stamps) - 1) / (stamps[-1] - stamps[0]) if len(stamps) > 1 else 1000 / spread["total"]["mean"]
    return {"frames": len(laps), "ms": spread, "fps": fps, "memory_mb": memory}


if __name__ == "__main__":
    with reported("mot bench"):
        json.dump(measure(json.load(sys.stdin), sys.argv[1]), sys.stdout)
