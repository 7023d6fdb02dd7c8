"""`bench`: where a frame's time goes, on each engine."""

import json
import subprocess
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..core.detection_settings import DetectionKeywords
from ..core.errors import MotError
from ..core.files import Input, ModelInput
from ..core.machine import cores
from ..core.records import Record, advance
from ..core.spans import Frames
from ..core.terminal import columns, summarise
from ..steps import models
from ..steps.clips import require_clip
from ..steps.costs import Timing, TimingRequest, timing_request
from ..steps.detector import DetectorChoice
from ..steps.stage import stage
from ..steps.tracker import TrackerChoice
from ..workspace.context import Context

if TYPE_CHECKING:
    from typing_extensions import Unpack

DEFAULT_FRAMES = 200


@stage
def bench(
    record: Record | None = None,
    *,
    source: Input | None = None,
    model: ModelInput | None = None,
    classes: str | Sequence[str] | None = None,
    frames: Frames = None,
    tracker: str | None = None,
    context: Context | None = None,
    **settings: "Unpack[DetectionKeywords]",
) -> Record:
    """Time each stage of a frame on each engine, over `frames` or the first 200. Adds `bench` to the metrics."""
    from ..engines.selection import engines_for

    context = context or Context()
    learnt = next((item["path"] for item in (record or {}).get("data", ())), None)
    clip = require_clip(source or context.setting("source", None, record) or learnt, frames, None, record, context)
    digest = models.require(model, record, context, [clip])
    kept = models.classes_for(models.load(digest, context), classes, record, context)
    detector = DetectorChoice.of(digest, kept, context.detection(settings, record), record, context)
    ready = detector.fitted(None if clip.varied else clip.open().shape, context)
    chosen = TrackerChoice.of(tracker, {}, record, context)
    request = timing_request(detector, ready, chosen, clip, None if frames else DEFAULT_FRAMES, context)
    engines = [engine] if (engine := settings.get("engine")) else sorted(engines_for(ready))
    results = {name: _in_own_process(request, name) for name in engines}
    summarise(_summary(clip.location.name, results))
    record = advance(record, model=digest)
    return advance(record, metrics={**record.get("metrics", {}), "bench": results})


def _in_own_process(request: TimingRequest, engine: str) -> Timing:
    """So that one engine's memory is not counted against the other."""
    command = [sys.executable, "-m", "mot_cli.steps.timing", engine]
    done = subprocess.run(command, input=json.dumps(request), stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise MotError(f"{engine} could not be timed")
    return json.loads(done.stdout)


def _summary(name: str, results: dict[str, Timing]) -> str:
    lines = []
    for engine, result in results.items():
        rows = [(f"  {step}", *(f"{ms:.3f}" for ms in times.values())) for step, times in result["ms"].items()]
        lines += [
            f"bench: {engine}, {result['frames']} frames of {name}, measured here",
            columns(("  ms, one frame at a time", *result["ms"]["total"]), rows),
            f"  overlapped on {cores()} cores: {result['fps']:.0f} frames/s; memory: {result['memory_mb']:.0f} MB",
        ]
    return "\n".join(lines)
