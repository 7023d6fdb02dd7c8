"""MOTChallenge ground truth, and each benchmark's rules on what is scored."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import CLASS, DETECTION, FRAME, ID, SCORE, Y1, Y2
from ..core.classes import plain_name
from ..core.errors import unknown
from .boxes import read_columns
from .columns import Columns

PEDESTRIAN, ON_VEHICLE, NON_MOTOR_VEHICLE, STATIC_PERSON, DISTRACTOR, REFLECTION, CROWD = 1, 2, 6, 7, 8, 12, 13
LAST_HEAD_CLASS = 4  # HT21: pedestrian, static, ignore, person on a vehicle


@dataclass(frozen=True)
class Rules:
    name: str
    summary: str
    distractors: tuple[int, ...] = ()
    """A box matched to one of these classes is neither right nor wrong."""
    has_classes: bool = True
    overlap: float = 0.5
    """The IoU at which a box is matched to a distractor."""
    needs_visibility: bool = False
    """Whether a pedestrian who is wholly hidden is a distractor too."""
    subject: str = "person"


_PEOPLE_NOT_SCORED = (ON_VEHICLE, STATIC_PERSON, DISTRACTOR, REFLECTION)
RULES = {
    rules.name: rules
    for rules in (
        Rules("MOT15", "no classes; rows with flag 0 are left out", has_classes=False),
        Rules("MOT16", "class 1 is scored; boxes on classes 2, 7, 8 and 12 are ignored", _PEOPLE_NOT_SCORED),
        Rules("MOT17", "class 1 is scored; boxes on classes 2, 7, 8 and 12 are ignored", _PEOPLE_NOT_SCORED),
        Rules(
            "MOT20",
            "class 1 is scored; boxes on classes 2, 6, 7, 8 and 12 are ignored",
            (*_PEOPLE_NOT_SCORED, NON_MOTOR_VEHICLE),
        ),
        Rules(
            "HT21",
            "visible heads of class 1 are scored; boxes on any other head are ignored",
            tuple(range(PEDESTRIAN + 1, LAST_HEAD_CLASS + 1)),
            overlap=0.4,
            needs_visibility=True,
            subject="head",
        ),
        Rules("DanceTrack", "class 1 is scored; there are no distractors"),
    )
}


@dataclass(frozen=True)
class Truth:
    """One sequence's ground truth for one kind of object."""

    rows: NDArray[np.float64]
    """Every labelled box, scored or not, laid out and sorted as a Table's rows, with score 1 and class 0."""
    scored: NDArray[np.bool_]
    distractor: NDArray[np.bool_]
    unsure: NDArray[np.bool_]
    """Pedestrians with flag 0. Tracking benchmarks leave them out; AP and training ignore boxes on them."""
    rules: Rules
    labelled: Sequence[int] | None = None
    """The frames that were labelled, where the file says. A box on any other frame is neither right nor wrong."""

    def covers(self, frames: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Which of these frames were labelled."""
        if isinstance(span := self.labelled, range):
            return (frames >= span.start) & (frames < span.stop) & ((frames - span.start) % span.step == 0)
        return np.ones(len(frames), bool) if span is None else np.isin(frames, span)

    def between(self, first: int, last: int) -> "Truth":
        part = slice(*np.searchsorted(self.rows[:, FRAME], [first, last + 1]))
        return replace(
            self,
            rows=self.rows[part],
            scored=self.scored[part],
            distractor=self.distractor[part],
            unsure=self.unsure[part],
        )

    def taller_than(self, height: float) -> "Truth":
        """With every lower box as a distractor."""
        small = self.scored & (self.rows[:, Y2] - self.rows[:, Y1] < height)
        return replace(self, scored=self.scored & ~small, distractor=self.distractor | small)


def rules_named(name: str) -> Rules:
    for rules in RULES.values():
        if rules.name.lower() == name.lower():
            return rules
    raise unknown("rules", name, RULES)


def read_truth(path: Path, rules: str | None = None, subject: str | None = None) -> Truth:
    """Read a ground-truth file. Without `rules`, its content and its name choose them.

    In a file that names its classes, as ours and CVAT's do, `subject` is the class to score.
    """
    return truth_of(read_columns(path), rules, subject)


def named_truths(columns: Columns, classes: Sequence[str], rules: str | None = None) -> dict[str, Truth]:
    """Of a file that names several classes, the truth of each of `classes` that it has; without them, of all."""
    known = _class_names(columns)
    wanted = [name for name in classes if plain_name(name) in known] if classes else known
    return {name: truth_of(columns, rules, name) for name in wanted} if len(known) > 1 else {}


def truth_of(columns: Columns, rules: str | None, subject: str | None) -> Truth:
    """As `read_truth`, for a file that has been read."""
    if (names := columns.get("class", -1)).dtype == object:
        columns = _one_class(columns, names, subject)
    chosen = rules_named(rules) if rules else _choose(columns)
    kinds, flagged = columns.get("class", PEDESTRIAN), columns.get("score", 1) != 0
    if chosen.has_classes:
        columns.refuse(
            ~_is_class(kinds), kinds, f"{{}} is not a class of {chosen.name}; use --rules MOT15 for a file with none"
        )
    pedestrian = kinds == PEDESTRIAN if chosen.has_classes else np.ones(len(kinds), bool)
    scored, distractor = pedestrian & flagged, np.isin(kinds, chosen.distractors)
    if chosen.needs_visibility:
        distractor = ~pedestrian | (columns.get("visibility", 1) <= 0)
        scored &= ~distractor
    rows = np.empty((len(kinds), FRAME + 1))
    rows[:, :ID], rows[:, ID], rows[:, FRAME] = columns.corners(), columns.get("id", -1), columns.values["frame"]
    rows[:, [SCORE, CLASS, DETECTION]] = 1, 0, -1
    return Truth(rows, scored, distractor, pedestrian & ~scored & ~distractor, chosen, columns.labelled)


def _class_names(columns: Columns) -> list[str]:
    labels = columns.get("class", -1)
    return (
        list(dict.fromkeys(map(plain_name, [*columns.classes, *sorted(set(labels))]))) if labels.dtype == object else []
    )


def _one_class(columns: Columns, names: NDArray[np.object_], subject: str | None) -> Columns:
    """Where all rows are of one class, and the file does not list the wanted one, theirs is another word for it."""
    known, wanted = {name: plain_name(name) for name in set(names)}, plain_name(subject or "person")
    if wanted in _class_names(columns):
        columns = columns.select(np.flatnonzero([known[name] == wanted for name in names]))
    elif len(set(known.values())) > 1:
        raise unknown(f"class for {columns.path}:", wanted, known)
    return replace(columns, values={key: values for key, values in columns.values.items() if key != "class"})


def _is_class(kinds: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.isin(kinds, range(PEDESTRIAN, CROWD + 1))


def _choose(columns: Columns) -> Rules:
    kinds, flags = columns.get("class", -1), columns.get("score", 1)
    if not _is_class(kinds).all():
        return RULES["MOT15"]
    path = columns.path.resolve()
    sequence = path.parent.parent if path.parent.name == "gt" else path.parent
    heads_only = kinds.max(initial=0) <= LAST_HEAD_CLASS
    for name in path.stem.lower(), sequence.name.lower():
        if heads_only and re.search(r"ht21|crohd|cchead|^gt.heads?$", name):
            return RULES["HT21"]
        if named := next((rules for rules in RULES.values() if rules.has_classes and rules.name.lower() in name), None):
            return named
    if heads_only and any(folder.name.lower() == "cchead" for folder in sequence.parents[:3]):  # cchead/images/SPLIT
        return RULES["HT21"]
    if heads_only and flags[kinds != PEDESTRIAN].any():  # the other benchmarks give flag 0 to all but class 1
        return RULES["HT21"]
    return RULES["MOT20" if CROWD in kinds else "MOT17"]
