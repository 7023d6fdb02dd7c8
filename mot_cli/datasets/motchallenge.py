"""A MOTChallenge sequence: gt/gt.txt, and gt/gt_CLASS.txt for any further class."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..core.arrays import BOX_CLASS, BOX_SCORE, FRAME, ID, Boxes
from ..core.classes import plain_name
from ..core.table import boxes_of
from ..formats.boxes import read_columns
from ..formats.sequence import files_read_for, sequence_around
from ..formats.truth import Truth, named_truths, read_truth, truth_of
from .labels import IGNORED, SCORED, Labels

_PARTS_OF_PEOPLE = {"person", "head", "face"}


def find(path: Path, classes: Sequence[str]) -> Labels | None:
    sequence = sequence_around(path)
    if sequence is None or sequence.truth is None:
        return None
    further = further_truths(sequence.truth, classes)
    truths = {plain_name(name): read_truth(file, subject=name) for name, file in further.items()}
    columns = read_columns(sequence.truth)
    if not (main := named_truths(columns, classes)):
        truth = truth_of(columns, None, None)
        main = {subject_of(truth, classes): truth}
    truths |= {name: truth for name, truth in main.items() if plain_name(name) not in truths}
    count = sequence.length or int(max(truth.rows[:, FRAME].max(initial=0) for truth in truths.values()))
    return as_labels(sequence.folder, truths, count, [*further.values(), *files_read_for(sequence.truth)])


def further_truths(main: Path, classes: Sequence[str]) -> dict[str, Path]:
    """The gt_CLASS.txt files beside a gt.txt, by class."""
    present = {file.stem.removeprefix("gt_"): file for file in main.parent.glob("gt_*.txt")}
    return {name: present[plain_name(name)] for name in classes if plain_name(name) in present}


def subject_of(truth: Truth, classes: Sequence[str]) -> str:
    """The class that a gt.txt labels: its benchmark's, unless the only class at hand is no part of a person."""
    if len(classes) == 1 and plain_name(classes[0]) not in _PARTS_OF_PEOPLE:
        return classes[0]
    return next((name for name in classes if plain_name(name) == truth.rules.subject), truth.rules.subject)


def as_labels(source: Path, truths: dict[str, Truth], count: int, files: list[Path]) -> Labels:
    """Ground truth for tracking, by class, as labels for a detector."""
    parts, numbers = [], []
    for index, truth in enumerate(truths.values()):
        boxes = np.column_stack([boxes_of(truth.rows), truth.rows[:, ID]])
        boxes[:, BOX_SCORE], boxes[:, BOX_CLASS] = np.where(truth.scored, SCORED, IGNORED), index
        counted = truth.scored | truth.distractor | truth.unsure
        parts.append(boxes[counted])
        numbers.append(truth.rows[counted, FRAME])
    order = np.argsort(np.concatenate(numbers), kind="stable")
    rows, frames = np.concatenate(parts)[order], np.concatenate(numbers)[order]

    def read(number: int) -> Boxes:
        return rows[slice(*np.searchsorted(frames, [float(number), number + 1.0]))]

    return Labels("MOTChallenge", source, tuple(truths), count, None, files, read)
