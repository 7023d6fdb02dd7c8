"""What to count, and which files it goes to."""

import math
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import MotError
from ..core.zones import EXAMPLE, FEET, Zones, check_outlines
from . import event_file, sheet
from .intervals import EVERY_SECONDS
from .row_file import RowFile


@dataclass(frozen=True)
class Request:
    """Making one checks it, before any time is spent. With `events` named `-`, they go to stdout."""

    zones: Zones
    counts: Path | None = None
    heatmap: Path | None = None
    every: float = EVERY_SECONDS
    camera: str = ""
    events: Path | None = None
    point: str = FEET

    def __post_init__(self) -> None:
        if not self.zones and (self.counts or self.events or not self.heatmap):
            raise MotError(f"no zones to count in: give --zone, or add to mot.toml a [zones] table such as {EXAMPLE}")
        check_outlines(self.zones)
        if not 1 <= self.every < math.inf:
            raise MotError(f"--every is 1 second or more, not {self.every:g}")
        if self.counts:
            if self.counts.suffix.lower() != ".csv" or self.counts.is_dir():
                raise MotError(f"{self.counts}: counts go to a file named .csv")
            RowFile(self.counts, sheet.FORM).check()
        if path := self.events_file:
            if path.suffix.lower() not in (".csv", ".jsonl") or path.is_dir():
                raise MotError(f"{path}: events go to a file named .csv or .jsonl, or with - to stdout")
            RowFile(path, event_file.FORM).check()
        if self.heatmap:
            from .heat import check_heatmap

            check_heatmap(self.heatmap)

    @property
    def events_to_stdout(self) -> bool:
        return str(self.events) == "-"

    @property
    def events_file(self) -> Path | None:
        return None if self.events_to_stdout else self.events
