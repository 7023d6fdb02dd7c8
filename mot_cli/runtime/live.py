"""Runs a pipeline on a camera or a stream, for `mot track` and for a bundle's `run`."""

import threading
import time
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from ..core.arrays import FRAME
from ..core.machine import cores
from ..core.signals import on_stop
from ..core.spans import WHOLE, Span
from ..core.terminal import say
from ..core.threads import MAX_WORKERS
from ..media.stream import Stream
from .outputs import Outputs
from .pipeline import TIMED_FRAMES, Pipeline
from .sinks import Sinks


@dataclass
class Outcome:
    size: tuple[int, int]
    frames: int = 0
    dropped: int = 0
    reconnections: int = 0
    seconds: float = 0.0
    files: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        line = f"{self.frames} frames in {self.seconds:.0f} s, {self.dropped} dropped"
        return line + (f", reconnections: {self.reconnections}" if self.reconnections else "")


def follow(stream: Stream, pipeline: Pipeline, outputs: Outputs, span: Span = WHOLE) -> Outcome:
    """Until SIGINT, SIGTERM, SIGHUP or the span's end. However it ends, the files are closed whole.

    If `outputs` asks for counts, the pipeline is given the counter that writes them.
    """
    outcome, workers = Outcome(stream.size), min(cores(), MAX_WORKERS)
    stops: list[bool] = []
    room = threading.Semaphore(workers + 1)  # a frame that waited in the pipeline would be old when its turn came

    def stop() -> None:
        stops.append(True)
        stream.stop()

    def hurried() -> bool:
        return bool(stops)

    def idle() -> None:
        if pipeline.counter:
            pipeline.counter.wait(time.monotonic() - latest)
        room.release()

    _warm_up(stream, pipeline, outputs)
    with (
        on_stop(stop),  # outermost, so that a second Ctrl-C does not cut the closing short
        closing(Sinks(outputs, pipeline.classes, stream.fps, stream.name, pipeline.paired, hurried)) as sinks,
        closing(pipeline.run(stream.frames(room, span), idle=idle, workers=workers)) as results,
    ):
        pipeline.counter = sinks.counting
        pipeline.rate_after = TIMED_FRAMES // 2
        say("{}: {}x{} at {:.3g} frames/s; Ctrl-C ends the run".format(stream.name, *stream.size, stream.fps))
        start = latest = time.monotonic()
        try:
            for result in results:
                sinks.write(result)
                outcome.frames, latest = outcome.frames + 1, time.monotonic()
                room.release()
                sinks.check_wanted()
        finally:
            stream.stop()
            if pipeline.counter:
                pipeline.counter.finish()
        outcome.seconds = round(time.monotonic() - start, 2)
    outcome.dropped, outcome.reconnections, outcome.files = stream.dropped, stream.reconnections, sinks.files
    return outcome


def _warm_up(stream: Stream, pipeline: Pipeline, outputs: Outputs) -> None:
    """Kernels load now, and not while frames are being dropped for it."""
    pipeline.detection.detect(stream.first)
    if pipeline.tracker:
        pipeline.tracker.update([], timestamp=-1 / stream.fps)
    if outputs.counting:
        from ..counting.counter import Counter

        Counter(outputs.counting.zones, pipeline.classes, stream.fps).update(np.empty((0, FRAME)), None, stream.size, 0)
