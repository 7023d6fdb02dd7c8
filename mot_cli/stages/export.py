"""`export`: tracks, detections, a model or its labels as a file."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from ..core.errors import MotError
from ..core.files import STDOUT, Input, ModelInput, OutputOrStdout, Place, replacing, write_bytes
from ..core.model import MAIN
from ..core.records import Record, advance
from ..core.terminal import summarise, warn
from ..formats.overwrites import TABLE_SUFFIXES, check_outputs
from ..models.lossless import chosen_classes, rewritten
from ..steps import models
from ..steps.clips import find_clip
from ..steps.committee import last_labelled, learnt_labels
from ..steps.stage import stage
from ..workspace.config import MODEL_SUFFIXES
from ..workspace.context import Context
from .detect import with_weak_boxes

LABELS_SUFFIX = ".zip"


@stage
def export(
    record: Record | None = None,
    *,
    output: OutputOrStdout,
    model: ModelInput | None = None,
    tracks: Input | None = None,
    class_name: str | None = None,
    context: Context | None = None,
) -> Record:
    """Write what the extension of `output` names: the model, or the tracks, or without tracks the detections.

    A `.zip` file gets the frames that a committee labelled for the record's model, with those labels, for CVAT.

    `tracks` is a file of tracks or detections to convert. `class_name` keeps one class; without it, a model keeps
    the record's. The output `-` is MOTChallenge text on stdout.
    """
    context, path = context or Context(), Path(output)
    if path != STDOUT and path.suffix.lower() not in (*TABLE_SUFFIXES, *MODEL_SUFFIXES, LABELS_SUFFIX):
        raise MotError(
            f"{path}: the extension names the format; use {', '.join(TABLE_SUFFIXES)} for boxes, "
            f"{' or '.join(MODEL_SUFFIXES)} for a model, or {LABELS_SUFFIX} for its labels"
        )
    clip = find_clip(None, None, None, record, context) if record and "source" in record else None
    check_outputs([path], [context.setting("model", model, record), tracks, *(clip.location.inputs if clip else ())])
    if path.suffix.lower() in MODEL_SUFFIXES:
        digest = models.require(model, record, context)
        _write_model(digest, class_name, _piped_classes(record, model), path, context)
        return advance(record, model=digest)
    if path.suffix.lower() == LABELS_SUFFIX:
        if model or tracks or class_name:
            raise MotError(f"{path} takes all the labels of the piped stage; leave out --model, --tracks and --class")
        return _write_labels(record, path, context)
    if record and not tracks and "tracks" not in record:
        record = with_weak_boxes(record, context)
    return _write_boxes(record, tracks, class_name, path, clip.location.images if clip else (), context)


def _piped_classes(record: Record | None, model: Place | None) -> list[str] | None:
    """The record's classes, as far as they are its model's."""
    if model or not record or "model" not in record or "classes" not in record:
        return None
    return record["classes"][:-1] if "part_model" in record else record["classes"]


def _write_model(digest: str, class_name: str | None, piped: list[str] | None, path: Path, context: Context) -> None:
    from ..engines.openvino_ir import holds_ir

    model = models.load(digest, context)
    if (wanted := [class_name] if class_name else piped) and (kept := chosen_classes(model, wanted)) != model.classes:
        model = rewritten(model, kept, [])
        if model.classes != kept and not class_name:
            warn(f"classes cannot be cut from this model's graph, so {path} has all {len(model.classes)}")
        elif model.classes != kept:
            raise MotError("classes cannot be cut from this model's graph; choose them before mot quantize")
    if path.suffix.lower() == ".mot":
        write_bytes(path, model.to_bytes())
        summarise(f"export: {path}, the model in {model.precision}")
        return
    if list(model.graphs) != [MAIN]:
        raise MotError(f"the model has {len(model.graphs)} graphs, and an ONNX file holds one; export it as .mot")
    if holds_ir(model.graphs[MAIN]):
        raise MotError("the model was imported from an OpenVINO IR, and has no ONNX form; export it as .mot")
    write_bytes(path, model.graphs[MAIN])
    outputs = "its own outputs" if model.run_only else f"raw {model.detector} head maps"
    summarise(f"export: {path}, from {model.preprocess} to {outputs}; a .mot file keeps the rest")


def _write_labels(record: Record | None, path: Path, context: Context) -> Record:
    from ..datasets.cvat import write_archive
    from ..media.sources import open_source

    model = models.load(record["model"], context) if record and "model" in record and record.get("data") else None
    if not (record and model and last_labelled(model)):
        raise MotError(f"{path} is for labels that a committee made: pipe in mot distill, run without --labels")
    if record.get("blur"):
        raise MotError(f"{path} would show the faces that this pipe blurs; export it straight after mot distill")
    sources = learnt_labels(record, context)
    samples = (
        (f"{at:02d}_{sample.number:08d}", sample)
        for at, (data, made) in enumerate(sources, 1)
        for sample in made.samples(open_source(data.location), list(made.labels))
    )
    with replacing(path) as partial:
        table = write_archive(samples, sources[0][1].classes, partial)
    summarise(f"export: {path}, {table.last} images with {len(table.rows)} model-labelled boxes; faces are not hidden")
    return record


def _write_boxes(
    record: Record | None,
    tracks: Place | None,
    class_name: str | None,
    path: Path,
    images: Sequence[Path],
    context: Context,
) -> Record:
    from ..core.table import Table
    from ..formats.boxes import holds_tracks, only_classes, read_boxes, write_boxes

    if tracks:
        table = read_boxes(Path(tracks), [class_name] if class_name else None, images=images)
        tables: Iterable[Table] = [table]
        record = advance(
            None, **{"tracks" if holds_tracks(table) else "detections": context.cache.put(table.to_bytes())}
        )
    elif record and (digest := record.get("tracks") or record.get("detections")):
        tables = (only_classes(chunk, [class_name]) if class_name else chunk for chunk in context.chunks(digest))
    else:
        raise MotError(f"{path} is for boxes: pipe in mot track or mot detect, or give --tracks FILE")
    count = write_boxes(tables, path, images)
    summarise(f"export: {path}, {count} boxes of {'tracks' if 'tracks' in record else 'detections'}")
    return record
