"""The loop that follows a camera or a stream, for `mot track` and for a bundle's `run`."""

import sys
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..core.arrays import Boxes, TrackRows
from ..core.machine import cores
from ..core.signals import on_stop
from ..core.spans import WHOLE, Span
from ..core.table import detection_rows, stack
from ..core.terminal import say
from ..core.threads import MAX_WORKERS, in_order
from ..counting.session import LiveCounting, Request
from ..formats.rows import RowWriter
from ..media.annotate import Recorder
from ..media.privacy import check_hides, veiled
from ..media.stream import LiveFrame, Stream
from .chain import Chain
from .outputs import Outputs, unused


@dataclass
class Outcome:
    size: tuple[int, int]
    frames: int = 0
    dropped: int = 0
    reconnections: int = 0
    seconds: float = 0.0
    files: list[str] = field(default_factory=list)
    counts: dict[str, Any] | None = None
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        line = f"{self.frames} frames in {self.seconds:.0f} s, {self.dropped} dropped"
        return line + (f", reconnections: {self.reconnections}" if self.reconnections else "")


def follow(stream: Stream, chain: Chain, outputs: Outputs, span: Span = WHOLE) -> Outcome:
    """Until SIGINT, SIGTERM, SIGHUP or the span's end. However it ends, the files are closed whole."""
    outcome, workers = Outcome(stream.size), min(cores(), MAX_WORKERS)
    room = threading.Semaphore(workers + 1)  # a frame that waited in the pipeline would be old when its turn came

    def detect(frame: LiveFrame | None) -> Boxes | None:
        return chain.detector(frame) if frame else None

    if outputs.blur:
        check_hides(chain.detector.classes)
    _warm_up(stream, chain, outputs)
    with on_stop(stream.stop), ExitStack() as opened:  # a second Ctrl-C does not cut the closing short
        sinks = _Sinks(opened, outputs, stream, chain, outcome)
        say("{}: {}x{} at {:.3g} frames/s; Ctrl-C ends the run".format(stream.name, *stream.size, stream.fps))
        start = time.monotonic()
        detected = opened.enter_context(closing(in_order(detect, stream.frames(room, span), workers)))
        opened.callback(stream.stop)
        for frame, boxes in detected:
            if frame and boxes is not None:
                sinks.write(frame, boxes, chain.step(frame, boxes))
                outcome.frames += 1
            elif sinks.counting:
                sinks.counting.wait(time.time())
            room.release()
        outcome.seconds = round(time.monotonic() - start, 2)
    outcome.dropped, outcome.reconnections = stream.dropped, stream.reconnections
    if sinks.counting:
        outcome.counts, outcome.notes = sinks.counting.totals(), sinks.counting.summary()
    return outcome


def _warm_up(stream: Stream, chain: Chain, outputs: Outputs) -> None:
    """Kernels load now, and not while frames are being dropped for it."""
    boxes = chain.detector(stream.first)
    nobody = chain.tracker.update([], timestamp=-1 / stream.fps)
    if chain.watch:
        chain.watch.see(stream.first, boxes)
    if outputs.counting:
        unwritten = Request({"any": [[0, 0], [1, 1]]})
        with closing(LiveCounting(unwritten, chain.detector.classes, stream.fps, stream.name)) as counting:
            counting.see(nobody, stream.size, time.time(), stream.first.image)


class _Sinks:
    """The open outputs, which `opened` closes."""

    def __init__(self, opened: ExitStack, outputs: Outputs, stream: Stream, chain: Chain, outcome: Outcome) -> None:
        def claim(name: Path) -> Path:
            path = unused(name)
            outcome.files.append(str(path.absolute()))
            return path

        classes = self.classes = chain.detector.classes
        self.blur = outputs.blur
        self.rows = RowWriter(sys.stdout, ".txt", classes) if outputs.stdout else None
        self.recorder = self.counting = None
        if outputs.rows:
            path = claim(outputs.rows)
            file = opened.enter_context(path.open("w", encoding="utf-8", newline=""))
            self.rows = RowWriter(file, path.suffix, classes, timed=True)
        if outputs.video:
            path = claim(outputs.video).absolute()  # FFmpeg would take the start of 09:30.mp4 for a protocol
            recorder = Recorder(path, classes, stream.size, stream.fps, chain.paired, outputs.blur, live=True)
            self.recorder = opened.enter_context(closing(recorder))
        if request := outputs.counting:
            if request.heatmap:
                request = replace(request, heatmap=claim(request.heatmap))
            self.counting = opened.enter_context(closing(LiveCounting(request, classes, stream.fps, stream.name)))

    def write(self, frame: LiveFrame, boxes: Boxes, rows: TrackRows) -> None:
        if self.rows:
            self.rows.write(stack([(frame.number, rows)]), frame.utc)
            self.rows.stream.flush()
        if self.counting:
            hidden = (rows, detection_rows(boxes)) if self.blur else (rows,)
            self.counting.see(rows, frame.kept_size, frame.utc, lambda: veiled(frame.image(), self.classes, *hidden))
        if self.recorder:
            self.recorder.add(frame.image(), rows, frame.timestamp or 0.0, detection_rows(boxes))
