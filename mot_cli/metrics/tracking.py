"""HOTA (Luiten et al. 2021), CLEAR (Bernardin and Stiefelhagen 2008) and identity metrics (Ristani et al. 2016).

They are computed on the pairs of boxes that overlap, never on a matrix of all boxes or all ids.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import FRAME, ID
from ..core.errors import MotError
from ..formats.truth import Truth
from ..tracking.assignment import assign
from ..tracking.overlap import Floats, Indices, Pairs
from .kernels import TRACK, TRUTH, distinct_links, first_repeat, follow, overlapping
from .sums import ALPHAS, Counts

MIN_OVERLAP = 0.5
MOSTLY_TRACKED, MOSTLY_LOST = 0.8, 0.2
EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Side:
    """The ground truth or the tracks of a sequence."""

    frames: Floats
    ids: Indices
    """Of each row, renumbered from 0."""
    counted: NDArray[np.bool_]
    """The rows that the benchmark's rules leave in."""
    lengths: Indices
    """Of each id, in counted rows."""


@dataclass(frozen=True)
class Meeting:
    """Both sides, and the pairs of their counted rows that overlap, in the order of the ground truth."""

    truth: Side
    tracks: Side
    pairs: Pairs
    ious: Floats

    def where(self, kept: NDArray[np.bool_]) -> "Meeting":
        return replace(self, pairs=self.pairs.compress(kept, axis=0), ious=self.ious.compress(kept))

    def links(self) -> tuple[Pairs, Indices]:
        """The couples of a true id and a track id that ever meet, and each pair's index among them."""
        ids = self.truth.ids[self.pairs[:, TRUTH]], self.tracks.ids[self.pairs[:, TRACK]]
        return distinct_links(*ids, len(self.truth.lengths), len(self.tracks.lengths))

    def best(self, gains: Floats) -> NDArray[np.bool_]:
        """Which pairs make the best one-to-one matching. No pair joins two frames, so one call settles them all."""
        return _matching(self.pairs, gains, len(self.truth.ids), len(self.tracks.ids))


class Scorer:
    """One sequence's ground truth, prepared once to score any number of runs. Runs are a Table's rows."""

    def __init__(self, truth: Truth) -> None:
        self.truth = truth
        self._rows = np.ascontiguousarray(truth.rows, np.float64)
        self._side = _side(self._rows, truth.scored, "the ground truth")
        self._frames = np.unique(self._side.frames)
        self._spans = _spans(self._side.frames, self._frames)

    def hota(self, rows: Floats) -> Counts:
        """Enough for HOTA, DetA, AssA and LocA only."""
        return _hota(self.meet(rows))

    def score(self, rows: Floats) -> Counts:
        meeting = self.meet(rows)
        close = meeting.where(meeting.ious >= MIN_OVERLAP - EPSILON)
        return replace(_clear(close, _hota(meeting)), identity_matches=_identity(close))

    def switches(self, rows: Floats) -> Indices:
        """One line for each switch that IDSW counts: the run's row with the old id, then that with the new."""
        meeting = self.meet(rows)
        close = meeting.where(meeting.ious >= MIN_OVERLAP - EPSILON)
        earlier = _follow(close)[2]
        switched = np.flatnonzero(earlier >= 0)
        return close.pairs[np.column_stack([earlier[switched], switched]), TRACK]

    def meet(self, rows: Floats) -> Meeting:
        """Pair the boxes, and apply the benchmark's rules."""
        rows = np.ascontiguousarray(rows, np.float64)
        tracks = _side(rows, np.ones(len(rows), bool), "the tracks")
        pairs, ious = overlapping(self._rows, rows, self._spans, _spans(tracks.frames, self._frames))
        meeting = Meeting(self._side, tracks, pairs, ious)
        if self.truth.distractor.any():
            close = meeting.where(ious >= self.truth.rules.overlap - EPSILON)
            excused = close.pairs[close.best(close.ious) & self.truth.distractor[close.pairs[:, TRUTH]], TRACK]
            tracks.counted[excused] = False
            np.subtract.at(tracks.lengths, tracks.ids[excused], 1)
        return meeting.where(self._side.counted[pairs[:, TRUTH]] & tracks.counted[pairs[:, TRACK]])


