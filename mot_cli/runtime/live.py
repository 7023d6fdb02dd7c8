"""Runs a pipeline on a camera or a stream, for `mot track` and for a bundle's `run`."""

import threading
import time
from contextlib import closing
from dataclasses import dataclass, field

from ..core.machine import cores
from ..core.signals import on_stop
from ..core.spans import WHOLE, Span
from ..core.terminal import say
from ..core.threads import MAX_WORKERS
from ..media.stream import Stream
from ..tracking.identity import WAIT_SECONDS
from .outputs import Outputs
from .pipeline import TIMED_FRAMES, Pipeline
from .sinks import Sinks


@dataclass
class Outcome:
    size: tuple[int, int]
    frames: int = 0
    detected: int = 0
    dropped: int = 0
    reconnections: int = 0
    seconds: float = 0.0
    files: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        line = f"{self.frames} frames in {self.seconds:.0f} s, {self.dropped} dropped"
        line += f", {self.detected} detected" if self.detected < self.frames else ""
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
        if time.monotonic() - latest > WAIT_SECONDS:
            pipeline.settle()
        if pipeline.counter:
            pipeline.counter.wait(time.monotonic() - latest)

    pipeline.warm_up(stream.first, outputs.counting.zones if outputs.counting else None)
    with (
        on_stop(stop),  # outermost, so that a second Ctrl-C does not cut the closing short
        closing(Sinks(outputs, pipeline.classes, stream.fps, stream.name, pipeline.paired, hurried)) as sinks,
        closing(pipeline.run_live(stream.frames(room, span), room.release, idle, workers)) as results,
    ):
        pipeline.counter = sinks.counting
        pipeline.rate_after = TIMED_FRAMES // 2
        say("{}: {}x{} at {:.3g} frames/s; Ctrl-C ends the run".format(stream.name, *stream.size, stream.fps))
        start = latest = time.monotonic()
        try:
            for result in results:
                sinks.write(result)
                outcome.detected += result.detected
                outcome.frames, latest = outcome.frames + 1, time.monotonic()
                sinks.check_wanted()
        finally:
            stream.stop()
            pipeline.settle()
            if pipeline.counter:
                pipeline.counter.finish()
        outcome.seconds = round(time.monotonic() - start, 2)
    outcome.dropped, outcome.reconnections, outcome.files = stream.dropped, stream.reconnections, sinks.files
    return outcome
