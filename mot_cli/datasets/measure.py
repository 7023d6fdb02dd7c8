"""A sequence's tables against its ground truth, class by class."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..core.arrays import CLASS, FRAME, Boxes
from ..core.classes import plain_name
from ..core.errors import MotError, unknown
from ..core.table import Table, boxes_of
from ..core.terminal import warn
from ..formats.boxes import read_columns
from ..formats.truth import Truth, named_truths, read_truth, truth_of
from ..metrics.ap import average_precision
from ..metrics.sums import Counts
from ..metrics.wider import level_precisions
from . import Labels, wider
from .motchallenge import as_labels, further_truths, subject_of

MAX_UNTRACKED_SHARE = 0.25


def truths_for(
    files: Sequence[tuple[str | None, Path]],
    siblings: bool,
    classes: Sequence[str],
    rules: str | None,
    images: Sequence[Path] = (),
) -> dict[str, Truth]:
    """Each class's ground truth. With `siblings`, a sequence's gt_CLASS.txt comes before its gt.txt.

    `images` are the source's, for a file that goes by their names.
    """
    truths: dict[str, Truth] = {}
    for name, file in sorted(files, key=lambda spec: spec[0] is None):
        if name and name not in classes:
            raise unknown("class", name, classes)
        wanted = [name] if name else [each for each in classes if each not in truths]
        further = further_truths(file, wanted) if siblings else {}
        truths |= {each: read_truth(path, rules, each) for each, path in further.items()}
        if not (wanted := [each for each in wanted if each not in further]):
            continue
        columns = read_columns(file, images)
        if named := named_truths(columns, wanted, rules):
            truths |= named
            continue
        truth = truth_of(columns, rules, wanted[0] if len(wanted) == 1 else None)
        subject = name or subject_of(truth, classes)
        if not name and len(classes) == 1 and subject != classes[0]:
            subject = classes[0]
            if plain_name(subject) != "person":  # which is also what a file without class names is taken for
                warn(f"{file} seems to label {truth.rules.subject}, and is used for {subject}")
        if subject in wanted:
            truths[subject] = truth
    if not truths:
        raise MotError(f"say which of {', '.join(classes[:8])} the ground truth labels, with --gt CLASS=PATH")
    return truths


def precision_on(detections: Table, truth: Truth) -> dict[str, float]:
    """AP of one class's detections, on the frames that the detector has looked at."""
    skipped = () if detections.skipped is None else (detections.skipped.nonzero()[0] + detections.first).tolist()
    numbers = sorted({*detections.rows[:, FRAME].tolist(), *truth.rows[:, FRAME].tolist()}.difference(skipped))
    return precision_of(detections, as_labels(Path(), {detections.classes[0]: truth}, detections.last, []), numbers)


def precision_of(
    detections: Table, labels: Labels, numbers: Sequence[float], min_height: float = 0
) -> dict[str, float]:
    """AP over some frames; nothing if they have no labels."""
    found = _by_frame(detections, numbers)
    pairs = [labels.boxes(int(number), min_height) for number in numbers]
    truth, ignored = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    return average_precision(found, truth, ignored) if any(map(len, truth)) else {}


def level_precisions_of(
    detections: Table, labels: Labels, numbers: Sequence[int], min_height: float = 0
) -> dict[str, float]:
    """AP by WIDER FACE's own protocol; nothing unless its files came with the labels."""
    if not (labels.images and (files := wider.level_files(labels))):
        return {}
    faces = np.isin(detections.rows[:, CLASS], np.flatnonzero([plain_name(name) == "face" for name in labels.classes]))
    truth = wider.read_faces(files, [labels.images[number - 1] for number in numbers])
    return level_precisions(_by_frame(detections.take(faces), numbers), truth, min_height)


def _by_frame(detections: Table, numbers: Sequence[float]) -> list[Boxes]:
    frames, boxes = detections.rows[:, FRAME].copy(), boxes_of(detections.rows)
    return [boxes[slice(*frames.searchsorted([float(number), number + 1.0]))] for number in numbers]


def count(tracks: Table, truth: Truth, motmetrics: bool) -> Counts:
    from ..metrics.tracking import Scorer

    if not motmetrics:
        return Scorer(truth).score(tracks.rows)
    from ..metrics.toolkit import score_with_motmetrics

    return score_with_motmetrics(Scorer(truth), tracks.rows)


def untracked_note(tracks: Table, truth: Truth, name: str) -> list[str]:
    """A warning if much of the ground truth lies before the first track or after the last."""
    if not len(tracks.rows):
        return [f"warning: there are no tracks for {name}"]
    first, last = map(int, tracks.rows[[0, -1], FRAME])
    if truth.between(first, last).scored.sum() >= (1 - MAX_UNTRACKED_SHARE) * truth.scored.sum():
        return []
    return [
        f"warning: the tracks of {name} cover frames {first}-{last} only, and the rest count as missed; "
        f"if no more were tracked, add --frames {first}:{last}"
    ]
