"""The loops of the tracking metrics. A pair is a row of the ground truth and a row of the tracks, in one frame."""

import numpy as np

from ..core.compiled import kernel
from ..tracking.assignment import assign
from ..tracking.overlap import Floats, Indices, Pairs, overlaps

TRUTH, TRACK = 0, 1
KEEP_BONUS = 1000.0  # keeping the last frame's match comes before any gain in overlap


@kernel
def overlapping(truth: Floats, tracks: Floats, truth_spans: Indices, track_spans: Indices) -> tuple[Pairs, Floats]:
    """Every pair that shares some area, and its IoU. A span is the start and stop of one frame's rows."""
    parts, count = [], 0
    for frame in range(len(truth_spans)):
        labelled = truth[truth_spans[frame, 0] : truth_spans[frame, 1]]
        part = overlaps(labelled, tracks[track_spans[frame, 0] : track_spans[frame, 1]], 0.0)
        parts.append(part)
        count += len(part[1])
    pairs, ious = np.empty((count, 2), np.int64), np.empty(count, np.float64)
    at = 0
    for frame, (local, values) in enumerate(parts):
        for pair in range(len(values)):
            pairs[at, TRUTH] = local[pair, TRUTH] + truth_spans[frame, 0]
            pairs[at, TRACK] = local[pair, TRACK] + track_spans[frame, 0]
            ious[at] = values[pair]
            at += 1
    return pairs, ious


@kernel
def first_repeat(frames: Floats, ids: Indices, count: int) -> int:
    """The first row whose id its frame already has, or -1."""
    seen = np.zeros(count, np.float64)
    for row in range(len(ids)):
        if seen[ids[row]] == frames[row]:
            return row
        seen[ids[row]] = frames[row]
    return -1


@kernel
def distinct_links(truth_ids: Indices, track_ids: Indices, truths: int, tracks: int) -> tuple[Pairs, Indices]:
    """The distinct couples of ids among some pairs, and each pair's index among them, without sorting."""
    latest, earlier = np.full(truths, -1, np.int64), np.empty(len(truth_ids), np.int64)
    for pair in range(len(truth_ids)):  # each true id's pairs are a linked list
        earlier[pair], latest[truth_ids[pair]] = latest[truth_ids[pair]], pair
    links, link_of = np.empty((len(truth_ids), 2), np.int64), np.empty(len(truth_ids), np.int64)
    newest = np.full(tracks, -1, np.int64)
    count = 0
    for truth in range(truths):
        pair, first_link = latest[truth], count
        while pair >= 0:
            track = track_ids[pair]
            if newest[track] < first_link:
                newest[track], links[count, TRUTH], links[count, TRACK] = count, truth, track
                count += 1
            link_of[pair], pair = newest[track], earlier[pair]
    return links[:count], link_of


@kernel
def follow(
    pairs: Pairs, ious: Floats, steps: Indices, truth_ids: Indices, track_ids: Indices, truths: int
) -> tuple[Indices, float, Indices, int]:
    """CLEAR's matching, frame by frame: each true id's matches, their summed IoU, the switches and the fragments.

    The switches are, for each pair that is one, the pair in which its true id was matched before; else -1.
    `steps` numbers each pair's frame among the frames that have both ground truth and tracks.
    """
    matches = np.zeros(truths, np.int64)
    partner, last_step = np.full(truths, -1, np.int64), np.full(truths, -2, np.int64)
    last_pair, switches = np.full(truths, -1, np.int64), np.full(len(pairs), -1, np.int64)
    overlap, fragments = 0.0, 0
    start = 0
    while start < len(pairs):
        step, stop = steps[start], start
        first_row, first_column, last_column = pairs[start, TRUTH], pairs[start, TRACK], pairs[start, TRACK]
        while stop < len(pairs) and steps[stop] == step:
            first_column, last_column = min(first_column, pairs[stop, TRACK]), max(last_column, pairs[stop, TRACK])
            stop += 1
        local, gains = np.empty((stop - start, 2), np.int64), np.empty(stop - start, np.float64)
        for index, pair in enumerate(range(start, stop)):
            truth, track = truth_ids[pairs[pair, TRUTH]], track_ids[pairs[pair, TRACK]]
            local[index, TRUTH], local[index, TRACK] = pairs[pair, TRUTH] - first_row, pairs[pair, TRACK] - first_column
            gains[index] = ious[pair] + KEEP_BONUS * (last_step[truth] == step - 1 and partner[truth] == track)
        chosen = assign(local, gains, local[-1, TRUTH] + 1, last_column - first_column + 1)
        for index, pair in enumerate(range(start, stop)):
            if chosen[local[index, TRUTH]] == local[index, TRACK]:
                truth, track = truth_ids[pairs[pair, TRUTH]], track_ids[pairs[pair, TRACK]]
                if matches[truth]:
                    switches[pair] = last_pair[truth] if partner[truth] != track else -1
                    fragments += last_step[truth] != step - 1
                partner[truth], last_step[truth], last_pair[truth] = track, step, pair
                matches[truth] += 1
                overlap += ious[pair]
        start = stop
    return matches, overlap, switches, fragments
