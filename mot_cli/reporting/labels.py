"""The sheet of the labels that a committee made, so that a user can see what the model was taught."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from ..core.errors import MotError, one_line
from ..core.records import Record
from ..steps import models
from ..steps.committee import compressions, learnt_labels
from ..training.data import Data
from ..workspace.cache import Result
from ..workspace.context import Context
from .elements import Column, Moment, Row, Section, Sheet

if TYPE_CHECKING:
    from ..compression.committee.stored import ModelLabels

MAX_PICTURES, PIXELS = 12, 480
TEXT = (
    "These boxes are model-labelled, by a committee of teachers, and nobody has checked them. Blue: learnt. Dashed "
    "orange: doubtful, and so neither learnt nor counted as wrong. mot export -o labels.zip writes all for CVAT."
)


def model_labels(records: Sequence[Record], hide: bool, context: Context) -> Section:
    """Of the first record whose model had any."""
    rows: list[Row] = []
    counts = [Column(name, ",.0f") for name in ("frames learnt", "frames held out", "labels", "doubtful")]
    text = TEXT + " Faces are hidden." * hide
    section = Section("labels", "What the model was taught", text, (), sheet=Sheet([Column("data"), *counts], rows))
    for record in records:
        stages = compressions(models.load(record["model"], context))
        if not (stages and "committee" in stages[0] and record.get("data")):
            continue

        def compute(record: Record = record) -> Result:
            sources = learnt_labels(record, context)
            share = max(1, MAX_PICTURES // len(sources))
            moments = [moment for each in sources[:MAX_PICTURES] for moment in _moments(*each, share, hide)]
            return {"rows": [_row(*each) for each in sources], "moments": list(map(asdict, moments))}

        try:
            key = {"committee": stages[0]["committee"], "data": record["data"], "hidden": hide}
            found = context.step("label sheet", key, compute)
        except (MotError, OSError) as error:
            section.notes.append(f"No pictures of the labels: {one_line(error)}.")
        else:
            rows += found["rows"]
            section.moments += map(Moment.from_dict, found["moments"])
        break
    return section


def _row(data: Data, made: "ModelLabels") -> Row:
    return {
        "data": data.location.name,
        "frames learnt": len(made.learn),
        "frames held out": len(made.held_out),
        "labels": sum(map(len, made.labels.values())),
        "doubtful": sum(map(len, made.ignored.values())),
    }


def _moments(data: Data, made: "ModelLabels", count: int, hide: bool) -> list[Moment]:
    import numpy as np

    from ..core.samples import spread
    from ..core.table import Table, detection_rows
    from ..media.frames import Picture
    from ..media.privacy import still
    from ..media.sources import open_source
    from .stills import picture

    source, moments = open_source(data.location), []
    parts = [(number, part[number]) for number in made.labels for part in (made.labels, made.ignored, made.seen)]
    rows = np.concatenate([np.column_stack([detection_rows(boxes), np.full(len(boxes), at)]) for at, boxes in parts])
    table = Table(rows, made.classes, min(made.labels), max(made.labels), fps=source.fps if made.one_scene else 1)
    # Frames with people say more than empty ones.
    numbers = [number for number in made.labels if len(made.labels[number]) + len(made.ignored[number])]
    for sample in made.samples(source, spread(numbers, count)):
        labels, ignored = made.labels[sample.number], made.ignored[sample.number]
        image = still(Picture(sample.number, None, sample.image), [table], strict=True) if hide else sample.image
        boxes = [*((box, "old", "") for box in ignored), *((box, "new", "") for box in labels)]
        caption = f"{data.location.name}, frame {sample.number}: {len(labels)} labelled, {len(ignored)} doubtful"
        moments.append(Moment(caption, [picture(image, PIXELS, boxes)]))
    return moments
