"""Tells cameras and streams from files, and keeps a stream's password out of all that is shown or stored."""

import hashlib
import os
import re
from functools import lru_cache

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]{1,15}"
_ADDRESS = re.compile(rf"\s*({_SCHEME}):/+(.*)", re.DOTALL)  # a Path has made one slash of the two
_CAMERA = re.compile(r"[0-9]{1,3}|/dev/video[0-9]+|/dev/v4l/.+")
# A password may hold spaces, so an address in a text runs on to the line's last @.
_IN_TEXT = rf"{_SCHEME}:/(?:.*@)?\S*?(?=['\"):,;.]*(?:\s|$))"
_MISTYPED = r"[^\s:/'\"(]{1,99}:\S*@|(?<=\?)\w+=\S+"  # user and password, or a query, without a scheme
_SECRETS = re.compile(f"({_IN_TEXT})|{_MISTYPED}")
_CHANNEL = re.compile(r"[?&]((?:channel|subtype|stream|camera)=[0-9]{1,3})(?=&|$)")  # tells a recorder's cameras apart
HIDDEN = "..."
# The words of cameras' own paths, such as /Streaming/Channels/101 and /h264Preview_01_main.
_USUAL = re.compile(
    r"stream(ing)?|channels?|camera|realmonitor|preview|profile|playlist|default|primary|secondary|unicast|media|video|"
    r"live|main|sub|index|onvif|isapi|axis|[hH]\.?26[45]|m3u8|mpeg4|mjpe?g|^cam(?![a-z])",
    re.IGNORECASE,
)
_WORD = re.compile(r"[A-Z]?[a-z]{0,9}[0-9]{0,4}")
MAX_NAME_LETTERS = 12  # besides the usual words; a key is longer, or is no words at all
_SAYS_KEY = re.compile(r"key|secret|token|pass|auth", re.IGNORECASE)
_KEY_PORTS = (":7441", ":7447")  # UniFi Protect's, whose whole path is the key
_DIGEST = re.compile(r"key-[0-9a-f]{6}")
_WEB_PAGE = re.compile(r"https?://[a-z.-]+(?!\S*(?:m3u8|mjpe?g|\.flv|\.ts|cgi|live|stream))/[^@?=\s]*", re.IGNORECASE)


def is_live(source: object) -> bool:
    """Whether it is a stream's address, a camera's device or a camera's index. A file or folder of that name wins."""
    text = str(source)
    named = _ADDRESS.fullmatch(text) or _CAMERA.fullmatch(text)
    return bool(named) and not (os.path.isfile(text) or os.path.isdir(text))  # noqa: PTH112, PTH113 (these never raise)


def split_address(source: object) -> tuple[str, str] | None:
    """The scheme and the rest; None if it is no address."""
    match = _ADDRESS.fullmatch(str(source))
    return (match[1].lower(), match[2].strip()) if match else None


def public(source: object) -> str:
    """A source's name for logs and records: an address without user, password, parameters and keys."""
    if (parts := split_address(source)) is None:
        return str(source)
    user, _, place = parts[1].rpartition("@")
    if re.search(r"\?|/.*=", user):  # the @ may be in the password or in a parameter, so neither side is safe
        return f"{parts[0]}://{HIDDEN}"
    # Some cameras take their parameters in the path, as in /user=admin&password=secret.
    path, channel = re.split(r"[?#;]|/[^/?#;]*=", place, maxsplit=1)[0], "&".join(_CHANNEL.findall(place))
    host, *steps = path.split("/")
    shown = [host]
    for depth, step in enumerate(steps):
        is_key = host.endswith(_KEY_PORTS) or (parts[0].startswith("rtmp") and depth > 0) or not _is_name(step)
        is_key |= depth > 0 and bool(_SAYS_KEY.fullmatch(steps[depth - 1]))
        shown.append(_digest(step) if is_key and step and not _DIGEST.fullmatch(step) else step)
    return f"{parts[0]}://{'/'.join(shown)}{channel and '?'}{channel}"


def _is_name(step: str) -> bool:
    """Whether a part of a path is plainly a few words. All else may be a key."""
    words = re.split(r"[-_. ]", _USUAL.sub("-", step))
    plain = all(map(_WORD.fullmatch, words)) and sum(map(len, words)) <= MAX_NAME_LETTERS
    return plain and not _SAYS_KEY.search(step)


@lru_cache
def _digest(key: str) -> str:
    """Tells keys apart, always in the same way. It is too short, and too slow to make, to give one away."""
    return "key-" + hashlib.pbkdf2_hmac("sha256", key.encode(errors="replace"), b"mot stream", 10_000, 3).hex()


def redacted(text: object) -> str:
    """Any text, with the addresses in it as `public` gives them. A link to a page or a download stays whole."""

    def shown(match: re.Match[str]) -> str:
        return HIDDEN if not match[1] else match[1] if _WEB_PAGE.fullmatch(match[1]) else public(match[1])

    return _SECRETS.sub(shown, str(text))


def file_stem(source: object) -> str:
    """What a live source's files are called, in a folder of outputs."""
    return re.sub(r"\W+", "-", public(source).rpartition("://")[2]).strip("-") or "stream"
