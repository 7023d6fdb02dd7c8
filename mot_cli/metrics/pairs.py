"""Which pairs of a body and a part are right, at each IoU from 0.1 to 0.9 (Hu and Kong, Eq. 22)."""

import csv
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import FRAME, ID
from ..core.compiled import kernel
from ..core.errors import MotError
from ..formats.delimited import DELIMITERS, FILLER, MAX_LINE_LENGTH, MAX_TITLE_LINES, split
from ..formats.text import read_text
from ..formats.truth import Truth
from ..tracking.assignment import assign
from ..tracking.overlap import Floats, Indices, Pairs, iou
from .kernels import TRACK, TRUTH
from .sums import THRESHOLDS, PairCounts
from .tracking import EPSILON, MIN_OVERLAP, Meeting, Scorer

BODY, PART = 0, 1
MAX_LINKS_BYTES = 64 << 20
_HEADERS = ("body_id", "person_id"), ("head_id", "face_id", "part_id")


def read_links(path: Path) -> Floats:
    """(N, 2): the true id of a body and of its part, from a CSV file that names its columns."""
    if path.stat().st_size > MAX_LINKS_BYTES:
        raise MotError(f"{path}: larger than the limit of {MAX_LINKS_BYTES >> 20} MiB for a file of pairs")
    links: dict[int, int] = {}
    lines = read_text(path).split("\n")
    start, delimiter, columns = _find_header(path, lines)
    for number, line in enumerate(lines[start:], start + 1):
        if not line.strip(FILLER) or line.lstrip().startswith("#"):
            continue
        try:
            cells = split(line, delimiter)
            body, part = (float(cells[column].replace(",", ".")) for column in columns)
            if not (body.is_integer() and part.is_integer()):
                raise ValueError
        except (ValueError, IndexError, csv.Error):
            raise MotError(f"{path} line {number}: expected a whole number for the body and the part") from None
        if links.setdefault(int(part), int(body)) != body:
            raise MotError(f"{path} line {number}: part {part:.0f} belongs to body {links[int(part)]} already")
    return np.array([(body, part) for part, body in links.items()], float).reshape(-1, 2)


def _find_header(path: Path, lines: list[str]) -> tuple[int, str | None, list[int]]:
    """Its line's number, the delimiter, and the columns of the body and the part. Lines above it are titles."""
    for (number, line), delimiter in product(enumerate(lines[:MAX_TITLE_LINES], 1), DELIMITERS):
        header = [name.lower().replace(" ", "_") for name in split(line[:MAX_LINE_LENGTH], delimiter)]
        columns = [next((header.index(name) for name in names if name in header), -1) for names in _HEADERS]
        if -1 not in columns:
            return number, delimiter, columns
    raise MotError(f"{path} line 1: expected a header with body_id, and head_id or face_id")


def count_pairs(
    bodies: Floats, parts: Floats, true_bodies: Truth, true_parts: Truth, links: Floats | None = None
) -> PairCounts:
    """`bodies` and `parts` are a Table's rows, in which one id in one frame makes a pair.

    `links` say the same of the ground truth, and leave the ids that they omit unknown; without them, its ids do.
    A pair is neither right nor wrong if one member lies on a box that is unknown or not scored, or whose partner is
    not scored, unless the other lies on one that is scored.
    """
    owners = true_parts.rows.copy()
    if links is not None:
        true_bodies = _excusing(true_bodies, ~np.isin(true_bodies.rows[:, ID], links[:, BODY]))
        true_parts = _excusing(true_parts, ~np.isin(true_parts.rows[:, ID], links[:, PART]))
        body_of = {part: body for body, part in links.tolist()}
        owners[:, ID] = [body_of.get(part, -1) for part in owners[:, ID].tolist()]
    true_part = _partners(true_bodies.rows, owners)
    (paired,) = (true_part >= 0).nonzero()
    unscored = paired[~(true_bodies.scored[paired] & true_parts.scored[true_part[paired]])]
    true_bodies, true_parts = _excusing(true_bodies, unscored), _excusing(true_parts, true_part[unscored])
    true_part[unscored] = -1

    on_bodies, on_parts = Scorer(true_bodies).meet(bodies), Scorer(true_parts).meet(parts)
    found_part = _partners(bodies, parts)
    (paired,) = (found_part >= 0).nonzero()
    excused = ~(on_bodies.tracks.counted[paired] & on_parts.tracks.counted[found_part[paired]])
    excused &= ~(_on_scored(on_bodies)[paired] | _on_scored(on_parts)[found_part[paired]])
    found_part[paired[excused]] = -1

    near = on_bodies.where((true_part[on_bodies.pairs[:, TRUTH]] >= 0) & (found_part[on_bodies.pairs[:, TRACK]] >= 0))
    their_parts = np.column_stack([true_part[near.pairs[:, TRUTH]], found_part[near.pairs[:, TRACK]]])
    part_ious = _ious(np.ascontiguousarray(true_parts.rows), np.ascontiguousarray(parts), their_parts)
    worse = np.minimum(near.ious, part_ious)  # Eq. 22: both must reach the threshold
    sizes = len(true_part), len(found_part)
    matches = [(assign(near.pairs, 1.0 * (worse >= least - EPSILON), *sizes) >= 0).sum() for least in THRESHOLDS]
    return PairCounts(int((true_part >= 0).sum()), int((found_part >= 0).sum()), np.array(matches))


def _excusing(truth: Truth, rows: NDArray[np.bool_] | NDArray[np.int64]) -> Truth:
    """With those of some rows that are scored as distractors."""
    scored = truth.scored.copy()
    scored[rows] = False
    return replace(truth, scored=scored, distractor=truth.distractor | (truth.scored & ~scored))


def _on_scored(meeting: Meeting) -> NDArray[np.bool_]:
    close = meeting.pairs[meeting.ious >= MIN_OVERLAP, TRACK]
    return np.bincount(close, minlength=len(meeting.tracks.ids)) > 0


def _partners(bodies: Floats, parts: Floats) -> Indices:
    """For each body, the row of the part with its frame and id, or -1."""
    keys = [rows[:, FRAME] + 1j * rows[:, ID] for rows in (bodies, parts)]  # complex numbers sort as pairs do
    _, of_bodies, of_parts = np.intersect1d(keys[BODY], keys[PART], return_indices=True)
    partners = np.full(len(bodies), -1)
    partners[of_bodies] = of_parts
    return partners


@kernel
def _ious(a: Floats, b: Floats, pairs: Pairs) -> Floats:
    ious = np.empty(len(pairs), np.float64)
    for pair in range(len(pairs)):
        ious[pair] = iou(a[pairs[pair, 0]], b[pairs[pair, 1]])
    return ious
