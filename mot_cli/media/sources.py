"""Videos and image folders as numbered frames."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import av

from ..core.errors import MotError
from ..core.spans import ASSUMED_FPS, WHOLE, Span
from .container import opened
from .frames import Frame, ImageFile, VideoFrame, check_size, read_image
from .location import Location
from .seeking import Entry, entry_before, sought

SLACK_FRAMES = 3  # a whole file's last timestamp may fall this short of its stated length
MIN_SKIPPED_FRAMES = 30  # fewer are decoded sooner than a key frame is found


class Source(ABC):
    path: Path
    size: tuple[int, int]
    """Width and height of the first frame, upright."""
    fps: float

    @property
    @abstractmethod
    def count(self) -> int:
        """The number of frames. For a video it is what the container says, and so may be a little off."""

    @abstractmethod
    def frames(self, span: Span = WHOLE) -> Generator[Frame, None, None]: ...

    def length(self, span: Span) -> int:
        """How many frames to expect."""
        return max(1, min(span[1] or self.count, self.count) - span[0] + 1)

    def some(self, numbers: Sequence[int]) -> Iterator[Frame]:
        """The frames with these rising numbers, to look at: they may lack their timestamps."""
        if wanted := set(numbers):
            with closing(self.frames((numbers[0], numbers[-1]))) as frames:
                yield from (frame for frame in frames if frame.number in wanted)

    def spread(self, first: int, last: int, count: int) -> Iterator[Frame]:
        """Up to so many frames, evenly over a range."""
        return self.some(range(first, last + 1, math.ceil((last - first + 1) / count)))

    def _past_end(self, span: Span, count: int) -> MotError:
        return MotError(f"{self.path}: has {count} frames, so --frames {span[0]}:{span[1] or ''} is past its end")


class Images(Source):
    def __init__(self, location: Location, fps: float | None) -> None:
        self.path, self.files = location.path, location.images
        height, width = read_image(self.files[0]).shape[:2]
        self.size, self.fps = (width, height), fps or ASSUMED_FPS
        self._stated_frames = (location.sequence and location.sequence.length) or 0

    @property
    def count(self) -> int:
        return len(self.files)

    def frames(self, span: Span = WHOLE) -> Generator[Frame, None, None]:
        first, last = span
        if max(first, last or 0) > self.count:
            raise self._past_end(span, self.count)
        if self.count < self._stated_frames and (last is None or last > self._unbroken()):
            raise MotError(
                f"{self.path}: has {self.count} of the {self._stated_frames} pictures that seqinfo.ini states; "
                f"copy it again or, for the part before the first that is missing, add --frames 1:{self._unbroken()}"
            )
        return (ImageFile(number, path) for number, path in enumerate(self.files[first - 1 : last], first))

    def _unbroken(self) -> int:
        """How many pictures come before a gap in their numbers. After it, each would get another's ground truth."""
        pairs = enumerate(pairwise(path.stem for path in self.files), 1)
        return next((at for at, (a, b) in pairs if (a + b).isdecimal() and int(b) != int(a) + 1), self.count)


