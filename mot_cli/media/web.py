"""HTTP and HTTPS on FFmpeg's behalf, so that each playlist, segment and redirect has its certificate checked."""

import http.client
import io
import socket
import tempfile
import urllib.request
from urllib.parse import quote, unquote, urlsplit

import av

from ..core.errors import MotError
from .tls import Refused, Trust

FAULTS = (OSError, http.client.HTTPException, ValueError, MotError)
MAX_RECORDING_BYTES = 1 << 30  # some cameras state a greater length in place of none
MAX_SEGMENT_BYTES = 1 << 28
_PLAYLIST = b"#EXTM3U"


class Web:
    """One connection's requests. FFmpeg cannot take an exception, so it is given an end of file, and `fault` is set."""

    def __init__(self, trust: Trust, address: str, timeout: float) -> None:
        self.timeout = timeout
        self.fault: Exception | None = None
        passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()  # each goes to its own host and port only
        self._opener = urllib.request.OpenerDirector()  # the usual one would also open files
        for handler in (
            urllib.request.ProxyHandler(),
            urllib.request.UnknownHandler(),
            _Connections(trust, passwords, encrypted=address.startswith("https:")),
            urllib.request.HTTPCookieProcessor(),
            urllib.request.HTTPDigestAuthHandler(passwords),
            urllib.request.HTTPBasicAuthHandler(passwords),
            urllib.request.HTTPRedirectHandler(),
            urllib.request.HTTPDefaultErrorHandler(),
            urllib.request.HTTPErrorProcessor(),
        ):
            self._opener.add_handler(handler)

    def start(self, address: str) -> tuple["Body", str | None]:
        """The stream itself, and its format if FFmpeg could not tell that."""
        response = self._get(address, {})
        if response.peek(len(_PLAYLIST)).startswith(_PLAYLIST) or "mpegurl" in response.headers.get_content_type():
            return Body(response, self), "hls"
        stored = response.length and (response.length < MAX_RECORDING_BYTES or "Last-Modified" in response.headers)
        if stored and response.headers.get_content_maintype() not in ("image", "text", "multipart"):
            response.close()
            raise Recording
        return Body(response, self), None

    def open(self, address: str, _flags: int, options: dict[str, str]) -> "Body | io.BytesIO":
        """What a playlist names."""
        try:
            if isinstance(self.fault, Refused):
                return io.BytesIO()
            if not address.startswith("crypto+"):
                return Body(self._get(address, options), self)
            with self._get(address.removeprefix("crypto+"), options) as response:
                return _decrypted(response.read(MAX_SEGMENT_BYTES), options)
        except (*FAULTS, av.FFmpegError) as error:
            self.fault = error
            return io.BytesIO()

    def _get(self, address: str, options: dict[str, str]) -> http.client.HTTPResponse:
        headers = {"User-Agent": "mot", "Accept": "*/*"}
        if end := int(options.get("end_offset", 0)):
            headers["Range"] = f"bytes={options.get('offset', 0)}-{end - 1}"
        request = urllib.request.Request(quote(address, "%/:=&?~#+!$,;'@()*[]|"), headers=headers)
        return self._opener.open(request, timeout=self.timeout)


class Recording(Refused):
    """Reconnecting would play it again, and count everyone twice."""

    def __init__(self) -> None:
        super().__init__("it is a recording, not a live stream; download it and give its file")


class Body:
    """A response as the file that PyAV reads. Its name is the address from which a playlist's entries are found."""

    def __init__(self, response: http.client.HTTPResponse, web: Web) -> None:
        self.response, self.web, self.name = response, web, response.url

    def read(self, size: int) -> bytes:
        try:
            return self.response.read1(size)
        except FAULTS as error:
            self.web.fault = error
            return b""

    def close(self) -> None:
        self.response.close()


class _Connections(urllib.request.HTTPHandler):
    def __init__(
        self, trust: Trust, passwords: urllib.request.HTTPPasswordMgrWithDefaultRealm, encrypted: bool
    ) -> None:
        super().__init__()
        self.trust, self.passwords, self.encrypted = trust, passwords, encrypted

    def http_request(self, request: urllib.request.Request) -> urllib.request.Request:
        """Takes a user and password out of the address, where urllib would read them as part of the host's name."""
        parts = urlsplit(request.full_url)
        if parts.username is not None:
            server = parts.netloc.rpartition("@")[2]
            login = unquote(parts.username), unquote(parts.password or "")
            self.passwords.add_password(None, f"{parts.scheme}://{server}/", *login)
            request.full_url = parts._replace(netloc=server).geturl()
        return self.do_request_(request)

    https_request = http_request

    def http_open(self, req: urllib.request.Request) -> http.client.HTTPResponse:
        if self.encrypted:
            raise Refused("it leads on to an address that is not encrypted, so nothing was sent there")
        return super().http_open(req)

    def https_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        trust, host = self.trust, urlsplit(request.full_url).hostname or ""

        class Connection(http.client.HTTPConnection):
            default_port = http.client.HTTPS_PORT

            def connect(self) -> None:
                self.sock = trust.connect(self.dial, host)

            def dial(self) -> socket.socket:
                super().connect()
                return self.sock

        return self.do_open(Connection, request)


def _decrypted(segment: bytes, options: dict[str, str]) -> io.BytesIO:
    """A segment of HLS under AES-128. FFmpeg has fetched its key, and its cipher reads only from an address."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(segment)
        file.flush()
        cipher = {"key": options["key"], "iv": options["iv"]}
        with av.open(f"crypto:file:{file.name}", "r", "data", container_options=cipher) as plain:
            return io.BytesIO(b"".join(bytes(packet) for packet in plain.demux() if packet.size))
