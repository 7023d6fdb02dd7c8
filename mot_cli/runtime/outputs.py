"""What a run writes, and under which names."""

import time
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import MotError
from ..core.files import STDOUT
from ..core.terminal import say
from ..media.video_names import check_video_name

if TYPE_CHECKING:
    from ..counting.request import Request

ROW_SUFFIXES = (".txt", ".csv", ".jsonl")


@dataclass(frozen=True)
class Outputs:
    """Making one checks it. `rows` may be STDOUT."""

    rows: Path | None = None
    video: Path | None = None
    blur: bool = False
    counting: "Request | None" = None

    def __post_init__(self) -> None:
        if self.rows and self.rows.suffix.lower() not in ("", *ROW_SUFFIXES):
            raise MotError(f"{self.rows}: rows are written as they come, so name it one of {', '.join(ROW_SUFFIXES)}")
        check_one_on_stdout(self.rows, self.counting)
        check_video_name(self.video)

    @property
    def hides_faces(self) -> bool:
        """Whether it blurs a video, for which every frame must be detected."""
        return self.blur and self.video is not None

    @property
    def files(self) -> list[Path]:
        counted = (self.counting.counts, self.counting.heatmap, self.counting.events) if self.counting else ()
        return [path for path in (self.rows, self.video, *counted) if path and path != STDOUT]


def check_one_on_stdout(rows: Path | None, counting: "Request | None") -> None:
    if counting and rows == counting.events == STDOUT:
        raise MotError("boxes and events cannot both go to stdout; give -o or --events a file")


def unused(path: Path) -> Path:
    """Claims this name or, if it is taken, one with the time in it: a live run's output cannot be made again."""
    if path.exists() and not path.is_file():  # a device or a named pipe
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    stem = f"{path.stem}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}"
    stems = chain([path.stem, stem], (f"{stem}-{number}" for number in count(2)))
    while True:
        free = path.with_stem(next(stems))
        try:
            free.touch(exist_ok=False)
        except FileExistsError:
            continue
        if free != path:
            say(f"{path} is kept; this run writes {free}")
        return free
