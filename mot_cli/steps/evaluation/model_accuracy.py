"""`eval --data`: a model's average precision on labelled footage or images."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ...core.corruption import Corruption
from ...core.errors import MotError
from ...core.files import Place
from ...core.records import Record, advance
from ...core.spans import Span
from ...core.terminal import summarise, warn
from ...datasets import labelled, wider
from ...media.location import Location, locate
from ...training.data import Data
from ...workspace.cache import Result
from ...workspace.context import Context
from .. import models
from ..clips import Clip
from ..detections import detect_clip
from ..detector import DetectorChoice
from ..training_data import model_for
from .conditions import with_scoring
from .results import Score, combine, table


def score_model(
    record: Record | None,
    model: Place | None,
    data: Place | Sequence[Place] | None,
    classes: str | Sequence[str] | None,
    span: Span,
    min_height: float,
    settings: Mapping[str, object],
    corruption: Corruption,
    context: Context,
) -> Record:
    """The record with the model's AP on each source, and their mean. Drift is reported, and stops nothing."""
    digest = model_for(model, data, span, record, context)
    if not (paths := context.setting("data", data)):
        raise MotError("a model is scored on labelled data: add --data with a sequence or a data set")
    kept = models.set_classes(models.load(digest, context), classes, record, context)
    chosen = context.detection(
        {**settings, "allow_drift": True}, record
    )  # the score is of this model, not its original
    detector = DetectorChoice.of(digest, kept, chosen, record, context)
    scores = [_score(detector, Path(path), span, min_height, corruption, record, context) for path in paths]
    if len({score.name for score in scores}) < len(scores):
        scores = [replace(score, name=str(path)) for score, path in zip(scores, paths, strict=True)]
    total = scores[0] if len(scores) == 1 else combine("MEAN", "data", scores)
    summarise(table(scores if len(scores) == 1 else [*scores, total]))
    flags = {"data": [str(Path(path).absolute()) for path in paths], **settings, "min_height": min_height}
    scored = advance(record, model=digest, classes=list(kept), metrics=total.for_record())
    return with_scoring(scored, record, flags | corruption.fields, span)


def _score(
    detector: DetectorChoice,
    path: Path,
    span: Span,
    min_height: float,
    corruption: Corruption,
    record: Record | None,
    context: Context,
) -> Score:
    digest, classes = detector.model, detector.classes
    if not path.exists():
        raise MotError(f"{path}: no such sequence or data set")
    if (labels := labelled(path, classes, "val")) is None:
        raise MotError(f"{path}: no ground truth found; expected MOTChallenge, COCO, WIDER FACE, Pascal VOC or YOLO")
    levels = list(wider.level_files(labels).values())
    location = locate(path) if labels.images is None else Location(path.absolute(), images=tuple(labels.images))
    clip = Clip(location, span, None, context.cache.content(location.files), corruption)
    detected = detect_clip(detector, clip, record, context, every_box=True)
    first, last = detected.record["frames"]

    def compute() -> Result:
        from ...datasets.measure import level_precisions_of, precision_of

        detections = context.table(detected.record["detections"])
        arguments = detections, labels, range(first, last + 1), min_height
        return {"metrics": precision_of(*arguments) | level_precisions_of(*arguments)}

    key: dict[str, object] = {
        "detections": detected.record["detections"],
        "labels": Data(location, span, labels).labels_digest(),
    }
    if levels:
        key["levels"] = [context.cache.content(levels), [image.stem for image in location.images]]
    metrics = context.step("precision", key | {"min_height": float(min_height)}, compute)["metrics"]
    if not metrics:
        raise MotError(f"{labels.source} has no label of {', '.join(classes[:8])} to score in frames {first}-{last}")
    if models.load(digest, context).learnt_from(clip.digest, first, last):
        warn(f"the model learnt from some of these frames of {location.name}, so its AP there flatters it")
    summarise(f"eval: {labels.kind} labels of {labels.source}, {detected.summary}")
    return Score(labels.source.name, metrics | detected.metrics)
