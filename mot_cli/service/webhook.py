"""Posts each event to an address."""

import base64
import http.client
import json
import ssl
from collections.abc import Sequence
from urllib.parse import quote

from ..core.errors import MotError
from ..core.version import __version__
from .history import Stored
from .settings import Endpoint, Webhook

TIMEOUT_SECONDS = 10.0
MAX_ANSWER_BYTES = 1 << 16


class WebhookSender:
    """It follows no redirect, which would turn the POST into a GET, or take the token to another host."""

    at_once = 1

    def __init__(self, settings: Webhook) -> None:
        self._settings, to = settings, settings.endpoint
        self._headers = {"Content-Type": "application/json", "User-Agent": f"mot/{__version__}"}
        if settings.token:
            self._headers["Authorization"] = f"Bearer {settings.token}"
        elif to.user:
            self._headers["Authorization"] = (
                "Basic " + base64.b64encode(f"{to.user}:{to.password or ''}".encode()).decode()
            )
        self._connection = (
            http.client.HTTPSConnection(to.host, to.port, timeout=TIMEOUT_SECONDS, context=tls_for(to))
            if to.encrypted
            else http.client.HTTPConnection(to.host, to.port, timeout=TIMEOUT_SECONDS)
        )

    def send(self, events: Sequence[Stored]) -> None:
        if not events:  # a server may close a connection that is idle
            self.close()
        for event in (event for event in events if event.kind in self._settings.kinds):
            path = quote(self._settings.endpoint.path, "%/:=&?~+!$,;'@()*[]")
            body, headers = json.dumps(event.as_dict()).encode(), self._headers | {"Idempotency-Key": event.key}
            try:
                self._connection.request("POST", path, body, headers)
                answer = self._connection.getresponse()
                answer.read(MAX_ANSWER_BYTES)
            except http.client.HTTPException:  # its text may quote the server, or the path with a key in it
                raise MotError("the server gave no answer in HTTP") from None
            if not answer.isclosed():
                self.close()
            if not 200 <= answer.status < 300:
                raise MotError(f"the server answered with status {answer.status}")

    def close(self) -> None:
        self._connection.close()


def tls_for(endpoint: Endpoint) -> ssl.SSLContext:
    """Trusts the system's authorities, and those in the endpoint's own file."""
    context = ssl.create_default_context()
    if endpoint.certificate:
        try:
            context.load_verify_locations(endpoint.certificate)
        except ssl.SSLError:
            raise MotError(f"{endpoint.certificate}: holds no certificate in PEM form") from None
    return context
