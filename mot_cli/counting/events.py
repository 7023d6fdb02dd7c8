"""What the counter finds. Every count of crossings, entries and exits is a count of these."""

from dataclasses import dataclass
from typing import Literal

from ..formats.cells import as_utc

FIELDS = ("utc", "offset", "camera", "zone", "class", "id", "kind", "direction", "dwell", "key")
Kind = Literal["cross", "enter", "exit"]


@dataclass(frozen=True, slots=True)
class Event:
    """A line's crossing, or an area's entry or exit. It is dated when it happened, not when it became sure."""

    utc: float | None
    """Seconds as `time.time` gives them, where the source's time is known."""
    offset: float
    """Seconds since the source's first frame."""
    camera: str
    zone: str
    class_name: str
    id: int
    """The track's id. An exit has the id of its entry, even if the tracker has changed it since."""
    kind: Kind
    direction: str | None
    """A crossing's: left, right, up or down in the picture."""
    dwell: float | None
    """An exit's: the seconds that the visit lasted."""
    key: str
    """No other event has it, and counting the same recording again gives the same."""

    def as_dict(self) -> dict[str, str | float | None]:
        """As files hold it, with `utc` in ISO 8601."""
        utc = None if self.utc is None else as_utc(self.utc, "milliseconds")
        names = self.camera, self.zone, self.class_name, self.id
        return dict(
            zip(FIELDS, (utc, self.offset, *names, self.kind, self.direction, self.dwell, self.key), strict=True)
        )
