"""The one frame loop: pictures in; detections, tracks and events out."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import BOX_COLUMNS, CLASS, DETECTION, FRAME, ID, SCORE, Boxes, TrackRows
from ..core.errors import MotError
from ..core.table import Basis, embeddings_of, rounded_tracks
from ..core.threads import in_order
from ..media.frames import Frame, Missing
from .detection import FrameDetector
from .drift import sure_score
from .guard import Found, Guard

if TYPE_CHECKING:
    import supervision

    from ..counting.counter import Counter
    from ..counting.events import Event
    from ..media.sources import Source
    from ..tracking.binder import Binder
    from ..tracking.tracker import Tracker

TIMED_FRAMES, RATE_SLACK = 16, 1.15


@dataclass(frozen=True, slots=True)
class Result:
    """What one frame gave."""

    frame: Frame
    """Its `number`, from 1, its `timestamp` and its `image()`."""
    detections: Boxes
    """(N, 6): x1, y1, x2, y2, score, class index. A model's embeddings follow in further columns."""
    tracks: TrackRows
    """(N, 8): x1, y1, x2, y2, id, score, class index, detection index (-1 if predicted)."""
    events: "list[Event]"
    """The crossings, entries and exits that this frame has made sure."""
    basis: Basis
    """Which model found the boxes, and whether they can be trusted."""
    classes: tuple[str, ...]

    def to_supervision(self) -> "supervision.Detections":
        """The tracks, with `tracker_id`, and with `class_name` and `detection` in `data`."""
        try:
            import supervision
        except ModuleNotFoundError:
            raise MotError("to_supervision needs that package; run: pip install supervision") from None
        kinds, ids, used = (self.tracks[:, column].astype(int) for column in (CLASS, ID, DETECTION))
        return supervision.Detections(
            xyxy=self.tracks[:, :ID].copy(),
            confidence=self.tracks[:, SCORE].copy(),
            class_id=kinds,
            tracker_id=ids,
            data={"class_name": np.array(self.classes)[kinds], "detection": used},
        )


class Detection(Protocol):
    """The part of a pipeline that finds boxes. `Guard` is the one for a compressed model."""

    def detect(self, frame: Frame) -> Found:
        """Called on several threads at once, a few frames ahead of `review`."""

    def review(self, found: Found) -> list[Found]:
        """Called for each frame in turn. Returns the frames that are now final, in order."""

    def finish(self) -> list[Found]:
        """The frames that are still held back."""

    @property
    def status(self) -> str | None:
        """Whether a compressed model has agreed with its original."""


class Unguarded:
    """Boxes that nothing needs to check."""

    status = None

    def __init__(self, boxes_in: Callable[[Frame], Boxes]) -> None:
        self.boxes_in = boxes_in

    def detect(self, frame: Frame) -> Found:
        return Found(frame, self.boxes_in(frame))

    def review(self, found: Found) -> list[Found]:
        return [found]

    def finish(self) -> list[Found]:
        return []


def detection_by(
    detector: FrameDetector,
    original: FrameDetector | None,
    fps: float,
    recording: "Source | None" = None,
    *,
    paced: bool = False,
    pixels: bool = False,
    basis: Basis = Basis.COMPRESSED,
) -> Detection:
    """A detector, guarded if it has an original. Of a `recording`, a doubtful stretch is done again.

    `paced` is for a camera, which does not wait. `pixels` says that the tracker needs the frames' pictures.
    `basis` is that of the frame before, when a run goes on from an earlier one.
    """
    if original is None:
        return Unguarded(detector)
    again = None if recording is None else lambda first, last: recording.frames((first, last))
    sure, takes_over = sure_score(original.detector), not detector.settings.allow_drift
    return Guard(
        detector,
        original,
        fps,
        sure,
        again=again,
        keep_pixels=pixels,
        paced=paced,
        takes_over=takes_over,
        taught=detector.detector.model.taught,
        basis=basis,
    )


