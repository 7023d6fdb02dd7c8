"""What a pipeline is made of when its frames are not stored: for a camera, a stream or a user's own pictures."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import MotError
from ..core.files import Place
from ..core.records import Record, advance
from ..core.spans import Span
from ..core.terminal import summarise, warn
from ..runtime.outputs import Outputs
from ..workspace.context import Context
from . import models
from .binder import BinderChoice
from .detector import DetectorChoice
from .tracker import TrackerChoice

if TYPE_CHECKING:
    from ..media.frames import Frame
    from ..runtime.detection import FrameDetector
    from ..runtime.pipeline import Pipeline

_OF_RECORDINGS = ("source_digest", "source_bytes", "frames", "fps", "detections", "tracks", "unbound", "part_model")


@dataclass(frozen=True)
class LiveChoice:
    detector: DetectorChoice
    tracker: TrackerChoice
    binder: BinderChoice | None
    _opened: "dict[object, tuple[FrameDetector, FrameDetector | None]]" = field(default_factory=dict, compare=False)
    """The pipelines of frames of one size share their engines."""

    @classmethod
    def of(
        cls,
        model: Place | None,
        classes: str | Sequence[str] | None,
        settings: Mapping[str, object],
        tracker: TrackerChoice,
        binder: BinderChoice | None,
        record: Record,
        context: Context,
    ) -> "LiveChoice":
        digest = models.find(model, record, context) or models.require(None, None, context)
        kept = (binder or models).classes_for(models.load(digest, context), classes, record, context)
        detector = DetectorChoice.of(digest, kept, context.detection(settings, record), record, context)
        return cls(detector, tracker, binder)

    def pipeline(
        self, first: "Frame", fps: float, paced: bool, context: Context, hides_faces: bool = False, timed: bool = True
    ) -> "Pipeline":
        """With the model fitted to the first frame. `paced` is for a camera, which does not wait for the detector."""
        from ..runtime.pipeline import Pipeline, detection_by
        from ..runtime.schedule import Schedule

        running = replace(self.detector, settings=self.detector.settings.for_run(hides_faces, timed))
        if (key := (first.size, running.settings)) not in self._opened:
            model = self.detector.fitted(first.size, context)
            self._opened[key] = running.open(model, first, context, self.tracker.min_score)[:2]
        (detector, original), classes = self._opened[key], self.detector.classes
        detection = detection_by(detector, original, fps, paced=paced)
        binder = self.binder.create(fps, classes) if self.binder else None
        tracker, schedule = self.tracker.create(fps), Schedule.of(detector, fps)
        motion, identity = self.tracker.motions(), self.tracker.appearance.create(classes, live=True)
        return Pipeline(detection, classes, fps, tracker, binder, motion=motion, schedule=schedule, identity=identity)


def check_live(given: Mapping[str, object]) -> None:
    """`given` are the values of flags that only a recording can honour."""
    if flags := [flag for flag, value in given.items() if value]:
        raise MotError(f"{flags[0]} needs a recording, not a camera or a stream; leave it out, or record a clip")


def track_live(
    source: str,
    choice: LiveChoice,
    span: Span,
    fps: float | None,
    certificate: Path | None,
    outputs: Outputs,
    record: Record,
    context: Context,
) -> Record:
    from ..media.connection import request_for
    from ..media.stream import Stream
    from ..runtime.live import follow

    with Stream(request_for(source, certificate), fps) as stream:
        if not (outputs.rows or outputs.video or outputs.counting):
            warn("a live source's tracks are not kept, unless -o, --video, --counts or --events names a file")
        pipeline = choice.pipeline(stream.first, stream.fps, True, context, outputs.hides_faces)
        outcome = follow(stream, pipeline, outputs, span)

    counter, drift = pipeline.counter, pipeline.detection.status
    title = f"track: {stream.name}, {outcome}" + (f"; against the original model: {drift}" if drift else "")
    summarise("\n  ".join([title, *(counter.summary() if counter else ())]))
    record = advance(choice.detector.note(record), **dict.fromkeys(_OF_RECORDINGS), source=stream.name)
    record = choice.tracker.note(choice.binder.note(record) if choice.binder else advance(record, binder=None))
    return advance(
        record,
        live=asdict(outcome),
        certificate=certificate and str(certificate.absolute()),
        counts=counter and counter.counts,
        counted=counter and dict(counter.counted),
        metrics={"fps": round(outcome.frames / max(outcome.seconds, 0.01), 1)} | ({"drift": drift} if drift else {}),
    )
