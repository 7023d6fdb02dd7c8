"""Finds where decoding may begin, so that the frames keep the numbers that decoding from the start gives them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from .container import format_of, opened, packets

LONGEST_PAUSE = 86_400.0  # seconds; after a longer one, the camera's clock has been set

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


def entry_before(container: InputContainer, stream: VideoStream, first: int) -> Entry | None:
    """The last key frame up to frame `first`, if its number is certain. Packets are counted, and none is decoded.

    A frame rate cannot give the number: it may vary, and cameras drop frames.
    """
    if not packets_are_frames(container, stream):
        return None
    stamps: list[int] = []
    keys: list[int] = []
    for packet, skipped in islice(packets(container, stream), first + _MAX_REORDERING):
        if packet.pts is None or skipped or packet.is_corrupt or packet.is_discard:  # an edit list discards frames
            return None
        if packet.is_keyframe:
            keys.append(len(stamps))
        stamps.append(packet.pts)
    shown = sorted(stamps)
    if keys[:1] != [0] or stamps[0] != shown[0] or not _runs_on(stamps, stream):
        return None
    entries = (Entry(bisect_left(shown, stamps[index]) + 1, stamps[index], index) for index in reversed(keys))
    entry = next(each for each in entries if each.number <= first)
    return entry if entry.packets_before and max(stamps[: entry.packets_before]) < entry.stamp else None


def sought(path: Path, numbers: Sequence[int]) -> Iterator[tuple[int, av.VideoFrame]]:
    """Each of these rising numbers with its decoded frame, until damage or odd timestamps make the numbers doubtful."""
    with opened(path) as (container, stream), suppress(av.FFmpegError):
        if not packets_are_frames(container, stream):
            return
        stamps, keys = [], []
        for packet, skipped in packets(container, stream):
            if packet.pts is None or skipped:
                return
            stamps.append(packet.pts)
            if packet.is_keyframe:
                keys.append(packet.pts)
        with opened(path) as (container, stream):
            stream.codec_context.thread_type = "AUTO"
            decoded = container.decode(stream)
            frame = next(decoded, None)  # packets before it give no frame
            if frame is None or frame.pts is None or frame.pts not in stamps or not _runs_on(stamps, stream):
                return
            reached = frame.pts
            times = sorted(stamp for stamp in stamps if stamp >= reached)
            for number in numbers:
                if number > len(times):
                    return
                time = times[number - 1]
                if (key := bisect_right(keys, time)) > bisect_right(keys, reached):
                    container.seek(keys[key - 1], stream=stream)
                    decoded = container.decode(stream)
                if time > reached:
                    frame = next((each for each in decoded if each.pts is None or each.pts >= time), None)
                if frame is None or frame.pts != time or frame.is_corrupt:
                    return
                reached = time
                yield number, frame


def _runs_on(stamps: Sequence[int], stream: VideoStream) -> bool:
    """Whether packets' timestamps neither repeat, restart nor leap, so that their order is that of the frames."""
    shown, longest = sorted(stamps), LONGEST_PAUSE / float(stream.time_base or 1)
    return all(0 < later - earlier <= longest for earlier, later in pairwise(shown)) and all(
        earlier < later for earlier, later in zip(stamps, stamps[_MAX_REORDERING:], strict=False)
    )


def packets_are_frames(container: InputContainer, stream: VideoStream) -> bool:
    return stream.codec_context.codec.canonical_name in _CODECS.get(format_of(container), ())
