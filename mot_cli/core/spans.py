"""Ranges of frames, as `--frames` gives them: from 1, both ends included."""

import re
from collections.abc import Sequence
from typing import TypeAlias

from .errors import MotError

Span: TypeAlias = tuple[int, int | None]
"""The first frame, and the last or None for the end."""
Frames: TypeAlias = str | Sequence[int | None] | None

WHOLE: Span = (1, None)
MAX_FRAME_NUMBER = 100_000_000
ASSUMED_FPS = 30.0  # where nothing tells the frame rate


def parse_span(frames: Frames) -> Span:
    """From `FIRST:LAST`, where either may be left out, or from a pair. None is every frame."""
    if frames is None:
        return WHOLE
    pair = isinstance(frames, list | tuple)
    text = ":".join("" if end is None else str(end) for end in frames) if pair else str(frames)
    match = re.fullmatch(r"\s*([0-9]{,30})\s*:\s*([0-9]{,30})\s*", text)
    if not match:
        raise MotError(f"--frames must be FIRST:LAST, such as 1:397, not {text!r}")
    first, last = int(match[1] or 1), int(match[2]) if match[2] else None
    if first < 1 or (last is not None and last < first):
        raise MotError(f"--frames {text}: frames count from 1, and the last cannot come before the first")
    if max(first, last or 0) > MAX_FRAME_NUMBER:
        raise MotError(f"--frames {text} is past the limit of {MAX_FRAME_NUMBER:,}; leave out LAST to go to the end")
    return first, last
