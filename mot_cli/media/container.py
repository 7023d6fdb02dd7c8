"""Opening a video file, what its header says, and its packets."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from ..core.errors import MotError
from ..core.spans import ASSUMED_FPS
from .fragments import Mended, broken_links
from .transport import is_unbroken

EARLIEST_YEAR = 2001  # a camera whose clock was never set starts in 1904, 1970 or 2000
MAX_FPS = 240  # a stream that states more has given its clock's rate
MAX_HEADER_BYTES = {"matroska": 64, "flv": 32, "avi": 9}  # between two packets of a whole file
AVI_INDEX_BYTES = 16  # for each packet
MAX_FAILED_READS = 1000  # in a row
# Before PyAV 19, which has no such option, a title that is not UTF-8 would make the whole file unreadable.
ANY_METADATA: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
_NO_TIMESTAMPS, _DISCONTINUOUS = 0x80, 0x200  # FFmpeg's AVFMT_NOTIMESTAMPS and AVFMT_TS_DISCONT
_OPTIONS = {
    "protocol_whitelist": "file",  # a playlist posing as a video must not make FFmpeg open the network
    "fflags": "+sortdts",  # an AVI is then read by its index, so that damage does not shift the later frames
}


@contextmanager
def opened(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """A video file's container, and its stream of pictures."""
    try:
        with ExitStack() as stack:
            container = stack.enter_context(av.open(str(path), "r", container_options=_OPTIONS, **ANY_METADATA))
            if format_of(container) == "mov" and (links := broken_links(path)):
                container = stack.enter_context(av.open(stack.enter_context(Mended(path, links)), "r", **ANY_METADATA))
            if (stream := pictures_in(container)) is None:
                raise MotError(f"{path}: holds no video that can be decoded")
            yield container, stream
    except av.FFmpegError as error:
        raise MotError(f"{path}: cut off, damaged or not a video ({error.strerror})") from None


def pictures_in(container: InputContainer) -> VideoStream | None:
    stream = container.streams.best("video")
    return stream if isinstance(stream, VideoStream) and stream.codec_context is not None else None


def format_of(container: InputContainer) -> str:
    return container.format.name.split(",")[0]


def is_raw(container: InputContainer) -> bool:
    """Whether it stores no timestamps, as a bare H.264 stream and Motion JPEG over HTTP do not."""
    return bool(container.format.flags & _NO_TIMESTAMPS)


def is_broadcast(container: InputContainer) -> bool:
    """Whether its clock may be set anew at any packet, as that of MPEG-TS may."""
    return bool(container.format.flags & _DISCONTINUOUS)


def frame_rate(container: InputContainer, stream: VideoStream) -> float:
    """The rate at which it was filmed."""
    average, usual = float(stream.average_rate or 0), float(stream.guessed_rate or 0)
    # FFmpeg gives a raw stream the average 25, an AVI's is that of its clock, and long pauses lower any other's.
    misleads = is_raw(container) or (format_of(container) == "avi" and usual < average) or usual > 4 * average
    return usual if misleads and 0 < usual <= MAX_FPS else average or usual or ASSUMED_FPS


def stated_seconds(container: InputContainer, stream: VideoStream) -> float:
    """The video's length by the file's header; 0 if it is still being written, or only a sound track's is known."""
    if stream.frames and stream.average_rate:
        return float(stream.frames / stream.average_rate)
    if format_of(container) == "matroska":
        start = float((stream.start_time or 0) * (stream.time_base or 0))
        if tag := stream.metadata.get("DURATION"):
            hours, minutes, seconds = map(float, tag.split(":"))
            return hours * 3600 + minutes * 60 + seconds - start
        if container.duration and len(container.streams) == 1:
            return container.duration / av.time_base - start
    return 0.0


