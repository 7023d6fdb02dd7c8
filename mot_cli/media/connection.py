"""One connection to a camera or a stream, as packets. No message of FFmpeg's gets out, as they quote the address."""

import errno
import ssl
import sys
import time
import urllib.error
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from ..core.address import public, split_address
from ..core.errors import MotError
from ..core.files import Place, expanded
from ..core.machine import cores
from ..core.spans import ASSUMED_FPS
from .container import ANY_METADATA, MAX_FPS, frame_rate, is_raw, pictures_in
from .hardware import Decoder, decoder_for
from .tls import Refused, Trust, relay
from .web import FAULTS, Recording, Web

SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "srt", "udp", "rtp", "tcp")
TIMEOUT_SECONDS = 10.0
PROBE_SECONDS = 1
POLL_SECONDS = 0.004  # between looks at a camera that has no frame yet
MAX_DECODER_THREADS = 4  # each holds a frame back
_TLS_PORTS = {"rtsps": 322, "rtmps": 443}
_OPTIONS = {
    # So that a playlist or a redirect can name neither a local file nor a server whose certificate nobody checks.
    "protocol_whitelist": "rtmp,srt,udp,rtp,tcp",
    "rtsp_flags": "prefer_tcp",  # UDP loses packets, which smears the picture until the next key frame
    "allowed_media_types": "video",
    "analyzeduration": str(PROBE_SECONDS * 1_000_000),  # microseconds
}
# FFmpeg prefers a camera's raw formats, of which USB 2 carries about 5 frames/s at 1080p. Asked for a rate that it
# lacks, a driver gives its nearest. The first of these that the camera takes is used.
_CAMERA_MODES: tuple[dict[str, str], ...] = (
    {"input_format": "mjpeg", "framerate": str(MAX_FPS)},
    {"input_format": "mjpeg"},
    {"input_format": "h264"},
    {"framerate": str(MAX_FPS)},
    {},
)
_NONBLOCKING = {"fflags": "+4"}  # AVFMT_FLAG_NONBLOCK, without which FFmpeg waits on a stalled camera for ever
_UNAUTHORIZED = {401: "the user name or password was refused", 403: "this user may not read it"}
_STATUS: dict[type, int] = {
    av.error.HTTPUnauthorizedError: 401,
    av.error.HTTPForbiddenError: 403,
    av.error.HTTPNotFoundError: 404,
}
_ADVICE = {
    errno.ECONNREFUSED: "the connection was refused; check the host and the port",
    errno.ENOENT: "no such camera",
}


@dataclass(frozen=True)
class Request:
    """What FFmpeg is to open. `name` is the only part that may be shown."""

    name: str
    target: str
    device_format: str | None = None
    trust: Trust = field(default_factory=Trust)
    threads: int = MAX_DECODER_THREADS
    """The most that may decode it."""

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Arrival:
    """A packet, and when it came."""

    packet: av.Packet
    key: bool
    decoder: Decoder
    """Its connection's."""
    fps: float
    pixel_aspect: Fraction | None
    timed: bool
    """Whether its timestamps are real. FFmpeg makes them up for Motion JPEG over HTTP, and for raw streams."""
    clock: float
    """By `time.monotonic`."""
    held: float
    """The seconds for which FFmpeg has kept the connection's first packets, while it looked at them."""


def request_for(source: object, certificate: Place | None = None) -> Request:
    """`certificate` is a file with a camera's own certificate or its authority's, to trust besides the system's."""
    trust = Trust(expanded(certificate) if certificate else None)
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
        sound = bool((split.hostname or "").encode("idna")) and " " not in str(split.hostname) and split.port != 0
    except ValueError:
        sound = False
    if not sound:
        raise MotError(f"{public(source)}: has no valid host and port; in a password, write / ? # as %2F %3F %23")
    if parts[0] == "srt" and not _has_srt():
        raise MotError(
            f"{public(source)}: this build of PyAV ({av.__version__}) has no SRT; "
            "relay the stream as RTSP, for example with MediaMTX"
        )
    return Request(public(source), address, trust=trust)


def arrivals(request: Request, again: bool = False) -> Iterator[Arrival | None]:
    """The video's packets until the connection ends, and None for any other track's. A fault is a MotError."""
    # While FFmpeg measures the frame rate it holds frames back, and they would all get one time of arrival.
    start = time.monotonic()
    with _opened(request, {"fpsprobesize": "0"} if again else {}) as container:
        if (stream := pictures_in(container)) is None:
            raise MotError("it holds no video that can be decoded")
        if container.duration:
            raise Recording
        codec, aspect = stream.codec_context, stream.sample_aspect_ratio
        codec.thread_type, codec.thread_count = "AUTO", min(cores(), request.threads)
        decoder = decoder_for(codec)
        rates = frame_rate(container, stream), float(stream.guessed_rate or 0)
        fps, timed = next((rate for rate in rates if 0 < rate <= MAX_FPS), ASSUMED_FPS), not is_raw(container)
        held = min(time.monotonic() - start, PROBE_SECONDS)
        for packet in _packets(container):
            if packet.stream_index != stream.index or not packet.size:
                yield None
                continue
            own = _copied(packet) if request.device_format else packet
            yield Arrival(own, packet.is_keyframe, decoder, fps, aspect, timed, time.monotonic(), held)
            if container.format.name == "hls":  # it comes seconds at a time, of which most would be dropped
                time.sleep(0.95 / fps)


