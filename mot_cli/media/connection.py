"""One connection to a camera or a stream, as packets. No message of FFmpeg's gets out, as they quote the address."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import av

from ..core.address import public, split_address
from ..core.errors import MotError
from ..core.machine import cores
from ..core.spans import ASSUMED_FPS
from .container import ANY_METADATA

SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "srt", "udp", "rtp", "tcp")
TIMEOUT_SECONDS = 10.0
MAX_FPS = 240  # a stream that states more has given its clock's rate
MAX_DECODER_THREADS = 4  # each holds a frame back
_OPTIONS = {
    "protocol_whitelist": ",".join([*SCHEMES, "tls", "crypto"]),  # so that a playlist cannot name a local file
    "rtsp_flags": "prefer_tcp",  # UDP loses packets, which smears the picture until the next key frame
    "allowed_media_types": "video",
    "analyzeduration": "1000000",  # microseconds
}
_ADVICE = {
    av.error.HTTPUnauthorizedError: "the user name or password was refused",
    av.error.HTTPForbiddenError: "this user may not read it",
    av.error.HTTPNotFoundError: "the server has no such stream; check the path",
    av.error.ExitError: f"nothing came for {TIMEOUT_SECONDS:g} s",
    av.error.ConnectionRefusedError: "the connection was refused; check the host and the port",
    av.error.FileNotFoundError: "no such camera",
}


@dataclass(frozen=True)
class Request:
    """What FFmpeg is to open. `name` is the only part that may be shown."""

    name: str
    target: str
    device_format: str | None = None

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Arrival:
    """A packet, and when it came."""

    packet: Any
    key: bool
    decoder: Any
    """Its connection's."""
    fps: float
    timed: bool
    """Whether its timestamps are real. FFmpeg makes them up for Motion JPEG over HTTP, and for raw streams."""
    clock: float
    """By `time.monotonic`."""
    utc: float


def request_for(source: object) -> Request:
    if (parts := split_address(source)) is None:
        if sys.platform != "linux":
            raise MotError("cameras are read through Video4Linux, on Linux only; serve this one as an RTSP stream")
        device = f"/dev/video{int(str(source))}" if str(source).isdecimal() else str(source)
        return Request(device, device, "v4l2")
    if parts[0] not in SCHEMES:
        raise MotError(f"a stream's address starts with one of {', '.join(SCHEMES)}; not with {parts[0]}")
    address = "://".join(parts)
    try:
        split = urlsplit(address)
        sound = bool(split.hostname) and split.port != 0
    except ValueError:
        sound = False
    if not sound:
        raise MotError(f"{public(source)}: has no valid host and port; in a password, write / ? # as %2F %3F %23")
    return Request(public(source), address)


def arrivals(request: Request, again: bool = False) -> Iterator[Arrival | None]:
    """The video's packets until the connection ends, and None for any other track's. A fault is a MotError."""
    # While FFmpeg measures the frame rate it holds frames back, and they would all get one time of arrival.
    with _opened(request, {"fpsprobesize": "0"} if again else {}) as container:
        stream = container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise MotError("it holds no video that can be decoded")
        if container.duration:  # reconnecting would play it again, and count everyone twice
            raise MotError("it is a recording, not a live stream; download it and give its file")
        decoder = stream.codec_context
        decoder.thread_type, decoder.thread_count = "AUTO", min(cores(), MAX_DECODER_THREADS)
        rates = (float(rate) for rate in (stream.average_rate, stream.guessed_rate) if rate and rate <= MAX_FPS)
        fps = next(rates, ASSUMED_FPS)
        timed = not container.format.flags & av.format.Flags.no_timestamps.value
        for packet in container.demux():
            if packet.stream_index != stream.index or not packet.size:
                yield None
                continue
            own = _copied(packet) if request.device_format else packet
            yield Arrival(own, packet.is_keyframe, decoder, fps, timed, time.monotonic(), time.time())
            if container.format.name == "hls":  # it comes seconds at a time, of which most would be dropped
                time.sleep(0.95 / fps)


@contextmanager
def _opened(request: Request, options: dict[str, str]) -> Iterator[Any]:
    av.logging.set_level(None)
    options = options if request.device_format else options | _OPTIONS
    try:
        with av.open(
            request.target, "r", request.device_format, options, timeout=TIMEOUT_SECONDS, **ANY_METADATA
        ) as container:
            yield container
    except av.FFmpegError as error:
        raise MotError(_ADVICE.get(type(error), error.strerror)) from None


def _copied(packet: Any) -> Any:
    """A camera's packet lies in the driver's memory, which goes when the camera is closed."""
    copy = av.Packet(packet.size)
    copy.update(packet)
    copy.pts, copy.dts, copy.time_base = packet.pts, packet.dts, packet.time_base
    return copy
