"""Opening the user's data files."""

from pathlib import Path
from xml.etree import ElementTree

from ..core.errors import MotError

MAX_FILE_BYTES = 1 << 30


def check_file(path: Path) -> None:
    """Refuse a file that is missing or past the size limit."""
    if not path.is_file():
        raise MotError(f"{path} is a folder; name a file in it" if path.is_dir() else f"{path}: no such file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise MotError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 30} GiB; split it")


def read_text(path: Path) -> str:
    check_file(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise MotError(f"{path} is not UTF-8 text (byte {error.start + 1}); save it as UTF-8") from None


def read_xml(path: Path) -> ElementTree.Element:
    check_file(path)
    try:
        return ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise MotError(f"{path} is not well-formed XML: {error}") from None