def _packets(container: InputContainer) -> Iterator[av.Packet]:
    """A camera is read without blocking, so here it is waited for."""
    last = time.monotonic()
    while time.monotonic() - last < TIMEOUT_SECONDS:
        try:
            for packet in container.demux():
                yield packet
                last = time.monotonic()
        except BlockingIOError:
            time.sleep(POLL_SECONDS)
        else:
            return
    raise TimeoutError


@contextmanager
def _opened(request: Request, options: dict[str, str]) -> Iterator[InputContainer]:
    av.logging.set_level(None)
    address, web = urlsplit(request.target), None
    settings = {"timeout": TIMEOUT_SECONDS, **ANY_METADATA}
    try:
        with ExitStack() as stack:
            if request.device_format:
                container = _camera(request, options | _NONBLOCKING)
            elif address.scheme in ("http", "https"):
                web = Web(request.trust, request.target, TIMEOUT_SECONDS)
                body, kind = web.start(request.target)
                options |= _OPTIONS | {"http_persistent": "0", "http_multiple": "0"}  # they need FFmpeg's own HTTP
                stack.enter_context(closing(body))
                container = av.open(body, "r", kind, container_options=options, io_open=web.open, **settings)
            else:
                target, options = request.target, options | _OPTIONS
                if address.scheme in _TLS_PORTS:
                    far = str(address.hostname), address.port or _TLS_PORTS[address.scheme]
                    port = stack.enter_context(relay(request.trust, *far, TIMEOUT_SECONDS))
                    user, at, server = address.netloc.rpartition("@")
                    rest = target.partition(address.netloc)[2]
                    target = f"{address.scheme[:-1]}://{user}{at}127.0.0.1:{port}{rest}"
                    options |= {"rtsp_transport": "tcp", "rtmp_tcurl": f"rtmps://{server}{rest.rpartition('/')[0]}"}
                container = av.open(target, "r", container_options=options, **settings)
            yield stack.enter_context(container)
    except (*FAULTS, av.FFmpegError) as error:
        raise _explained((web and web.fault) or error) from None
    if web and web.fault:
        raise _explained(web.fault)


def _camera(request: Request, options: dict[str, str]) -> InputContainer:
    def opened(mode: dict[str, str]) -> InputContainer:
        settings = {"container_options": options | mode, "timeout": TIMEOUT_SECONDS, **ANY_METADATA}
        return av.open(request.target, "r", request.device_format, **settings)

    for mode in _CAMERA_MODES[:-1]:
        try:
            return opened(mode)
        except av.FFmpegError as error:
            if isinstance(error, av.error.ExitError):  # it took the mode, and then stalled
                raise
    return opened(_CAMERA_MODES[-1])


def _explained(error: Exception) -> MotError:
    """Without the words of the library or the server, which may quote the address."""
    if isinstance(error, MotError):
        return error
    if status := error.code if isinstance(error, urllib.error.HTTPError) else _STATUS.get(type(error)):
        if status in _UNAUTHORIZED:
            return Refused(_UNAUTHORIZED[status])
        return MotError("the server has no such stream; check the path" if status == 404 else f"HTTP status {status}")
    if isinstance(error, urllib.error.URLError) and isinstance(error.reason, Exception):
        error = error.reason
    if isinstance(error, TimeoutError | av.error.ExitError):
        return MotError(f"nothing came for {TIMEOUT_SECONDS:g} s")
    if isinstance(error, ssl.SSLError):
        return MotError(f"no encrypted connection could be made ({error.reason}); check the scheme and the port")
    reason = _ADVICE.get(getattr(error, "errno", 0)) or getattr(error, "strerror", None)
    return MotError(reason or "its answer could not be understood")


def _has_srt() -> bool:
    """FFmpeg looks for a protocol before it asks whether that is allowed, so this connects to nothing."""
    try:
        av.open("srt://", "r", container_options={"protocol_whitelist": "none"}).close()
    except av.FFmpegError as error:
        return not isinstance(error, av.error.ProtocolNotFoundError)
    return True


def _copied(packet: av.Packet) -> av.Packet:
    """A camera's packet lies in the driver's memory, which goes when the camera is closed."""
    copy = av.Packet(packet.size)
    memoryview(copy)[:] = memoryview(packet)
    copy.pts, copy.dts, copy.time_base = packet.pts, packet.dts, packet.time_base
    return copy