class Pipeline:
    """Takes each frame through detection, a tracker, a binder and a counter. All but the first may be left out.

    Files, streams, bundles and `mot bench` use `run` or `step`, and so does `mot_cli.Pipeline` for a user's pictures.
    `motion` holds the camera's motion by frame number, where a file gives it.
    """

    def __init__(
        self,
        detection: Detection,
        classes: Sequence[str],
        fps: float,
        tracker: "Tracker | None" = None,
        binder: "Binder | None" = None,
        counter: "Counter | None" = None,
        motion: Mapping[int, ArrayLike] | None = None,
        rounds: bool = True,
    ) -> None:
        self.detection, self.classes, self.fps = detection, tuple(classes), fps
        self.tracker, self.binder, self.counter, self.motion = tracker, binder, counter, motion or {}
        self.rounds = rounds
        """Whether tracks are rounded as a model's boxes are. Those from a file may be in any unit, and are not."""
        self.rate_after: int | None = None
        """If the stated frame rate may be wrong, the number of frames after which their timestamps give it."""
        self._times: deque[float] = deque(maxlen=TIMED_FRAMES)

    @property
    def paired(self) -> tuple[int, int] | None:
        """The class indices of bound bodies and parts."""
        return (self.binder.body, self.binder.part) if self.binder else None

    def step(self, frame: Frame) -> list[Result]:
        """One frame, on the caller's thread. Only a recording's guard holds frames back; else this gives one result."""
        return [self._follow(found) for found in self.detection.review(self.detection.detect(frame))]

    def run(
        self,
        frames: Iterable[Frame | None],
        after: Frame | None = None,
        last: int | None = None,
        idle: Callable[[], None] = lambda: None,
        workers: int | None = None,
    ) -> Generator[Result, None, None]:
        """Many frames, overlapped: a thread decodes, a pool detects, and the caller's thread does the rest in order.

        For a recording, `after` is the frame before the first, and `last` the number of the last, if that is known.
        Each number that is skipped then gives a LOST result.
        A live source gives None while it waits for a frame, and `idle` is then called.
        """
        for found in self._detected(frames, idle, workers):
            if after is not None:
                yield from self._lost(after, found.frame)
                after = found.frame
            yield self._follow(found)
        if after is not None and last:
            time = None if after.timestamp is None else after.timestamp + (last + 1 - after.number) / self.fps
            yield from self._lost(after, Missing(last + 1, time, after.size))

    def _lost(self, before: Frame, after: Frame) -> Iterator[Result]:
        """The frames that damage has cost, spread evenly over the time between two that it has not."""
        gap = after.number - before.number
        for back in range(gap - 1, 0, -1):
            time = after.timestamp
            if time is not None:
                time -= back * (1 / self.fps if before.timestamp is None else (time - before.timestamp) / gap)
            frame = Missing(after.number - back, time, after.size)
            yield self._follow(Found(frame, np.empty((0, BOX_COLUMNS)), Basis.LOST))

    def _detected(
        self, frames: Iterable[Frame | None], idle: Callable[[], None], workers: int | None
    ) -> Iterator[Found]:
        with closing(in_order(lambda frame: frame and self.detection.detect(frame), frames, workers)) as detected:
            for _, found in detected:
                if found:
                    yield from self.detection.review(found)
                else:
                    idle()
        yield from self.detection.finish()

    def _follow(self, found: Found) -> Result:
        frame, boxes, time = found.frame, found.boxes, found.frame.timestamp
        rows, events, vectors = np.empty((0, FRAME)), [], embeddings_of(boxes)
        if self.rate_after and time is not None:
            self._learn_rate(time, self.rate_after)
        if self.tracker:
            image = frame.image() if self.tracker.needs_pixels and not isinstance(frame, Missing) else None
            motion = self.motion.get(frame.number)
            seen = boxes[:, :BOX_COLUMNS]
            rows = self.tracker.update(seen, timestamp=time, frame=image, embeddings=vectors, motion=motion)
            rows = rounded_tracks(rows) if self.rounds else rows
        if self.binder:
            rows = self.binder.update(rows, timestamp=time, embeddings=vectors)
        if self.counter:
            offset = (frame.number - 1) / self.fps if time is None else time
            events = self.counter.update(rows, boxes, frame.size, offset, frame.utc, found.basis)
        return Result(frame, boxes, rows, events, found.basis, self.classes)

    def _learn_rate(self, time: float, after: int) -> None:
        """Else the waits between a slow source's frames would pass for outages. The median leaves real ones out."""
        self._times.append(time)
        step = median_low(b - a for a, b in pairwise(self._times)) if len(self._times) >= after else 0
        if step > 0 and not 1 / RATE_SLACK < step * self.fps < RATE_SLACK:
            self.fps = 1 / step
            for part in (self.tracker, self.binder, self.counter):
                if part:
                    part.set_rate(self.fps)
