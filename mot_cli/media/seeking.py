"""Finds where decoding may begin, so that the frames keep the numbers that decoding from the start gives them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from .container import opened

# In these, a packet is one whole frame. Not so in MPEG-TS (fields), Xvid (packed B-frames) or VP8 (hidden ones).
_IN_ORDER = ("mjpeg", "prores", "ffv1", "rawvideo", "msmpeg4v2", "msmpeg4v3")
_ALL = (*_IN_ORDER, "h264", "hevc", "vp9", "av1")
_CODECS = {"mov": _ALL, "matroska": _ALL, "avi": _IN_ORDER}  # AVI does not store the order of showing
_MAX_REORDERING = 32  # frames


@dataclass(frozen=True)
class Entry:
    """A key frame."""

    number: int
    stamp: int
    packets_before: int


def entry_before(container: Any, stream: Any, first: int) -> Entry | None:
    """The last key frame up to frame `first`, if its number is certain. Packets are counted, and none is decoded.

    A frame rate cannot give the number: it may vary, and cameras drop frames.
    """
    if not _packets_are_frames(container, stream):
        return None
    stamps: list[int] = []
    keys: list[int] = []
    for packet in islice(filter(lambda packet: packet.size, container.demux(stream)), first + _MAX_REORDERING):
        if packet.pts is None or packet.is_discard or packet.is_corrupt:  # an edit list discards frames
            return None
        if packet.is_keyframe:
            keys.append(len(stamps))
        stamps.append(packet.pts)
    shown = sorted(stamps)
    if keys[:1] != [0] or stamps[0] != shown[0] or len(set(stamps)) < len(stamps):
        return None
    entries = (Entry(bisect_left(shown, stamps[index]) + 1, stamps[index], index) for index in reversed(keys))
    entry = next(each for each in entries if each.number <= first)
    return entry if entry.packets_before and max(stamps[: entry.packets_before]) < entry.stamp else None


def sought(path: Path, numbers: Sequence[int]) -> Iterator[tuple[int, Any]]:
    """Each of these rising numbers with its decoded frame, for as long as the timestamps can number the frames."""
    with opened(path) as (container, stream):
        if not _packets_are_frames(container, stream):
            return
        opening = next(container.decode(stream)).pts  # packets before it give no frame
    with opened(path) as (container, stream):
        packets = [(packet.pts, packet.is_keyframe) for packet in container.demux(stream) if packet.size]
    stamps = {stamp for stamp, _ in packets}
    if opening not in stamps or None in stamps or len(stamps) < len(packets):
        return
    times = sorted(stamp for stamp in stamps if stamp >= opening)
    keys = sorted(stamp for stamp, is_key in packets if is_key)
    with opened(path) as (container, stream):
        stream.codec_context.thread_type = "AUTO"
        decoded, reached = container.decode(stream), opening
        for number in numbers:
            if number > len(times):
                return
            time = times[number - 1]
            if (key := bisect_right(keys, time)) > bisect_right(keys, reached):
                container.seek(keys[key - 1], stream=stream)
                decoded = container.decode(stream)
            frame = next((each for each in decoded if each.pts is None or each.pts >= time), None)
            if frame is None or frame.pts != time:
                return
            reached = time
            yield number, frame


def _packets_are_frames(container: Any, stream: Any) -> bool:
    return stream.codec_context.codec.canonical_name in _CODECS.get(container.format.name.split(",")[0], ())
