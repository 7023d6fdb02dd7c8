"""Writing files so that nothing is lost, and naming them by content."""

import hashlib
import json
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from itertools import repeat
from pathlib import Path
from typing import Annotated, TypeAlias

import platformdirs

from .errors import MotError


class Use(Enum):
    """What a stage does with the file or folder that a parameter names. `steps.stage` protects it accordingly."""

    INPUT = auto()
    MODEL = auto()  # of a folder, only the models in it are read
    DATA = auto()  # it must be a recording, not a camera or a stream
    OUTPUT = auto()
    OUTPUT_OR_STDOUT = auto()


Place: TypeAlias = str | os.PathLike[str]
Input: TypeAlias = Annotated[Place, Use.INPUT]
ModelInput: TypeAlias = Annotated[Place, Use.MODEL]
DataInput: TypeAlias = Annotated[Place, Use.DATA]
Output: TypeAlias = Annotated[Place, Use.OUTPUT]
OutputOrStdout: TypeAlias = Annotated[Place, Use.OUTPUT_OR_STDOUT]

STDOUT = Path("-")
PREFIX = "sha256:"
PARTIAL = ".partial-"  # starts the name of what is still being written


def cache_home() -> Path:
    return Path(os.environ.get("MOT_CACHE_DIR") or platformdirs.user_cache_dir("mot")).expanduser().absolute()


def expanded(path: Place) -> Path:
    """With any home folder written out. `Path.expanduser` fails on a file whose name starts with a tilde."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def digest_of(data: bytes) -> str:
    return PREFIX + hashlib.sha256(data).hexdigest()


def digest_file(path: Path, length: int = sys.maxsize) -> str:
    """Of its first `length` bytes."""
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(min(length, 1 << 20)):
            digest.update(block)
            length -= len(block)
    return PREFIX + digest.hexdigest()


def digest_files(paths: Iterable[Path], lengths: Iterable[int] | None = None) -> str:
    """One digest for the content of some files, in order; with `lengths`, for so many bytes of each."""
    return digest_of(json.dumps(list(map(digest_file, paths, lengths or repeat(sys.maxsize)))).encode())


@contextmanager
def replacing(path: Place) -> Iterator[Path]:
    """Yield a temporary path with the same extension, which becomes `path` only if the block ends well."""
    path = Path(path)
    if path == STDOUT:
        raise MotError("this output cannot go to stdout; name a file")
    if path.is_dir():
        raise MotError(f"{path} is a folder; name a file to write")
    if path.exists() and not path.is_file():  # a device or a named pipe must not be renamed over
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL}{secrets.token_hex(6)}{path.suffix}")
    try:
        yield partial
        with suppress(OSError):  # a private file stays private, where there was one and the disk has modes
            shutil.copymode(path, partial)
        partial.replace(path)
    except OSError as error:
        if error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Place, data: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)


def write_sealed(path: Path, body: bytes) -> None:
    """With its digest on a line before it, so that damage shows."""
    write_bytes(path, digest_of(body).encode() + b"\n" + body)


def read_sealed(path: Path) -> bytes | None:
    """None if the file is absent or damaged."""
    with suppress(FileNotFoundError):
        digest, _, body = path.read_bytes().partition(b"\n")
        if digest == digest_of(body).encode():
            return body
    return None
