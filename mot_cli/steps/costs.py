"""What a model and a tracker cost on this machine: time, operations and size."""

from typing import TypedDict

from ..core.model import Model
from ..core.options import Value, plain
from ..core.records import Record
from ..core.spans import Span
from ..workspace.context import Context
from . import models
from .clips import Clip
from .detector import DetectorChoice
from .tracker import TrackerChoice

FRAMES = 40
DETECTION = ("scale and convert", "inference", "boxes")  # decoding is the footage's cost, not the model's


class TimingRequest(TypedDict):
    """What `timing.measure` takes, as JSON for another process."""

    source: str
    span: Span
    most: int | None
    model: str
    detector_options: dict[str, Value]
    settings: dict[str, Value]
    tracker: str
    tracker_options: dict[str, Value]


class Timing(TypedDict):
    frames: int
    ms: dict[str, dict[str, float]]
    """By stage, the mean and some percentiles."""
    fps: float
    memory_mb: float


class Costs:
    """Times each model once, and each tracker once on its boxes, on one core. No timing comes from the cache."""

    def __init__(self, clip: Clip, context: Context) -> None:
        self.clip, self.context = clip, context
        self._detection: dict[str, tuple[str, dict[str, float]]] = {}
        self._known: dict[str, dict[str, Value]] = {}

    def of(self, record: Record) -> dict[str, Value]:
        """The metrics of a record's model, as it is fitted to this footage, and tracker."""
        key = repr([record.get(name) for name in ("model", "tracker", "options")])
        if key not in self._known:
            self._known[key] = self._measure(record)
        return self._known[key]

    def _measure(self, record: Record) -> dict[str, Value]:
        from ..engines.selection import BUNDLED, engines_for

        digest, context, settings = record["model"], self.context, self.context.detection({}, record)
        detector = DetectorChoice.of(digest, record["classes"], settings, record, context)
        ready = detector.fitted(None if self.clip.varied else self.clip.open().shape, context)
        request = timing_request(
            detector, ready, TrackerChoice.of(None, {}, record, context), self.clip, FRAMES, context
        )
        if digest in self._detection:
            own = _medians(request, self._detection[digest][0])
        else:
            found = {engine: _medians(request, engine) for engine in engines_for(ready, BUNDLED)}
            _, own = self._detection[digest] = min(found.items(), key=lambda entry: entry[1]["inference"])
        engine, shared = self._detection[digest]
        latency = sum(shared[part] for part in DETECTION) + own["association"]
        times = {"latency_ms": round(latency, 3), "inference_ms": round(shared["inference"], 3)}
        return {**times, "latency_engine": engine, **models.measures(ready)}


def _medians(request: TimingRequest, engine: str) -> dict[str, float]:
    from .timing import measure

    return {part: times["p50"] for part, times in measure(request, engine)["ms"].items()}


def timing_request(
    detector: DetectorChoice, ready: Model, tracker: TrackerChoice, clip: Clip, most: int | None, context: Context
) -> TimingRequest:
    """`ready` is the detector's model, fitted to the clip."""
    return {
        "source": str(clip.location.path),
        "span": clip.span,
        "most": most,
        "model": str(context.cache.path(context.cache.put(ready.to_bytes()))),
        "detector_options": plain(detector.options),
        "settings": detector.settings.fields,
        "tracker": tracker.name,
        "tracker_options": plain(tracker.options),
    }
