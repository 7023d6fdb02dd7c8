"""A baseline: matching by embeddings alone."""

import numpy as np

from mot_cli.api import MotError, hookimpl
from mot_cli.api.arrays import DETECTION, TrackRows
from mot_cli.api.tracking import Binder, Indices, assign

from .shared_ids import Identity, Matcher

MAX_PAIRS = 1_000_000  # nothing rules a pair out, so all are compared


class Features(Matcher):
    """A baseline: matches each frame by the cosine similarity of the part's embedding and the body's."""

    def match(
        self, parts: TrackRows, bodies: TrackRows, of_parts: list[Identity], of_bodies: list[Identity]
    ) -> Indices:
        if self.embeddings is None and (parts[:, DETECTION] >= 0).any():
            raise MotError("the features binder needs one detector that gives embeddings, as FairMOT does")
        if len(parts) * len(bodies) > MAX_PAIRS:
            raise MotError(f"the features binder compares at most {MAX_PAIRS:,} pairs a frame; use another binder")
        part_vectors, body_vectors = self.vectors(parts), self.vectors(bodies)
        known = np.outer(part_vectors.any(axis=1), body_vectors.any(axis=1))
        gains = 1 + part_vectors @ body_vectors.T
        return assign(np.ascontiguousarray(np.argwhere(known)), gains[known], len(parts), len(bodies))


@hookimpl
def mot_binder() -> type[Binder]:
    return Features
