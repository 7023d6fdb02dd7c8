"""A baseline: matching by IoU."""

from mot_cli.api import hookimpl
from mot_cli.api.arrays import TrackRows
from mot_cli.api.tracking import Binder, Indices, assign, touching

from .equations import ioa_and_iou
from .shared_ids import Identity, Matcher


class Iou(Matcher):
    """A baseline: matches each frame by IoU."""

    def match(
        self, parts: TrackRows, bodies: TrackRows, of_parts: list[Identity], of_bodies: list[Identity]
    ) -> Indices:
        pairs = touching(parts, bodies)
        _, overlap = ioa_and_iou(parts, bodies, pairs)
        return assign(pairs, overlap, len(parts), len(bodies))


@hookimpl
def mot_binder() -> type[Binder]:
    return Iou
