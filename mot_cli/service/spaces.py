"""A space's running occupancy: those who came in by its doors since its daily reset, less those who went out."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass

from .history import Stored
from .settings import Space


@dataclass
class Occupancy:
    space: Space
    day: tuple[float, float]
    """From its last reset to its next."""
    over: bool
    """Whether the last event of its limit said so."""
    people: int = 0

    def take(self, camera: str, line: str, direction: str | None) -> bool:
        """Whether this crossing is at one of its doors. Someone who leaves an empty space had come in unseen."""
        if (camera, line) not in self.space.doors or direction not in ("in", "out"):
            return False
        self.people = max(0, self.people + (1 if direction == "in" else -1))
        return True

    def replay(self, passages: Iterable[tuple[str, str, str | None]]) -> None:
        for passage in passages:
            self.take(*passage)

    def limit_events(self, utc: float) -> list[Stored]:
        """One if it has gone over its limit since the last call, or has come back to it."""
        over = self.space.limit is not None and self.people > self.space.limit
        if over == self.over:
            return []
        self.over, way = over, "over" if over else "under"
        key = f"limit-{secrets.token_hex(12)}"
        return [Stored(round(utc, 3), None, "", self.space.name, "", None, "limit", way, None, key, self.people)]
