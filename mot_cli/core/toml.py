"""Reads a TOML file."""

from pathlib import Path

from .errors import MotError
from .records import Json

MAX_TOML_BYTES = 16 << 20


def read_toml(path: Path) -> dict[str, Json]:
    return parse_toml(toml_bytes(path), path)


def toml_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            raise MotError(f"{path}: larger than {MAX_TOML_BYTES >> 20} MiB, the limit for a TOML file")
        return path.read_bytes()
    except OSError as error:
        raise MotError(f"{path}: {error.strerror}") from None


def parse_toml(data: bytes, path: Path) -> dict[str, Json]:
    import tomli

    try:
        return tomli.loads(data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n"))
    except UnicodeDecodeError:
        raise MotError(f"{path}: not valid TOML, which is UTF-8 text; save it as UTF-8") from None
    except (tomli.TOMLDecodeError, RecursionError) as error:
        hint = (
            "; a name with an accent or a space goes in quotes"
            if " key" in str(error) or "table decl" in str(error)
            else ""
        )
        raise MotError(f"{path}: not valid TOML: {error}{hint}") from None
