"""What a model and a tracker cost on this machine: time, operations and size."""

from typing import Any

from ..core.errors import MotError
from ..core.machine import engine_versions
from ..core.model import Model
from ..core.options import plain
from ..core.records import Record
from ..workspace.context import Context
from . import models
from .clips import Clip

FRAMES = 40
DETECTION = ("scale and convert", "inference", "boxes")  # decoding is the footage's cost, not the model's


class Costs:
    """Times each model once, and each tracker once on its boxes, on one core. No timing comes from the cache."""

    def __init__(self, clip: Clip, context: Context) -> None:
        self.clip, self.context = clip, context
        self._detection: dict[str, tuple[str, dict[str, float]]] = {}
        self._known: dict[str, dict[str, Any]] = {}

    def of(self, record: Record) -> dict[str, Any]:
        """The metrics of a record's model, as it is fitted to this footage, and tracker."""
        key = repr([record.get(name) for name in ("model", "tracker", "options")])
        if key not in self._known:
            self._known[key] = self._measure(record)
        return self._known[key]

    def _measure(self, record: Record) -> dict[str, Any]:
        digest, size = record["model"], None if self.clip.varied else self.clip.open().size
        ready = models.fitted(digest, record["classes"], size, self.context, record)
        request = timing_request(record, ready, self.clip, FRAMES, record["tracker"], self.context)
        if digest in self._detection:
            own = _medians(request, self._detection[digest][0])
        else:
            _, own = self._detection[digest] = _fastest(request)
        engine, shared = self._detection[digest]
        latency = sum(shared[part] for part in DETECTION) + own["association"]
        times = {"latency_ms": round(latency, 3), "inference_ms": round(shared["inference"], 3)}
        return {**times, "latency_engine": engine, **models.measures(ready)}


def _fastest(request: dict[str, Any]) -> tuple[str, dict[str, float]]:
    found, refusal = {}, MotError("neither onnxruntime nor openvino is installed")
    for engine in engine_versions():
        try:
            found[engine] = _medians(request, engine)
        except MotError as error:
            refusal = error
    if not found:
        raise refusal
    return min(found.items(), key=lambda entry: entry[1]["inference"])


def _medians(request: dict[str, Any], engine: str) -> dict[str, float]:
    from .timing import measure

    return {part: times["p50"] for part, times in measure(request | {"engine": engine})["ms"].items()}


def timing_request(
    record: Record | None, ready: Model, clip: Clip, most: int | None, tracker: str, context: Context
) -> dict[str, Any]:
    """What `timing.measure` takes, but for the engine."""
    return {
        "source": str(clip.location.path),
        "span": clip.span,
        "most": most,
        "model": str(context.cache.path(context.cache.put(ready.to_bytes()))),
        "detector_options": plain(context.values("detector", ready.detector, record=record)),
        "tiles": context.setting("tiles", None, record) or 1,
        "tracker": tracker,
        "tracker_options": plain(context.values("tracker", tracker, record=record)),
    }
