"""A recording, and how rows that were counted from it are known again after it has grown or been renamed."""

import hashlib
import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..core.files import PREFIX, digest_of

MARK_DIGITS = 12


@dataclass(frozen=True)
class Recording:
    """Its footage is known by a running digest, which has a mark after each of a video's packets, each image, or
    each line of a file of boxes. So a recording that has grown begins with the marks that it had before."""

    name: str
    digest: str
    video: Path | None = None
    files: Sequence[Path] = ()
    """The files that hold its pixels."""
    first: int = 1
    """The number of the first frame that is counted."""
    start: float | None = None
    """When frame 1 was taken, in UTC."""
    box_files: Sequence[Path] = ()
    """What stands for a recording without pixels."""
    variant: str = ""
    """What `--corrupt` did to its frames. Such a trial is other footage, and never replaces the real counts."""

    @cached_property
    def short_digest(self) -> str:
        digest = digest_of((self.digest + self.variant).encode()) if self.variant else self.digest
        return digest.removeprefix(PREFIX)[:MARK_DIGITS]

    @cached_property
    def footage(self) -> str:
        """The number of marks, the last one, and two digits of the 1st, 2nd, 4th, 8th and so on."""
        return f"{len(self._marks)}-{self._mark(-1)}-{self._ladder}"

    def mark_at(self, frame: int) -> str:
        """What names the footage up to a frame, counted from 0."""
        return self._mark(max(0, min(frame, len(self._marks) - 1)) if self.video or self.files else -1)

    def has_mark(self, mark: str) -> bool:
        if not re.fullmatch(f"[0-9a-f]{{{MARK_DIGITS}}}", mark):
            return False
        at = np.searchsorted(self._sorted_marks, int(mark, 16))
        return bool(at < len(self._marks) and self._sorted_marks[at] == int(mark, 16))

    def is_same(self, footage: str) -> bool:
        """Whether another recording's `footage` is this one's, its beginning, or it with more at the end."""
        if not (match := re.fullmatch(r"([1-9]\d{,11})-([0-9a-f]+)-([0-9a-f]+)", footage)):
            return False
        if int(match[1]) <= len(self._marks):
            return self._mark(int(match[1]) - 1) == match[2]
        return match[3].startswith(self._ladder)

    @cached_property
    def _ladder(self) -> str:
        return self._mark(0)[:6] + "".join(self._mark(2**n - 1)[:2] for n in range(1, len(self._marks).bit_length()))

    @cached_property
    def _marks(self) -> NDArray[np.int64]:
        running, marks = hashlib.sha256(self.variant.encode()), array("q")
        for piece in self._pieces():
            running.update(piece)
            marks.append(int(running.hexdigest()[:MARK_DIGITS], 16))
        return np.array(marks or [int(self.short_digest, 16)], np.int64)

    @cached_property
    def _sorted_marks(self) -> NDArray[np.int64]:
        return np.sort(self._marks)

    def _mark(self, index: int) -> str:
        return f"{self._marks[index]:0{MARK_DIGITS}x}"

    def _pieces(self) -> Iterator[bytes]:
        if self.video:
            yield from _packets(self.video)
        elif self.files:
            yield from (path.read_bytes() for path in self.files)
        else:
            for path in self.box_files:
                with path.open("rb") as stream:
                    yield from filter(None, (line.strip() for line in stream if line.endswith(b"\n")))


def _packets(video: Path) -> Iterator[bytes]:
    """All but the last, which is cut short while a file is being written. The header may change then too."""
    import av

    from ..media.container import opened, packets

    with opened(video) as (container, stream), suppress(av.FFmpegError):
        prefix, last = container.metadata.get("creation_time", "").encode(), None
        for packet, _ in packets(container, stream):
            if last is not None:
                yield prefix + last
            last = bytes(packet)
