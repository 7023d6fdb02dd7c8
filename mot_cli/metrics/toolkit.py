"""CLEAR and identity metrics as the motmetrics toolkit counts them."""

import motmetrics
import numpy as np

from ..core.records import Json
from ..tracking.overlap import Floats
from .kernels import TRACK, TRUTH
from .sums import Counts
from .tracking import MIN_OVERLAP, Scorer

_FIELDS = {
    "truth": "num_objects",
    "found": "num_predictions",
    "matches": "num_detections",
    "switches": "num_switches",
    "fragments": "num_fragmentations",
    "mostly_tracked": "mostly_tracked",
    "partly_tracked": "partially_tracked",
    "mostly_lost": "mostly_lost",
    "identity_matches": "idtp",
}


def score_with_motmetrics(scorer: Scorer, rows: Floats) -> Counts:
    """The toolkit is given our overlaps, since its own `iou_matrix` fails on NumPy 2."""
    meeting = scorer.meet(rows)
    close = meeting.where(1 - meeting.ious <= 1 - MIN_OVERLAP)
    truth, tracks = close.truth, close.tracks
    truth_rows, track_rows = np.flatnonzero(truth.counted), np.flatnonzero(tracks.counted)
    timelines = truth.frames[truth_rows], tracks.frames[track_rows], truth.frames[close.pairs[:, TRUTH]]
    accumulator = motmetrics.MOTAccumulator()
    for frame in np.union1d(timelines[TRUTH], timelines[TRACK]):
        in_truth, in_tracks, in_pairs = (slice(*np.searchsorted(line, [frame, frame + 1])) for line in timelines)
        objects, guesses, pairs = truth_rows[in_truth], track_rows[in_tracks], close.pairs[in_pairs]
        distances = np.full((len(objects), len(guesses)), np.nan)
        cells = np.searchsorted(objects, pairs[:, TRUTH]), np.searchsorted(guesses, pairs[:, TRACK])
        distances[cells] = 1 - close.ious[in_pairs]
        accumulator.update(truth.ids[objects], tracks.ids[guesses], distances, frameid=int(frame))
    summary = motmetrics.metrics.create().compute(accumulator, metrics=[*_FIELDS.values(), "motp"]).iloc[0]
    counts: dict[str, Json] = {ours: int(summary[theirs]) for ours, theirs in _FIELDS.items()}
    overlap = counts["matches"] * (1 - float(summary["motp"])) if counts["matches"] else 0.0
    return Counts(**counts, overlap=overlap)