class Video(Source):
    """Its frames carry their own timestamps, unless a frame rate is given."""

    def __init__(self, path: Path, fps: float | None) -> None:
        self.path, self.timed = path, fps is None
        with opened(self.path) as (container, stream):
            check_size(stream.codec_context.width, stream.codec_context.height, path)
            self._rate = float(stream.average_rate or stream.guessed_rate or ASSUMED_FPS)
            self._stated_frames = stream.frames
            self._stated_seconds = _stated_seconds(container, stream, self._rate)
            if (decoded := next(container.decode(stream), None)) is None:
                raise MotError(f"{path}: holds no frames")
        self.size, self._start = VideoFrame(1, None, decoded).size, decoded.time or 0.0
        self.fps = fps or self._rate

    @cached_property
    def count(self) -> int:
        if self._stated_frames:
            return self._stated_frames
        with opened(self.path) as (container, stream):
            return sum(packet.size > 0 for packet in container.demux(stream))

    def frames(self, span: Span = WHOLE) -> Generator[Frame, None, None]:
        first, last = span
        if first > self.count + SLACK_FRAMES:
            raise self._past_end(span, self.count)
        entry = self._entry(first)
        number, seconds = 0, -1 / self._rate
        for number, decoded in enumerate(self._decoded(entry), entry.number if entry else 1):
            stamped = None if decoded.time is None else decoded.time - self._start
            seconds = stamped if stamped is not None and stamped > seconds else seconds + 1 / self._rate
            if number >= first:
                yield VideoFrame(number, seconds if self.timed else None, decoded)
            if number == last:
                return
        if number < max(first, last or 0):
            raise self._past_end(span, number)

    def some(self, numbers: Sequence[int]) -> Iterator[Frame]:
        done = 0
        for number, decoded in sought(self.path, numbers):
            done += 1
            yield VideoFrame(number, None, decoded)
        yield from super().some(numbers[done:])

    def _entry(self, first: int) -> Entry | None:
        if first <= MIN_SKIPPED_FRAMES:
            return None
        with opened(self.path) as (container, stream):
            entry = entry_before(container, stream, first)
        if entry is None:
            return None
        with closing(self._decoded(entry)) as frames, suppress(MotError):
            decoded = next(frames, None)
            # Some key frames only begin a gradual refresh, and so give no whole picture by themselves.
            if decoded and decoded.pts == entry.stamp and decoded.pict_type == av.video.frame.PictureType.I:
                return entry
        return None

    def _decoded(self, entry: Entry | None) -> Generator[Any, None, None]:
        """Every frame from `entry` on, and then an error if the file ends before it says that it does."""
        packets, reached = 0, 0.0
        with opened(self.path) as (container, stream):
            stream.codec_context.thread_type = "AUTO"
            tick, origin = float(stream.time_base), stream.start_time or 0
            for packet in container.demux(stream):
                if packet.is_corrupt:
                    raise MotError(f"{self.path}: cut off or damaged at frame {packets + 1}")
                if packet.size:
                    packets += 1
                    stamp = packet.dts if packet.pts is None else packet.pts
                    seconds = (
                        packets / self._rate if stamp is None else (stamp - origin + (packet.duration or 0)) * tick
                    )
                    reached = max(reached, seconds)
                if entry is None:
                    yield from packet.decode()
                elif packets > entry.packets_before:
                    yield from (decoded for decoded in packet.decode() if decoded.pts >= entry.stamp)
        period = max(1 / self._rate, reached / max(packets, 1))  # an AVI whose rate varies states that of its clock
        if not 0 < self._stated_frames <= packets and reached < self._stated_seconds - SLACK_FRAMES * period:
            raise MotError(
                f"{self.path}: cut off at {reached:.1f} of {self._stated_seconds:.1f} s; "
                f"for the part that is there, add --frames 1:{max(1, packets - SLACK_FRAMES)}"
            )


def open_source(location: Location, fps: float | None = None) -> Source:
    """The frame rate is `fps`, else the sequence's, else the timestamps'."""
    fps = fps or location.fps
    if location.video:
        return Video(location.video, fps)
    if not location.images:
        raise MotError(f"{location.path}: the sequence has no pictures (img1/ or video.*)")
    return Images(location, fps)


def _stated_seconds(container: Any, stream: Any, rate: float) -> float:
    """The video's length by the file's header; 0 if only a sound track's might be known."""
    if stream.frames:
        return stream.frames / rate
    if container.format.name.startswith("matroska"):
        start = float((stream.start_time or 0) * stream.time_base)
        if tag := stream.metadata.get("DURATION"):
            hours, minutes, seconds = map(float, tag.split(":"))
            return hours * 3600 + minutes * 60 + seconds - start
        if container.duration and len(container.streams) == 1:
            return container.duration / av.time_base - start
    return 0.0
