"""Listing, checking and emptying the cache."""

import time
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from ..core.files import PREFIX, digest_file
from .cache import Cache, objects_in

DAY = 86_400


@dataclass(frozen=True)
class Stored:
    digest: str
    step: str
    size: int
    used: float
    tags: tuple[str, ...]


def contents(cache: Cache) -> list[Stored]:
    """Every object, most recently used first."""
    entries = filter(None, map(cache.read_entry, cache.listed("steps")))
    makers = {digest: entry["step"] for entry in entries for digest in objects_in(entry["result"])}
    tags = cache.tags()
    found = []
    with cache.sweeping():
        for path in cache.listed("objects"):
            digest, state = PREFIX + path.name, path.stat()
            names = tuple(name for name in tags if tags[name] == digest)
            found.append(Stored(digest, makers.get(digest, "file"), state.st_size, state.st_mtime, names))
    return sorted(found, key=lambda stored: -stored.used)


def verify(cache: Cache) -> list[str]:
    """Read everything, remove what is damaged so that it gets rebuilt, and return a line for each fault."""
    faults = []
    with cache.sweeping():
        for path in cache.listed("objects"):
            if digest_file(path) != PREFIX + path.name:
                faults.append(f"object {path.name[:12]} was damaged, and has been removed")
                path.unlink()
        for path in cache.listed("steps"):
            if cache.read_entry(path) is None:
                faults.append(f"step {path.name[:12]} was damaged, and has been removed")
                path.unlink()
        gone = [name for name, digest in cache.tags().items() if not cache.path(digest).exists()]
    return faults + [f"the model tagged {name!r} is gone" for name in gone]


def collect(cache: Cache, days: float) -> tuple[int, int]:
    """Remove what has not been used for `days`, except tagged models and what running commands use.

    Returns the number of files and of bytes removed.
    """
    removed = []
    with cache.sweeping():
        # A second early, since a file's time can lag the clock.
        starts = [int(marker.name.partition("-")[0]) - 1 for marker in cache.listed("runs") if _held(marker)]
        before = min([time.time() - days * DAY, *starts])
        tagged = {digest.removeprefix(PREFIX) for digest in cache.tags().values()}
        for folder in ("objects", "steps", "engines", "checkpoints", "downloads"):
            for path in list((cache.root / folder).glob("*")):
                try:
                    state = path.stat()
                except FileNotFoundError:  # a partial file that has just been renamed
                    continue
                if state.st_mtime < before and path.name not in tagged:
                    path.unlink()
                    removed.append(state.st_size)
        for path in cache.listed("notes"):
            if not (cache.root / "objects" / path.name).exists():
                path.unlink()
        if not starts:
            for path in cache.listed("locks") + cache.listed("runs"):
                path.unlink(missing_ok=True)
    return len(removed), sum(removed)


def _held(marker: Path) -> bool:
    try:
        with FileLock(marker, timeout=0):
            return False
    except Timeout:
        return True
