"""Who may ask the service anything. In particular, no other site may do so through a visitor's browser."""

import hashlib
import hmac
import ipaddress
from collections.abc import Mapping
from http import HTTPStatus
from urllib.parse import urlsplit

from .settings import TOKEN_VARIABLE

COOKIE_DAYS = 30
NEEDS_TOKEN = f"set {TOKEN_VARIABLE}, or token under [serve]"


class Denied(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def check_site(request: Mapping[str, str], token: str | None) -> None:
    """`request` is a WSGI environment."""
    host, origin = request.get("HTTP_HOST", "").lower(), request.get("HTTP_ORIGIN")
    try:
        name, asker = urlsplit(f"//{host}").hostname or "", origin and urlsplit(origin.lower()).netloc
    except ValueError:
        raise Denied(HTTPStatus.BAD_REQUEST, "the Host or the Origin is malformed") from None
    # A site can point its own name at this machine. It then has no token, but without tokens only the name tells.
    if not token and not is_loopback(name):
        raise Denied(HTTPStatus.FORBIDDEN, f"to reach the service by another name than localhost, {NEEDS_TOKEN}")
    is_link = (request["REQUEST_METHOD"], request["PATH_INFO"], request.get("HTTP_SEC_FETCH_DEST")) == (
        "GET",
        "/",
        "document",
    )
    foreign = request.get("HTTP_SEC_FETCH_SITE", "none") not in ("none", "same-origin") and not is_link
    if foreign or (origin is not None and asker != host):
        raise Denied(HTTPStatus.FORBIDDEN, "other sites may not use this service")


def check_token(request: Mapping[str, str], token: str | None) -> None:
    """Programs send it as a bearer token, and the page has a cookie that was given for it."""
    if token:
        scheme, _, given = request.get("HTTP_AUTHORIZATION", "").partition(" ")
        cookies = (each.strip() for each in request.get("HTTP_COOKIE", "").split(";"))
        if not (scheme.lower() == "bearer" and _same(given, token)) and not any(
            _same(c, _cookie(token)) for c in cookies
        ):
            raise Denied(HTTPStatus.UNAUTHORIZED, "this service needs its token, as Authorization: Bearer TOKEN")


def cookie_header(token: str, encrypted: bool) -> str:
    return (
        f"{_cookie(token)}; Max-Age={COOKIE_DAYS * 86_400}; Path=/; HttpOnly; SameSite=Strict" + "; Secure" * encrypted
    )


def _cookie(token: str) -> str:
    """Its name depends on the token too, since a browser shares cookies between the services on one host."""
    digest = hmac.new(token.encode(), b"mot page", hashlib.sha256).hexdigest()
    return f"mot-{digest[:8]}={digest[8:]}"


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(), wanted.encode())
