"""The process in which `bench` times one engine: a JSON request on stdin, and the result on stdout."""

import json
import sys
import time
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from ..contracts import registry
from ..core.arrays import Tensor
from ..core.errors import reported
from ..core.model import Model
from ..core.threads import in_order
from ..engines.selection import fastest_engines
from ..media.frames import Frame
from ..media.location import locate
from ..media.sources import open_source
from ..media.tensors import Feeder
from ..runtime.pipeline import FrameDetector, track_frame
from ..runtime.tiles import Tile

STAGES = ("decode", "scale and convert", "inference", "boxes", "association")
PERCENTILES = (50, 90, 99)


def measure(request: dict[str, Any]) -> dict[str, Any]:
    model = Model.from_bytes(Path(request["model"]).read_bytes())
    source = open_source(locate(request["source"]))
    family = registry.load("detector", model.detector)
    detector = family(model, family.Options(**request["detector_options"]))
    open_engines, feeder = fastest_engines(model, request["engine"]), Feeder(model.preprocess)
    inference = 0.0

    def timed(engine: Any) -> Any:
        def call(tensor: Tensor) -> Any:
            nonlocal inference
            start = time.perf_counter()
            maps = engine(tensor)
            inference += time.perf_counter() - start
            return maps

        return call

    def frames() -> Iterator[Frame]:
        return islice(source.frames(tuple(request["span"])), request["most"])

    def tracker() -> Any:
        return registry.create_tracker(request["tracker"], source.fps, **request["tracker_options"])

    engines = {name: timed(engine) for name, engine in open_engines().items()}
    whole, first = FrameDetector(detector, lambda: engines, tiles=request["tiles"]), next(frames())
    track_frame(tracker(), first, whole(first))  # loads the kernels

    laps, active, marks = [], tracker(), [time.perf_counter()]
    for frame in frames():
        if frame.planes() is None:
            frame.image()
        marks.append(time.perf_counter())
        inference = 0.0
        if detector.own_size or whole.tiles > 1:  # their own scaling and cropping count among "boxes"
            converted = Tile(frame, frame.image())
            marks.append(time.perf_counter())
            boxes = whole(converted)
        else:
            tensor, at = feeder(frame)
            marks.append(time.perf_counter())
            boxes = at.to_source(detector.detect(engines, tensor))
        marks += [marks[-1] + inference, time.perf_counter()]
        track_frame(active, frame, boxes)
        marks.append(time.perf_counter())
        laps.append([(after - before) * 1000 for before, after in pairwise(marks)])
        marks = [time.perf_counter()]

    active, stamps = tracker(), []
    for frame, boxes in in_order(FrameDetector(detector, open_engines, tiles=whole.tiles), frames()):
        track_frame(active, frame, boxes)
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
        json.dump(measure(json.load(sys.stdin)), sys.stdout)
