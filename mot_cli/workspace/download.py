"""A download that goes on where it broke off."""

import base64
import hashlib
import json
import re
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import TypedDict
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from ..core.errors import MotError, one_line
from ..core.files import write_bytes
from ..core.model import MAX_BYTES
from ..core.terminal import progress, say

TIMEOUT_SECONDS = 30
_BLOCK = 1 << 20
_NOT_OFFERED = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)


class NotOfferedError(MotError):
    """The server has no such file, or none for a visitor without a login."""


class _Source(TypedDict):
    """What the server said of a file."""

    url: str
    version: str
    """Its strong ETag or its date; empty if it has neither."""
    length: int | None
    md5: str | None


def download(url: str, path: Path) -> None:
    """`path` appears only once it is whole, and has the MD5 that the server states, if it states one."""
    partial, notes = (path.with_name(path.name + suffix) for suffix in (".partial", ".source"))
    try:
        source = _fetch(url, partial, notes)
    except (OSError, HTTPException, ValueError) as error:
        cause = f"HTTP {error.code}" if isinstance(error, HTTPError) else one_line(error)
        advice = "run it again to go on from there" if _size(partial) else "check the network, or give --mirror"
        kind = NotOfferedError if isinstance(error, HTTPError) and error.code in _NOT_OFFERED else MotError
        raise kind(f"cannot fetch {url} ({cause}); {advice}") from None
    notes.unlink()
    if source["md5"] and source["md5"].strip('"') != _md5(partial):
        partial.unlink()
        raise MotError(f"{url} arrived damaged: it lacks the MD5 that its server states; run it again")
    partial.replace(path)


def _fetch(url: str, partial: Path, notes: Path) -> _Source:
    """Complete the partial file. `notes` keeps what the server said of the whole one."""
    source = _Source(url="", version="", length=None, md5=None)
    with suppress(FileNotFoundError, ValueError):
        source = json.loads(notes.read_bytes())
    # Without a version to hold the server to, the halves of two different files might be joined.
    whole = source["length"] or 0
    have = min(_size(partial), whole - 1) if source["url"] == url and source["version"] and whole else 0
    headers = {"Range": f"bytes={have}-", "If-Range": source["version"]} if have else {}
    with urlopen(Request(url, headers=headers), timeout=TIMEOUT_SECONDS) as response:
        if url.startswith("https:") and not response.url.startswith("https:"):
            raise ValueError("the server sent it on to an address without encryption")
        if response.status == HTTPStatus.PARTIAL_CONTENT:
            if not have or not re.fullmatch(rf"bytes {have}-\d+/{whole}", response.headers["Content-Range"] or ""):
                partial.unlink(missing_ok=True)
                raise ValueError("the server sent another part than was asked for")
            say(f"{url}: going on from {have / whole:.0%}")
        else:
            partial.unlink(missing_ok=True)
            have, source = 0, _described(url, response)
            write_bytes(notes, json.dumps(source).encode())
        blocks = source["length"] and -(-(source["length"] - have) // _BLOCK)
        with partial.open("ab") as stream, progress(f"{partial.stem}, MiB", blocks) as advance:
            stream.truncate(have)
            while max(have, source["length"] or 0) <= MAX_BYTES and (block := response.read(_BLOCK)):
                have += stream.write(block)
                advance()
    if max(have, source["length"] or 0) > MAX_BYTES:
        partial.unlink()
        raise MotError(f"{url}: larger than the limit of {MAX_BYTES >> 30} GiB")
    if source["length"] not in (None, have):
        raise ConnectionError(f"it broke off after {have:,} of {source['length']:,} bytes")
    return source


def _described(url: str, response: HTTPResponse) -> _Source:
    tag = response.headers.get("ETag", "W/")
    version = (
        response.headers.get("Last-Modified", "") if tag.startswith("W/") else tag
    )  # RFC 9110, 13.1.5: no weak tags
    return {"url": url, "version": version, "length": response.length, "md5": response.headers["Content-MD5"]}


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _md5(path: Path) -> str:
    return base64.b64encode(hashlib.md5(path.read_bytes(), usedforsecurity=False).digest()).decode()
