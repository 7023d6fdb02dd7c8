"""`bench`: where a frame's time goes, on each engine."""

import json
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from ..contracts import registry
from ..core.errors import MotError
from ..core.files import Place
from ..core.machine import cores, engine_versions
from ..core.records import Record, advance
from ..core.spans import Frames
from ..core.terminal import columns, summarise
from ..steps import models
from ..steps.clips import require_clip
from ..steps.costs import timing_request
from ..steps.stage import stage
from ..workspace.context import Context

DEFAULT_FRAMES = 200


@stage
def bench(
    record: Record | None = None,
    *,
    source: Place | None = None,
    model: Place | None = None,
    classes: str | Sequence[str] | None = None,
    frames: Frames = None,
    tracker: str | None = None,
    engine: str | None = None,
    context: Context | None = None,
) -> Record:
    """Time each stage of a frame on each engine, over `frames` or the first 200. Adds `bench` to the metrics."""
    context = context or Context()
    learnt = ((record or {}).get("data") or [{}])[0].get("path")
    clip = require_clip(source or context.setting("source", None, record) or learnt, frames, None, record, context)
    digest = models.require(model, record, context)
    kept = models.classes_for(models.load(digest, context), classes, record, context)
    ready = models.fitted(digest, kept, None if clip.varied else clip.open().size, context, record)
    tracker = context.setting("tracker", tracker, record) or registry.DEFAULT_TRACKER
    request = timing_request(record, ready, clip, None if frames else DEFAULT_FRAMES, tracker, context)
    engines = [context.setting("engine", engine)] if engine else list(engine_versions())
    results = {name: _in_own_process(request | {"engine": name}) for name in engines}
    summarise(_summary(clip.location.name, results))
    record = advance(record, model=digest)
    return advance(record, metrics={**record.get("metrics", {}), "bench": results})


def _in_own_process(request: dict[str, Any]) -> dict[str, Any]:
    """So that one engine's memory is not counted against the other."""
    command = [sys.executable, "-m", "mot_cli.steps.timing"]
    done = subprocess.run(command, input=json.dumps(request), stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise MotError(f"{request['engine']} could not be timed")
    return json.loads(done.stdout)


def _summary(name: str, results: dict[str, dict[str, Any]]) -> str:
    lines = []
    for engine, result in results.items():
        rows = [(f"  {step}", *(f"{ms:.3f}" for ms in times.values())) for step, times in result["ms"].items()]
        lines += [
            f"bench: {engine}, {result['frames']} frames of {name}, measured here",
            columns(("  ms, one frame at a time", *result["ms"]["total"]), rows),
            f"  overlapped on {cores()} cores: {result['fps']:.0f} frames/s; memory: {result['memory_mb']:.0f} MB",
        ]
    return "\n".join(lines)