def _side(rows: Floats, counted: NDArray[np.bool_], name: str) -> Side:
    frames = np.ascontiguousarray(rows[:, FRAME])
    originals, ids = np.unique(rows[:, ID], return_inverse=True)
    if (rows[counted, ID] < 0).any():
        raise MotError(f"a box of {name} has no id (or -1), so it is a detection; tracking metrics need ids")
    if (row := first_repeat(frames[counted], ids[counted], len(originals))) >= 0:
        id_, frame = rows[counted][row, [ID, FRAME]]
        raise MotError(f"id {id_:.0f} appears twice in frame {frame:.0f} of {name}; an id is one box a frame")
    return Side(frames, ids, counted, np.bincount(ids[counted], minlength=len(originals)))


def _spans(frames: Floats, wanted: Floats) -> Indices:
    return np.column_stack([np.searchsorted(frames, wanted, "left"), np.searchsorted(frames, wanted, "right")])


def _matching(pairs: Pairs, gains: Floats, rows: int, columns: int) -> NDArray[np.bool_]:
    return assign(pairs, gains, rows, columns)[pairs[:, TRUTH]] == pairs[:, TRACK]


def _hota(meeting: Meeting) -> Counts:
    truth_rows, track_rows, ious = meeting.pairs[:, TRUTH], meeting.pairs[:, TRACK], meeting.ious
    links, link_of = meeting.links()
    lengths = meeting.truth.lengths[links[:, TRUTH]] + meeting.tracks.lengths[links[:, TRACK]]

    # How well two ids align over the whole sequence, with each frame's overlap shared out among rival pairs.
    rivalry = np.bincount(truth_rows, ious)[truth_rows] + np.bincount(track_rows, ious)[track_rows] - ious
    together = np.bincount(link_of, ious / np.maximum(rivalry, EPSILON), len(links))
    alignment = together / (lengths - together)
    matched = meeting.best(alignment[link_of] * ious)

    # A match holds at the first `level` alphas, so sums from the top level down give each alpha's totals.
    levels, width = np.searchsorted(ALPHAS - EPSILON, ious[matched], "right"), len(ALPHAS) + 1
    used = np.bincount(link_of[matched], minlength=len(links)) > 0
    cells = (np.cumsum(used) - 1)[link_of[matched]] * width + levels
    matches = _from_top(np.bincount(cells, minlength=used.sum() * width).reshape(-1, width))  # by link and alpha
    association = matches / np.maximum(1, lengths[used, None] - matches)  # TPA / (TPA + FNA + FPA)
    overlap = _from_top(np.bincount(levels, ious[matched], width))
    sums = np.array([matches.sum(axis=0), (matches * association).sum(axis=0), overlap], float)
    return Counts(int(meeting.truth.lengths.sum()), int(meeting.tracks.lengths.sum()), sums)


def _from_top(by_level: NDArray[np.number]) -> NDArray[np.number]:
    return np.cumsum(by_level[..., :0:-1], axis=-1)[..., ::-1]


def _follow(close: Meeting) -> tuple[Indices, float, Indices, int]:
    truth, tracks = close.truth, close.tracks
    # As in the benchmarks' own code, a frame that lacks either side does not interrupt a match.
    shared_frames = np.intersect1d(truth.frames[truth.counted], tracks.frames[tracks.counted])
    steps = np.searchsorted(shared_frames, truth.frames[close.pairs[:, TRUTH]])
    return follow(close.pairs, close.ious, steps, truth.ids, tracks.ids, len(truth.lengths))


def _clear(close: Meeting, counts: Counts) -> Counts:
    matches, overlap, earlier, fragments = _follow(close)
    truth, switches = close.truth, int((earlier >= 0).sum())
    shares = matches[truth.lengths > 0] / truth.lengths[truth.lengths > 0]
    tracked, lost = int((shares > MOSTLY_TRACKED).sum()), int((shares < MOSTLY_LOST).sum())
    counts = replace(counts, matches=int(matches.sum()), overlap=overlap, switches=switches, fragments=fragments)
    return replace(counts, mostly_tracked=tracked, partly_tracked=len(shares) - tracked - lost, mostly_lost=lost)


def _identity(close: Meeting) -> int:
    """IDTP: the most frames that a one-to-one matching of whole ids can share."""
    close = close.where(close.ious >= MIN_OVERLAP)
    links, link_of = close.links()
    shared = np.bincount(link_of, minlength=len(links)).astype(float)
    return int(shared[_matching(links, shared, len(close.truth.lengths), len(close.tracks.lengths))].sum())
