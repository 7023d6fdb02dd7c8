"""`mot_cli.Pipeline`: the frame loop, for a program that has its own pictures."""

import math
import time
from collections.abc import Sequence
from contextlib import closing
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .core.arrays import Image
from .core.detection_settings import split_keywords
from .core.errors import MotError
from .core.files import Place
from .core.records import Record
from .core.spans import ASSUMED_FPS
from .core.terminal import warn
from .formats.overwrites import check_outputs
from .media.frames import Picture, check_size, scaled
from .runtime import pipeline as runtime
from .runtime.outputs import Outputs
from .runtime.sinks import Sinks
from .steps.binder import BinderChoice
from .steps.counting import ZonesGiven, request_for
from .steps.live import LiveChoice, check_live
from .steps.tracker import TrackerChoice
from .workspace.context import Context

if TYPE_CHECKING:
    from .counting.events import Event
    from .counting.intervals import Counts


class Pipeline:
    """Pictures in; detections, tracks and events out. It gives what `mot track` gives for a stream of them.

        pipeline = mot_cli.Pipeline(model="door.mot", fps=25, zones={"door": [[0.2, 0.6], [0.8, 0.6]]})
        for image in frames:
            result = pipeline.update(image)
            print(result.tracks, result.events)
        print(pipeline.counts)

    The keywords are those of `mot_cli.track` for a live source; further ones are detection settings, such as `tiles`,
    and the tracker's options. If any names a file to write, call `close` at the end, or use it in a `with` block.
    """

    def __init__(
        self,
        record: Record | None = None,
        *,
        model: Place | None = None,
        classes: str | Sequence[str] | None = None,
        fps: float | None = None,
        tracker: str | None = None,
        appearance: Place | None = None,
        binder: str | None = None,
        camera_motion: Place | None = None,
        zones: ZonesGiven = None,
        output: Place | None = None,
        video: Place | None = None,
        blur: bool = False,
        counts: Place | None = None,
        events: Place | None = None,
        heatmap: Place | None = None,
        every: float | None = None,
        context: Context | None = None,
        **given: object,
    ) -> None:
        if not isinstance(record, dict | None):
            raise MotError(f"the first argument is the record of an earlier stage; give {record!r} by its keyword")
        self._context = context = context or Context()
        record, (settings, options) = record or {}, split_keywords(given)
        unsuited = {name: options.pop(name, None) for name in ("offline", "corrupt", "part_model", "detections")}
        check_live(unsuited | {"part_model": unsuited["part_model"] or (not model and record.get("part_model"))})
        self.fps: float = context.setting("fps", fps, configured=False) or ASSUMED_FPS
        self._rate_known = fps is not None
        self._request = None
        if zones or counts or events or heatmap or context.setting("zones", None, record):
            self._request = request_for(zones, counts, heatmap, every, record, context, events)
        rows, picture = (Path(path) if path else None for path in (output, video))
        writes = self._request if counts or events or heatmap else None
        self._outputs = Outputs(rows, picture, blur or bool(record.get("blur")), writes)
        check_outputs(self._outputs.files, [model, appearance, *record.get("inputs", ())])
        chosen = TrackerChoice.of(
            tracker, options, record, context, camera_motion, offline=False, appearance=appearance
        )
        with context.cache.in_use():
            bound = BinderChoice.of(binder, record, context)
            self._choice = LiveChoice.of(model, classes, settings, chosen, bound, record, context)
        self.classes: tuple[str, ...] = self._choice.detector.classes
        """The names that class indices stand for."""
        self._loop: runtime.Pipeline | None = None
        self._sinks: Sinks | None = None
        self._last: Picture | None = None
        self._utc_at_zero: float | None = None
        self._settled: list[Event] = []
        self._closed = False

    def update(self, image: Image, *, timestamp: float | None = None) -> runtime.Result:
        """Take the next picture: uint8, height x width x 3, blue, green, red.

        `timestamp` is in seconds, on any clock; without one, 1 / fps has passed. The model is fitted to the first
        picture, and later ones of another size are scaled to that, so that boxes and zones keep their coordinates.
        """
        frame = self._frame(image, timestamp)
        self._loop = self._loop or self._start(frame)
        (result,) = self._loop.step(frame)
        self._last = frame
        result.events, self._settled = self._settled + result.events, []
        if self._sinks:
            self._sinks.write(result, lent=True)
        return result

    @property
    def counts(self) -> "Counts":
        """The totals if the pictures ended now, by zone and class, as a record's `counts`."""
        counter = self._loop and self._loop.counter
        self._settled += self._loop.settle() if self._loop else []
        return counter.counts if counter else {zone: {} for zone in (self._request.zones if self._request else ())}

    def close(self) -> "list[Event]":
        """End the run and close its files. Returns the events that were not yet sure, such as the last exits."""
        loop, closed, self._closed = self._loop, self._closed, True
        if closed or not (loop and self._sinks):
            return []
        with closing(self._sinks):
            return self._settled + loop.settle() + loop.counter.finish() if loop.counter else []

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _frame(self, image: Image, timestamp: float | None) -> Picture:
        if self._closed:
            raise MotError("this pipeline is closed; make a new one")
        if not (isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,) and image.size):
            found = f"{image.dtype} of shape {image.shape}" if isinstance(image, np.ndarray) else type(image).__name__
            raise MotError(f"a picture is a (height, width, 3) uint8 array in blue, green, red; this is {found}")
        check_size(image.shape[1], image.shape[0], "the picture")
        last = self._last
        before = None if last is None else (last.number - 1) / self.fps if last.timestamp is None else last.timestamp
        if timestamp is None and last and last.timestamp is not None:
            timestamp = last.timestamp + 1 / (self._loop.fps if self._loop else self.fps)
        elif timestamp is None and not (last or self._rate_known):
            warn(f"the frame rate is unknown, so {self.fps:g} is assumed; give fps, or a timestamp with each picture")
        elif timestamp is not None:
            if not (isinstance(timestamp, Real) and math.isfinite(timestamp)):
                raise MotError(f"timestamp must be a number of seconds, not {timestamp!r}")
            if before is not None and timestamp < before:
                raise MotError(
                    f"time ran backwards, from {before} s to {timestamp} s; use a new pipeline for a new clip"
                )
            timestamp = float(timestamp)
        frame = Picture(last.number + 1 if last else 1, timestamp, scaled(image, last.size if last else None))
        if self._outputs.rows or self._outputs.counting:  # files date their rows, as those of a camera do
            seconds = (frame.number - 1) / self.fps if timestamp is None else timestamp
            self._utc_at_zero = time.time() - seconds if self._utc_at_zero is None else self._utc_at_zero
            frame.utc = self._utc_at_zero + seconds
        return frame

    def _start(self, first: Picture) -> runtime.Pipeline:
        with self._context.cache.in_use():
            timed = self._rate_known or first.timestamp is not None
            loop = self._choice.pipeline(first, self.fps, False, self._context, self._outputs.hides_faces, timed)
        loop.rate_after = None if self._rate_known else 2
        self._sinks = Sinks(self._outputs, self.classes, self.fps, "pipeline", loop.paired)
        loop.counter = self._sinks.counting
        if (request := self._request) and not loop.counter:
            from .counting.counter import Counter

            loop.counter = Counter(request.zones, self.classes, self.fps, request.camera, point=request.point)
        return loop
