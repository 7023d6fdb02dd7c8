"""`train`: a new model of a built-in architecture, or any model fine-tuned, from labels or from a teacher."""

import json
import tempfile
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..contracts import registry
from ..core import options
from ..core.errors import MotError
from ..core.extras import require_extra
from ..core.files import DataInput, ModelInput, digest_of, expanded
from ..core.model import Model
from ..core.records import Record, advance
from ..core.spans import WHOLE, Frames, Span
from ..core.terminal import summarise
from ..formats.sequence import find_sequences
from ..models.lossless import PEOPLE, chosen_classes, rewritten
from ..steps import models
from ..steps.stage import stage
from ..steps.training_data import by_name, model_for, places_for
from ..training.data import Data, find_data
from ..training.plan import RATE_FROM_NOTHING, Plan, PlanKeywords
from ..training.start import adapted, fresh, sized
from ..workspace import fingerprint
from ..workspace.cache import Result, canonical
from ..workspace.context import Context

if TYPE_CHECKING:
    from typing_extensions import Unpack


@stage
def train(
    record: Record | None = None,
    *,
    architecture: str | None = None,
    model: ModelInput | None = None,
    classes: str | Sequence[str] | None = None,
    data: DataInput | Sequence[DataInput] | None = None,
    frames: Frames = None,
    val: DataInput | None = None,
    teacher: ModelInput | None = None,
    context: Context | None = None,
    **given: "Unpack[PlanKeywords]",
) -> Record:
    """Train `architecture` from the start, or else fine-tune a model. Further keywords are the fields of `Plan`.

    `teacher` labels the sources that have no ground truth. Without `val`, a tenth of each source is held out.
    """
    require_extra("train", "training")
    context = context or Context()
    plan = options.build(Plan, given, "train")
    if architecture and not plan.pretrained and "rate" not in given:
        plan = replace(plan, rate=RATE_FROM_NOTHING)
    if architecture and model:
        raise MotError("give an architecture to train from the start or --model to fine-tune, not both")
    if plan.pretrained and not architecture:
        raise MotError("--pretrained is for an architecture; a model that is fine-tuned keeps its own weights")
    if plan.variant and (plan.pretrained or not architecture):
        raise MotError("--variant is for an architecture that starts from random weights; leave it out")
    parent = None if architecture else model_for(model, data, frames, record, context)
    before = models.load(parent, context).as_float() if parent else None
    if before:
        before.check_changeable("trained")
    family = before.detector if before else str(architecture)
    if "crop" in given and registry.load("detector", family).course():
        raise MotError(f"{family} learns from windows of its networks' own sizes; leave out --crop")
    code = fingerprint.code("detector", family)
    guide = teacher and model_for(teacher, data, frames, record, context)
    taught = models.load(guide, context) if guide else None
    places = [(each, span) for path, span in places_for(data, frames, record, context) for each in _members(path)]
    kept = tuple(context.setting("classes", classes, record) or _labelled_classes(places, before, taught))
    sources = [_source(path, span, kept, taught) for path, span in places]
    checks = [_source(path, WHOLE, kept, taught, "val") for path in _members(Path(val))] if val else []
    described = [source.described(context.cache) for source in sources]
    named = by_name(described)
    key = {
        "from": parent or architecture,
        "classes": kept,
        "plan": asdict(plan),
        "data": named,
        "val": [source.described(context.cache)["digest"] for source in checks],
        "labels": [source.labels_digest() for source in (*sources, *checks)],
        "fps": [source.location.fps for source in sources],
        "teacher": guide,
        "seed": context.seed,
    }

    def compute() -> Result:
        start = time.perf_counter()
        first = sized(adapted(before, kept) if before else fresh(family, kept, plan, context.seed), plan.size)
        digests = [digest_of(graph) for graph in first.graphs.values()]
        checkpoint = context.cache.path(digest_of(canonical([key, *digests])), "checkpoints")
        if context.no_cache:
            checkpoint.unlink(missing_ok=True)
        trained, step, scores = _fit(first, sources, checks, taught, plan, checkpoint, context)
        scores = {name: round(value, 4) for name, value in scores.items()}
        entry = {
            "stage": "train",
            "parent": parent,
            "options": {name: value for name, value in asdict(plan).items() if value != getattr(Plan, name)},
            "seed": context.seed,
            "data": named,
            "input": str(trained.preprocess),
            **models.measures(trained),
            "accuracy": {Path(val).name if val else "held out": scores},
            "facts": {"best step": step, **({"teacher": guide} if guide else {})},
        }
        lineage = (*(before.lineage if before else ()), json.loads(json.dumps(entry)))
        # A model that learnt from a teacher's boxes knows only this footage, so the teacher stays as its fallback.
        fallback = None
        if taught and not all(source.labels for source in sources):
            fallback = rewritten(taught.original or taught, chosen_classes(taught, kept), [])
        trained = replace(trained, lineage=lineage, original=fallback, taught=bool(fallback), student=None)
        made = context.cache.put(trained.to_bytes())
        context.cache.note(made, {"seconds": time.perf_counter() - start})
        checkpoint.unlink(missing_ok=True)
        return {"model": made, "step": step, "scores": scores}

    result = context.step("train", key | {"detector": code}, compute)
    labelled = all(source.labels for source in checks or sources)
    step = result["step"]
    best = ", ".join(f"{number} ({name})" for name, number in step.items()) if isinstance(step, dict) else step
    summarise(
        f"train: {models.short(result['model'])}{' (from the cache)' if result['cached'] else ''}\n"
        f"  {family} for {', '.join(kept)}, from step {best} of {plan.steps}: "
        + ", ".join(f"{name} {value:.3f}" for name, value in result["scores"].items())
        + f" on held-out images{'' if labelled else ', with the boxes of the teacher as their truth'}"
    )
    labels = all(source.labels for source in sources) or None
    return advance(record, model=result["model"], classes=list(kept), data=described, labels=labels)


