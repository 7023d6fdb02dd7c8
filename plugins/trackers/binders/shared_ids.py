"""New ids for tracks, from one count for both classes, so that a body and a part share an id only if it is given."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from mot_cli.api.arrays import DETECTION, ID, TrackRows
from mot_cli.api.tracking import Binder, BinderOptions, Floats, Indices

from .equations import unit

MAX_LOST_SECONDS = 10.0


@dataclass(eq=False)
class Identity:
    """A body or a part. All but the first three fields are the paper binder's."""

    id: int
    track: float
    """The tracker's id."""
    seen: float
    """When it last had a row."""
    partner: "Identity | None" = None
    """Its entry in the map from parts to bodies, or in that from bodies to parts."""
    pool: deque[Floats] = field(default_factory=deque)
    """The latest embeddings of its partners."""
    distances: deque[float] = field(default_factory=deque)
    """From their centres to its own."""
    occlusions: deque[float] = field(default_factory=deque)


class Identities:
    """One class's identities, by the tracker's id."""

    def __init__(self, ids: "count[int]") -> None:
        self.ids = ids
        self.by_track: dict[float, Identity] = {}

    def present(self, rows: TrackRows, now: float) -> list[Identity]:
        """Each row's identity. Those that have long had no row are forgotten."""
        found = []
        for track in rows[:, ID].tolist():
            found.append(self.by_track.get(track) or Identity(next(self.ids), track, now))
            found[-1].seen, self.by_track[track] = now, found[-1]
        for lost in [each for each in self.by_track.values() if now - each.seen > MAX_LOST_SECONDS]:
            self.by_track.pop(lost.track).partner = None
        return found

    def hand_over(self, current: Identity, earlier: Identity) -> Identity:
        """The track of `current` goes on as `earlier`, and so inherits its id, its pool and its history."""
        if self.by_track.get(earlier.track) is earlier:
            del self.by_track[earlier.track]
        earlier.track, earlier.seen, earlier.occlusions = current.track, current.seen, current.occlusions
        self.by_track[current.track], current.partner = earlier, None
        return earlier


class Matcher(Binder):
    """A binder that matches in each frame. A matched part shows its body's id, and any other its own."""

    bundle_modules = (".equations", ".shared_ids")

    def __init__(self, options: BinderOptions, classes: Sequence[str], fps: float = 30) -> None:
        super().__init__(options, classes, fps)
        ids = count(1)
        self.bodies, self.parts = Identities(ids), Identities(ids)
        self.now = 0.0

    def match(
        self, parts: TrackRows, bodies: TrackRows, of_parts: list[Identity], of_bodies: list[Identity]
    ) -> Indices:
        """Each part's row of the bodies, or -1. There is a body at least. It may replace identities in the lists."""
        raise NotImplementedError

    def step(self, bodies: TrackRows, parts: TrackRows, elapsed: float) -> TrackRows:
        self.now += elapsed
        of_bodies, of_parts = self.bodies.present(bodies, self.now), self.parts.present(parts, self.now)
        chosen = self.match(parts, bodies, of_parts, of_bodies).tolist() if len(bodies) else [-1] * len(parts)
        bodies[:, ID] = [body.id for body in of_bodies]
        parts[:, ID] = [(of_bodies[row] if row >= 0 else own).id for own, row in zip(of_parts, chosen, strict=True)]
        return np.concatenate([bodies, parts])

    def vectors(self, rows: TrackRows) -> Floats:
        """The rows' embeddings, of length 1. Zero for predicted rows, and without columns if none are given."""
        if self.embeddings is None:
            return np.empty((len(rows), 0))
        indices = rows[:, DETECTION].clip(-1).astype(int)
        return unit(self.embeddings[indices]) * (indices >= 0)[:, None]
