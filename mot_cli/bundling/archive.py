"""A bundle as one object in the cache, and from there into the user's folder."""

import io
import json
import os
import secrets
import shutil
import sys
import zipfile
from pathlib import Path

from ..core.errors import MotError
from ..core.files import PARTIAL
from ..runtime.target import HOST_PYTHON, MANIFEST


def pack(folder: Path) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            member = zipfile.ZipInfo(path.relative_to(folder).as_posix())
            member.external_attr = (0o755 if os.access(path, os.X_OK) else 0o644) << 16
            archive.writestr(member, path.read_bytes())
    return stream.getvalue()


def owned_files(folder: Path) -> set[str]:
    """The files that an earlier bundle put in a folder. Any other folder must be empty or absent."""
    if not folder.exists() or (folder.is_dir() and all(path.name.startswith(PARTIAL) for path in folder.iterdir())):
        return set()
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["mot"] and manifest["target"]:
            return {name for name in manifest["files"] if (folder / name).resolve().is_relative_to(folder.resolve())}
    except (OSError, ValueError, KeyError, TypeError):
        pass
    raise MotError(f"{folder} exists and is not a bundle; name a new or empty folder")


def unpack(data: bytes, folder: Path) -> None:
    """Nothing changes until all is on the disk. In an earlier bundle, what the user has added stays."""
    earlier, existed = owned_files(folder), folder.exists()
    partial = (folder if existed else folder.absolute().parent) / f"{PARTIAL}{secrets.token_hex(6)}"
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for member in archive.infolist():
                Path(archive.extract(member, partial)).chmod(member.external_attr >> 16)
            names = archive.namelist()
        (partial / HOST_PYTHON).write_bytes(os.fsencode(sys.executable))
        if existed:
            _move_in(partial, folder, [*names, HOST_PYTHON], earlier)
        else:
            partial.rename(folder)
    except OSError as error:
        raise MotError(f"{folder}: {error.strerror}") from error
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _move_in(partial: Path, folder: Path, names: list[str], earlier: set[str]) -> None:
    for name in set(names) - earlier - {MANIFEST, HOST_PYTHON}:
        if (folder / name).exists() and (folder / name).read_bytes() != (partial / name).read_bytes():
            raise MotError(f"{folder / name} is not part of the earlier bundle, and would be overwritten; move it")
    # Cut off midway, the folder always has a manifest: it fails its own check, and can be deployed to again.
    for name in sorted(names, key=lambda name: (name == MANIFEST) == bool(earlier)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (partial / name).replace(folder / name)
    for name in earlier - set(names):
        (folder / name).unlink(missing_ok=True)
