"""Bodies from one model, and heads or faces from another."""

from collections.abc import Callable, Sequence

from ..core.classes import PARTS
from ..core.errors import MotError
from ..core.files import Place
from ..core.records import Record
from ..workspace.cache import Result
from ..workspace.context import Context
from . import models
from .binder import Binding
from .box_files import joined
from .clips import Clip
from .detector import Detected


def detect_with_two(
    run: Callable[..., Detected],
    digest: str,
    part_model: Place,
    clip: Clip,
    classes: str | Sequence[str] | None,
    binding: Binding | None,
    record: Record,
    context: Context,
) -> Detected:
    """`run` is `run_detector` for this clip. Each model's detections are cached on their own."""
    part_digest = models.require(part_model, None, context)
    first, second = models.load(digest, context), models.load(part_digest, context)
    asked = context.setting("classes", classes) if classes else []
    named = binding.values.get("part") if binding else None
    wanted = [named] if named else [name for name in PARTS if name in asked] or PARTS
    part = next((name for name in wanted if name in second.classes), None)
    if part is None:
        raise MotError(f"--part-model must find {' or '.join(wanted)}, and finds {', '.join(second.classes[:8])}")
    others = [name for name in asked or models.classes_for(first, None, record, context) if name not in (part, *PARTS)]
    if not others:
        raise MotError("with --part-model, the first model is to find the bodies, and no class is left for it")
    if binding:
        binding.paired([*others, part])
    bodies, parts = run(digest, classes=others, record=record), run(part_digest, classes=[part], record=record)
    digests = [bodies.fields["detections"], parts.fields["detections"]]

    def compute() -> Result:

        table = joined([context.table(each) for each in digests])
        return {"detections": context.cache.put(table.to_bytes())}

    fields = {"detections": context.step("join", {"detections": digests}, compute)["detections"]}
    fields["part_model"] = part_digest
    pace = round(1 / sum(1 / max(each.metrics["fps"], 0.1) for each in (bodies, parts)), 1)
    return Detected(
        bodies.fields | fields, bodies.metrics | {"fps": pace}, f"{bodies.summary}; {part}: {parts.summary}"
    )
