"""Tells cameras and streams from files, and keeps a stream's password out of all that is shown or stored."""

import os
import re

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]{1,15}"
_ADDRESS = re.compile(rf"\s*({_SCHEME}):/+(.*)", re.DOTALL)  # a Path has made one slash of the two
_CAMERA = re.compile(r"[0-9]{1,3}|/dev/video[0-9]+|/dev/v4l/.+")
# A password may hold spaces, so an address in a text runs on to the line's last @.
_IN_TEXT = rf"{_SCHEME}:/(?:.*@)?\S*?(?=['\"):,;.]*(?:\s|$))"
_MISTYPED = r"[^\s:/'\"(]{1,99}:\S*@|(?<=\?)\w+=\S+"  # user and password, or a query, without a scheme
_SECRETS = re.compile(f"({_IN_TEXT})|{_MISTYPED}")
_CHANNEL = re.compile(r"[?&]((?:channel|subtype|stream|camera)=[0-9]{1,3})(?=&|$)")  # tells a recorder's cameras apart
HIDDEN = "..."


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
    """A source's name for logs and records: an address without user, password and parameters."""
    if (parts := split_address(source)) is None:
        return str(source)
    user, _, place = parts[1].rpartition("@")
    if re.search(r"\?|/.*=", user):  # the @ may be in the password or in a parameter, so neither side is safe
        return f"{parts[0]}://{HIDDEN}"
    # Some cameras take their parameters in the path, as in /user=admin&password=secret.
    path, channel = re.split(r"[?#;]|/[^/?#;]*=", place, maxsplit=1)[0], "&".join(_CHANNEL.findall(place))
    return f"{parts[0]}://{path}{channel and '?'}{channel}"


def redacted(text: object) -> str:
    """Any text, with the addresses in it as `public` gives them."""
    return _SECRETS.sub(lambda match: public(match[1]) if match[1] else HIDDEN, str(text))


def file_stem(source: object) -> str:
    """What a live source's files are called, in a folder of outputs."""
    return re.sub(r"\W+", "-", public(source).rpartition("://")[2]).strip("-") or "stream"
