"""A baseline: matching by the share of the part that lies in the body."""

from mot_cli.api import hookimpl
from mot_cli.api.arrays import TrackRows
from mot_cli.api.tracking import Binder, Indices, assign, touching

from .equations import ioa_and_iou
from .shared_ids import Identity, Matcher


class Ioa(Matcher):
    """A baseline: matches each frame by the share of the part that lies in the body."""

    def match(
        self, parts: TrackRows, bodies: TrackRows, of_parts: list[Identity], of_bodies: list[Identity]
    ) -> Indices:
        pairs = touching(parts, bodies)
        overlap, _ = ioa_and_iou(parts, bodies, pairs)
        return assign(pairs, overlap, len(parts), len(bodies))


@hookimpl
def mot_binder() -> type[Binder]:
    return Ioa