def packets(container: InputContainer, stream: VideoStream) -> Iterator[tuple[av.Packet, bool]]:
    """The video's packets, each with whether damage had to be passed over to find it."""
    kind, ticks_a_byte, unseen = format_of(container), None, 0.0
    period, last_dts, last_place = 1 / frame_rate(container, stream) / float(stream.time_base or 1), None, None
    for packet, skipped in _found(container, stream):
        if kind == "avi":
            if skipped:
                ticks_a_byte = _unseen_ticks_a_byte(Path(container.name)) if ticks_a_byte is None else ticks_a_byte
                unseen, skipped = unseen + skipped * ticks_a_byte, bool(ticks_a_byte)
            if unseen and packet.dts is not None:
                packet.pts = packet.dts = packet.dts + round(unseen)
        elif kind == "mpegts" and (dts := packet.dts) is not None and (place := packet.pos) is not None:
            if last_dts is not None and last_place is not None and dts - last_dts > 1.5 * period:
                skipped += not is_unbroken(container.name, stream.id, last_place, place)
            last_dts, last_place = dts, place
        yield packet, skipped > 0


def _found(container: InputContainer, stream: VideoStream) -> Iterator[tuple[av.Packet, int]]:
    """The video's packets, each with the number of bytes before it that belong to no packet.

    FFmpeg passes over damage in some formats without a word, and only the packets' places in the file show it.
    """
    kind, index = format_of(container), stream.index
    header_bytes = MAX_HEADER_BYTES.get(kind)
    mended = sorted(broken_links(Path(container.name)).values(), reverse=True) if kind == "mov" else []
    start, end, skipped, failures, before = 0, 0, 0, 0, 0
    while failures < MAX_FAILED_READS:
        try:
            for packet in container.demux() if header_bytes else container.demux(stream):
                if not (size := packet.size):
                    continue
                if header_bytes and (place := packet.pos) is not None:
                    skipped += place - end if end and place - end > header_bytes else 0
                    start, end = place, end + size if place == start else max(end, place + size)
                if packet.stream_index == index:
                    while mended and (packet.pos or 0) > mended[-1]:
                        skipped += bool(mended.pop())
                    if kind == "avi":  # it has an empty packet for each tick of its clock without a frame
                        ticks, before = (packet.dts or 0) - before, packet.dts or 0
                        skipped *= skipped > 2 * MAX_HEADER_BYTES[kind] * (ticks - 1)
                    yield packet, skipped
                    skipped = failures = 0
        except av.InvalidDataError:
            skipped, failures = skipped + 1, failures + 1
        except IndexError:  # PyAV's, at the end of a file in which damage has made up a stream
            return
        else:
            return


def _unseen_ticks_a_byte(path: Path) -> float:
    """An AVI whose index no longer fits is timed by counting packets, so lost ones would shift all that follow.

    Its header says how many are missing, and they are shared among the places where bytes were passed over.
    """
    size = path.stat().st_size
    with path.open("rb") as file:
        if int.from_bytes(file.read(8)[4:], "little") < size:  # it has all the bytes that it states
            return 0.0
    with opened(path) as (container, stream):
        count, passed, last, step, end = 0, 0, 0, 1, 0
        for packet, skipped in _found(container, stream):
            count, passed, end = count + 1, passed + skipped, (packet.pos or 0) + packet.size
            last, step = packet.dts or 0, (packet.dts or 0) - last
        missing, reaches_its_index = stream.frames - last - step, size - end >= AVI_INDEX_BYTES * count
        return missing / passed if missing >= step and passed and reaches_its_index else 0.0


def recorded_at(video: Path) -> float | None:
    """The file's `creation_time` in UTC seconds, if it has one that can be believed."""
    with opened(video) as (container, _):
        text = container.metadata.get("creation_time", "")
    with suppress(ValueError):
        moment = datetime.strptime(text, "%Y-%m-%dT%H:%M:%S.%fZ").replace(tzinfo=timezone.utc)
        return moment.timestamp() if moment.year >= EARLIEST_YEAR else None
    return None
