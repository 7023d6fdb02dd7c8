"""What `track` and `count` share: the request that their flags make."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from ..core import zones as zoning
from ..core.errors import MotError
from ..core.files import Place
from ..core.records import Record
from ..workspace.context import Context

if TYPE_CHECKING:
    from ..counting.request import Request

ZonesGiven: TypeAlias = Mapping[str, Sequence[Sequence[float]]] | Sequence[str] | None


def request_for(
    zones: ZonesGiven,
    counts: Place | None,
    heatmap: Place | None,
    every: float | None,
    record: Record | None,
    context: Context,
    events: Place | None = None,
) -> "Request":
    """With the zones that are given, else the record's, else the camera's."""
    from ..counting.request import EVERY_SECONDS, Request

    if zones and not isinstance(zones, Mapping):
        zones = zoning.parsed([zones] if isinstance(zones, str) else zones)
    found = context.setting("zones", zones or None, record) or {}
    if not found and (counts or events or not heatmap) and (hint := context.config.camera_hint()):
        raise MotError(f"no zones to count in: give --zone{hint}")
    return Request(
        found,
        Path(counts) if counts else None,
        Path(heatmap) if heatmap else None,
        EVERY_SECONDS if every is None else every,
        context.config.camera or (record or {}).get("camera", ""),
        Path(events) if events else None,
        context.setting("point", None, record) or zoning.FEET,
    )
