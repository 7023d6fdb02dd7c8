"""The frames worth a look: where an id switches, and where a compressed model disagrees with its original."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import TypeAlias

import numpy as np

from ..core.arrays import BOX_SCORE, FRAME, ID, Boxes, TrackRows
from ..core.detection_settings import SETTINGS, DetectionSettings
from ..core.errors import MotError, one_line
from ..core.samples import spread
from ..core.spans import parse_span
from ..core.table import Table, detection_rows
from ..engines.selection import REFERENCE
from ..formats.boxes import only_classes
from ..media.privacy import still, veiled
from ..metrics.tracking import Scorer
from ..runtime.drift import SEEN, compare, sure_score
from ..steps import models
from ..steps.clips import Clip, find_clip
from ..steps.detector import DetectorChoice, frame_detector
from ..steps.evaluation.ground_truth import ground_truths, truth_for_source, truths_in
from ..workspace import fingerprint
from ..workspace.cache import Result
from ..workspace.context import Context
from .elements import Column, Moment, Row, Section, Sheet
from .runs import Run
from .stills import around, frames_of, picture

MAX_RUNS = 2
MAX_MOMENTS = 6  # a run
SAMPLED_FRAMES = 24
CROP_PIXELS, FRAME_PIXELS = 200, 480
HIDDEN = " Faces are hidden, and so is all of a picture in which nobody was looked for."

Switch: TypeAlias = tuple[str, TrackRows, TrackRows]
"""The class, and the rows with the old id and the new."""


def switches(runs: Sequence[Run], hide: bool, context: Context) -> Section:
    """Of the first runs that have any."""
    rows: list[Row] = []
    columns = [Column(name, on_page=False) for name in ("run", "class", "frame", "id", "last seen")]
    text = "Each pair shows one person, when last matched with the old id and when first matched with the new."
    section = Section("switches", "Where ids switch", text + HIDDEN * hide, sheet=Sheet(columns, rows))
    switching = [run for run in runs if run.metrics.get("IDSW") and "tracks" in run.record]
    for run in switching[:MAX_RUNS]:
        try:
            table = context.table(run.record["tracks"])
            found, labelled = _switches(run, table)
            rows += [
                {"run": run.title, "class": name, "frame": int(new[FRAME]), "last seen": int(old[FRAME])}
                | {"id before": int(old[ID]), "id": int(new[ID])}
                for name, old, new in found
            ]
            shown = spread(found, MAX_MOMENTS)
            section.moments += _kept_switch_moments(
                shown, table, labelled if hide else None, run, _prefix(run, runs), context
            )
            section.notes.append(f"{run.title}: {len(shown)} of {len(found):,} switches, spread over the run.")
        except (MotError, OSError) as error:
            section.notes.append(f"No pictures of {run.title}: {one_line(error)}.")
    return _with_count(section, len(switching))


def disagreements(runs: Sequence[Run], hide: bool, context: Context) -> Section:
    """Of the first runs, which are of compressed models."""
    rows: list[Row] = []
    columns = [Column(name, on_page=False) for name in ("run", "frame", "confident boxes", "disputed")]
    text = (
        f"A box is disputed if one model is sure of it and the other scores it under {SEEN}. Dashed orange: only the "
        "original sees it. Blue: only the compressed model does. Thin white: both do."
    )
    section = Section(
        "disagreements", "Where the compressed model disagrees", text + HIDDEN * hide, sheet=Sheet(columns, rows)
    )
    distinct = list({run.record["detections"]: run for run in reversed(runs) if "detections" in run.record}.values())
    for run in sorted(distinct, key=runs.index)[:MAX_RUNS]:
        try:
            found = _kept_comparison(run, _prefix(run, runs), hide, context)
        except (MotError, OSError) as error:
            section.notes.append(f"No pictures of {run.title}: {one_line(error)}.")
            continue
        rows += [{"run": run.title, **row} for row, _ in found]
        worst = sorted(found, key=lambda each: -each[0]["disputed"])[:MAX_MOMENTS]
        section.moments += [moment for _, moment in worst if moment]
        disputed, boxes = (sum(row[name] for row, _ in found) for name in ("disputed", "confident boxes"))
        section.notes.append(
            f"{run.title}: {disputed} of {boxes} confident boxes are disputed, in {len(found)} frames sampled evenly."
        )
    return _with_count(section, len(distinct))


def _with_count(section: Section, runs: int) -> Section:
    if runs > MAX_RUNS:
        section.notes.append(f"{MAX_RUNS} of {runs} runs were looked at; for another, report on its record alone.")
    return section


def _prefix(run: Run, runs: Sequence[Run]) -> str:
    return f"{run.title}. " if len(runs) > 1 else ""


def _clip(run: Run, context: Context) -> Clip:
    clip = find_clip(None, None, None, run.record, context) if "source_digest" in run.record else None
    if clip is None or not clip.digest:
        raise MotError("its source has no frames to read again")
    return clip


def _switches(run: Run, table: Table) -> tuple[list[Switch], list[Table]]:
    """By the ground truth and the rules that eval used; and the labelled boxes, whom the model may have missed."""
    scoring, record = run.scoring, run.record
    given = ground_truths(scoring["gt"]) if "gt" in scoring else []
    truth = truth_for_source(record.get("source"), given, len(given) > 1)
    first, last = parse_span(scoring.get("frames"))
    span = max(first, table.first), min(last or table.last, table.last)
    rules = scoring.get("rules") or ("MOT15" if "engine" in scoring else None)
    classes = only_classes(table, scoring["classes"]).classes if "classes" in scoring else table.classes
    found: list[Switch] = []
    labelled = []
    for name, each in truths_in(truth, classes, span, rules, scoring.get("min_height", 0)).items():
        rows = only_classes(table, [name]).between(*span).rows
        rows = rows[each.covers(rows[:, FRAME])]
        found += [(name, rows[old], rows[new]) for old, new in Scorer(each).switches(rows)]
        labelled.append(Table(each.rows, (name,), *span))
    return sorted(found, key=lambda switch: switch[2][FRAME]), labelled


def _boxes_in(run: Run, context: Context) -> list[Table]:
    return [context.table(run.record[name]) for name in ("detections", "tracks") if name in run.record]


def _kept_switch_moments(
    found: Sequence[Switch], table: Table, labelled: list[Table] | None, run: Run, prefix: str, context: Context
) -> list[Moment]:
    """A picture may take the decoding of seconds of video, so they go through the cache.

    Without `labelled`, faces are shown.
    """

    def compute() -> Result:
        hidden = [] if labelled is None else [*_boxes_in(run, context), *labelled]
        return {"moments": list(map(asdict, _switch_moments(found, table, clip, prefix, hidden)))}

    clip, shown = _clip(run, context), [(name, old.tolist(), new.tolist()) for name, old, new in found]
    key = {"tracks": run.record["tracks"], "shown": shown, "prefix": prefix, **clip.key}
    key |= {"hidden": labelled is not None, "detections": run.record.get("detections")}
    return list(map(Moment.from_dict, context.step("switches", key, compute)["moments"]))


def _switch_moments(
    found: Sequence[Switch], table: Table, clip: Clip, prefix: str, hidden: Sequence[Table]
) -> list[Moment]:
    sides = [(row, style) for _, old, new in found for row, style in ((old, "old"), (new, "new"))]
    pictures = {}
    for frame in frames_of(clip, (int(row[FRAME]) for row, _ in sides)):
        image, others = still(frame, hidden, bool(hidden)), table.between(frame.number, frame.number).rows
        for at, (row, style) in enumerate(sides):
            if row[FRAME] == frame.number:
                boxes = [*((other, "other", "") for other in others), (row, style, f"id {row[ID]:.0f}")]
                pictures[at] = picture(image, CROP_PIXELS, boxes, around(row, image))
    return [
        Moment(
            f"{prefix}Frame {old[FRAME]:.0f} to {new[FRAME]:.0f}: {name}, id {old[ID]:.0f} becomes {new[ID]:.0f}",
            [pictures[2 * at], pictures[2 * at + 1]],
        )
        for at, (name, old, new) in enumerate(found)
        if {2 * at, 2 * at + 1} <= pictures.keys()  # damage may have cost a frame
    ]


def _kept_comparison(run: Run, prefix: str, hide: bool, context: Context) -> list[tuple[dict[str, int], Moment | None]]:
    def compute() -> Result:
        return {"frames": [(row, moment and asdict(moment)) for row, moment in _compared(run, prefix, hide, context)]}

    key = {name: run.record.get(name) for name in ("model", "detections", "part_model", "options", *SETTINGS)}
    key["blurred"] = hide and [run.record.get("tracks")]
    key["plugin"] = fingerprint.code("detector", models.load(run.record["model"], context).detector)
    frames = context.step("disagreements", key | {"names": [run.title, prefix], **_clip(run, context).key}, compute)
    return [(row, moment and Moment.from_dict(moment)) for row, moment in frames["frames"]]


def _compared(run: Run, prefix: str, hide: bool, context: Context) -> Iterator[tuple[dict[str, int], Moment | None]]:
    """The stored detections of some frames, against what the original model finds in them now."""
    record, clip = run.record, _clip(run, context)
    table = context.table(record["detections"])
    classes = table.classes[:-1] if "part_model" in record else table.classes
    choice = DetectorChoice.of(record["model"], classes, DetectionSettings.read(record), record, context)
    model = choice.fitted(None if clip.varied else table.size, context)
    original = frame_detector(
        model.original or model, classes, choice.options_for(model.original or model), REFERENCE, choice.settings
    )
    hidden, sure = _boxes_in(run, context) if hide else [], sure_score(original.detector)
    detected = ((~table.skips()).nonzero()[0] + table.first).tolist()
    for frame in frames_of(clip, spread(detected, SAMPLED_FRAMES)):
        ours = only_classes(table.between(frame.number, frame.number), classes).as_detected(frame.number)
        theirs = original(frame)
        found, moment = compare(ours, theirs, sure, model.taught), None
        if found.disputed:
            boxes = [(box, "other", "") for box in ours[ours[:, BOX_SCORE] >= sure]]
            boxes += [(box, "old", "") for box in _unseen(theirs, ours, sure)]
            boxes += [(box, "new", "") for box in _unseen(ours, theirs, sure)]
            caption = f"{prefix}Frame {frame.number}: {found.disputed} of {found.boxes} disputed"
            image = (
                veiled(still(frame, hidden, strict=True), classes, detection_rows(theirs)) if hidden else frame.image()
            )
            moment = Moment(caption, [picture(image, FRAME_PIXELS, boxes)])
        counts = {"confident boxes": found.boxes, "disputed": found.disputed}
        yield {"frame": frame.number, **counts}, moment


def _unseen(boxes: Boxes, others: Boxes, sure: float) -> list[Boxes]:
    """The confident boxes that `others` lack."""
    unsure = others[others[:, BOX_SCORE] >= SEEN].astype(np.float64)
    unsure[:, BOX_SCORE] = SEEN  # so that only our box can be the disputed one
    return [box for box in boxes[boxes[:, BOX_SCORE] >= sure] if compare(box[None], unsure).disputed]