def _fit(
    model: Model,
    sources: Sequence[Data],
    checks: Sequence[Data],
    teacher: Model | None,
    plan: Plan,
    checkpoint: Path,
    context: Context,
) -> tuple[Model, int | dict[str, int], dict[str, float]]:
    """The best weights, their step (of a cascade, each graph's) and their scores."""
    import numpy as np

    from ..core.arrays import BOX_COLUMNS
    from ..engines.selection import REFERENCE
    from ..metrics.ap import average_precision
    from ..models.predictions import detections
    from ..steps.detector import frame_detector
    from ..training.cascade import train_cascade
    from ..training.corpus import MAX_HELD_OUT, Corpus
    from ..training.footage import spread
    from ..training.loop import best_device
    from ..training.network import check_trainable
    from ..training.single_graph import train_graph

    check_trainable(model)
    guide, family = None, registry.load("detector", model.detector)
    if teacher and not all(source.labels for source in (*sources, *checks)):
        guide = frame_detector(teacher, chosen_classes(teacher, model.classes), {}, REFERENCE)
    with tempfile.TemporaryDirectory(prefix="mot-train-") as spool:
        corpus = Corpus(model.preprocess, plan.zoom, len(model.classes), guide, Path(spool), family.embeds)
        for source in sources:
            corpus.add(source, hold_out=not checks)
        for source in checks:
            corpus.add_validation(source)
        corpus.check()
        held_out = [corpus.load(picture) for picture in spread(corpus.held_out, MAX_HELD_OUT)]
        truth = [(np.asarray(sample.labels)[:, :BOX_COLUMNS], sample.ignored) for sample in held_out]

        def validate(candidate: Model) -> dict[str, float]:
            return average_precision(detections(candidate, held_out), *zip(*truth, strict=True))

        if cascade := family.course():
            training = cascade(held_out, teacher, best_device())
            trained, steps = train_cascade(model, training, corpus.portion, plan, context.seed, checkpoint)
            return trained, steps, validate(trained)
        identities = list(map(len, corpus.identities))
        return train_graph(model, corpus.draw, validate, plan, context.seed, checkpoint, best_device(), identities)


def _members(path: Path) -> list[Path]:
    """A folder of sequences stands for each of them that has pictures."""
    return [sequence.folder for sequence in find_sequences(expanded(path)) if sequence.pixels] or [path]


def _source(path: Path, span: Span, classes: Sequence[str], teacher: Model | None, split: str = "train") -> Data:
    from ..datasets import labelled

    found = expanded(path).exists() and labelled(expanded(path), classes, split) is not None
    source = find_data(path, span, classes, found, split)
    if not found and teacher is None:
        raise MotError(f"{path}: no ground truth found; to learn from another model's boxes, add --teacher MODEL")
    return source


def _labelled_classes(places: Sequence[tuple[Path, Span]], model: Model | None, teacher: Model | None) -> list[str]:
    """Of the model's classes of people, those that the data or the teacher has."""
    from ..training.corpus import classes_in

    candidates = chosen_classes(model, None) if model else PEOPLE
    if teacher:
        known = chosen_classes(teacher, None)
        return [name for name in candidates if name in known] or list(known)
    present = {kind for path, span in places for kind in classes_in(_source(path, span, candidates, None))}
    return [name for kind, name in enumerate(candidates) if kind in present] or list(candidates)
