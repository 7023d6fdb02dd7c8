"""Bodies from one model, and heads or faces from another."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..core.classes import PARTS
from ..core.detection_settings import AUTO, DetectionSettings
from ..core.errors import MotError
from ..core.files import Place
from ..core.records import Record, advance
from ..workspace.context import Context
from . import models
from .binder import BinderChoice
from .box_files import joined
from .clips import Clip
from .detections import Detected, detect_clip
from .detector import DetectorChoice

if TYPE_CHECKING:
    from ..core.table import Table


def detect_with_two(
    digest: str,
    part_model: Place,
    clip: Clip,
    classes: str | Sequence[str] | None,
    settings: DetectionSettings,
    binder: BinderChoice | None,
    record: Record,
    context: Context,
    every_frame: bool = False,
) -> Detected:
    """Each model's detections are cached on their own. `auto` would choose other frames for each, so it takes all."""
    every_frame |= settings.detect_rate == AUTO
    part_digest = models.require(part_model, None, context, [clip])
    first, second = models.load(digest, context), models.load(part_digest, context)
    asked = context.setting("classes", classes) if classes else []
    named = binder.options.get("part") if binder else None
    wanted = [str(named)] if named else [name for name in PARTS if name in asked] or PARTS
    part = next((name for name in wanted if name in second.classes), None)
    if part is None:
        raise MotError(f"--part-model must find {' or '.join(wanted)}, and finds {', '.join(second.classes[:8])}")
    others = [name for name in asked or models.classes_for(first, None, record, context) if name not in (part, *PARTS)]
    if not others:
        raise MotError("with --part-model, the first model is to find the bodies, and no class is left for it")
    if binder:
        binder.paired([*others, part])
    bodies, parts = (
        detect_clip(
            DetectorChoice.of(model, kept, settings, record, context), clip, record, context, None, True, every_frame
        )
        for model, kept in ((digest, models.classes_for(first, others, record, context)), (part_digest, [part]))
    )
    digests = [bodies.record["detections"], parts.record["detections"]]

    def chunks() -> "Iterator[Table]":
        import numpy as np

        for ours, theirs in zip(*map(context.chunks, digests), strict=True):
            basis = np.maximum(ours.bases(), theirs.bases())
            yield replace(joined([ours, theirs]), basis=basis if basis.any() else None)

    both = context.step("join", {"detections": digests}, lambda: {"detections": context.put_chunks(chunks())})
    pace = round(1 / sum(1 / max(each.metrics["fps"], 0.1) for each in (bodies, parts)), 1)
    return Detected(
        advance(
            bodies.record,
            detections=both["detections"],
            part_model=part_digest,
            skipped_frames=bodies.record.get("skipped_frames"),
        ),
        f"{bodies.summary}; {part}: {parts.summary}",
        metrics=bodies.metrics | {"fps": pace},
    )
