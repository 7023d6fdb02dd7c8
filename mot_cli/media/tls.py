"""Encrypted connections, which are checked before anything is sent over them.

FFmpeg's own TLS does not serve. Even with `tls_verify`, it checks no segment of an HLS stream, PyAV 14 checks no RTSPS
server, every failure is an "Input/output error", and a camera's certificate cannot be trusted under another name.
"""

import re
import selectors
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from ..core.errors import MotError

MAX_CERTIFICATE_BYTES = 1 << 22
_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
_CHUNK = 1 << 16  # more than a TLS record holds, so that no bytes stay behind where `select` cannot see them


class Refused(MotError):
    """A source that answers, but that trying again will not make readable."""


class Trust:
    """The system's authorities, and those in a file. A server that shows one of the file's very certificates is trusted
    under any name and date, since a camera's own rarely holds the address by which it is reached.
    """

    def __init__(self, certificate: Path | None = None) -> None:
        self.own: list[bytes] = []
        if certificate is None:
            return
        if not certificate.is_file():
            raise MotError(f"{certificate}: no such certificate file")
        with certificate.open("rb") as file:
            data = file.read(MAX_CERTIFICATE_BYTES)
        try:
            self.own = [ssl.PEM_cert_to_DER_cert(text.decode()) for text in _PEM.findall(data)] or [data]
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=b"".join(self.own))
        except (ssl.SSLError, ValueError):
            raise MotError(f"{certificate}: holds no certificate in PEM or DER form") from None

    def connect(self, dial: Callable[[], socket.socket], host: str) -> ssl.SSLSocket:
        """`dial` gives a new plain connection to the host."""
        if self.own:
            secured = self._unchecked.wrap_socket(dial(), server_hostname=host)
            if secured.getpeercert(binary_form=True) in self.own:
                return secured
            secured.close()
        try:
            return self._checked.wrap_socket(dial(), server_hostname=host)
        except ssl.SSLCertVerificationError as error:
            advice = "the file given as --certificate is another" if self.own else "give it as --certificate FILE"
            raise Refused(
                f"the certificate of {host} is not trusted ({error.verify_message.rstrip('.')}), so nothing was sent; "
                f"if it is the camera's own, {advice}"
            ) from None

    @cached_property
    def _checked(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        if self.own:
            context.load_verify_locations(cadata=b"".join(self.own))
        return context

    @cached_property
    def _unchecked(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.set_ciphers("HIGH:!aNULL")  # many cameras have none of the few that Python prefers
        return context


@contextmanager
def relay(trust: Trust, host: str, port: int, timeout: float) -> Iterator[int]:
    """A port on loopback, whose plain connections are carried on to the server over checked ones."""

    def connect() -> ssl.SSLSocket:
        return trust.connect(lambda: socket.create_connection((host, port), timeout), host)

    def serve() -> None:
        with suppress(OSError, Refused):
            _carry(listener.accept()[0], first, timeout)
            while True:  # RTMP connects again to log in
                with listener.accept()[0] as near:
                    _carry(near, connect(), timeout)

    with connect() as first, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(timeout)
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]


def _carry(near: socket.socket, far: socket.socket, timeout: float) -> None:
    """Both ways, until either end closes. One thread does it, since a TLS connection cannot be shared by two."""
    with near, far, suppress(OSError, ValueError), selectors.PollSelector() as ready:
        for source, sink in ((near, far), (far, near)):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            ready.register(source, selectors.EVENT_READ, (source, sink))
        while True:
            for key, _ in ready.select():
                source, sink = key.data
                source.setblocking(False)
                with suppress(ssl.SSLWantReadError):  # only part of a record has come, or one without data
                    if not (data := source.recv(_CHUNK)):
                        return
                    sink.settimeout(timeout)
                    sink.sendall(data)
