"""The content-addressed cache: objects by digest, and the results of steps by a digest of what they depend on."""

import json
import os
import re
import secrets
import shutil
import stat
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

from filelock import FileLock, Timeout

from ..core.errors import MotError
from ..core.files import (
    PARTIAL,
    PREFIX,
    cache_home,
    digest_file,
    digest_files,
    digest_of,
    read_sealed,
    replacing,
    write_bytes,
    write_sealed,
)
from ..core.records import Json
from ..core.terminal import say, warn

Result: TypeAlias = dict[str, Json]
"""A step's JSON values. Those at the top level that are digests name the objects it made."""

DIGEST = re.compile(PREFIX + "[0-9a-f]{64}")
TAG = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
REMEMBER_FROM_BYTES = 32 << 20  # smaller inputs are hashed each time
SETTLED_SECONDS = 2  # a file newer than this could change again within its timestamp's resolution
PRIVATE = ("objects", "steps", "notes", "tags", "checkpoints", "engines")


class State(NamedTuple):
    """What changes when a file does."""

    device: int
    inode: int
    size: int
    modified: int
    changed: int


def _states(files: Sequence[Path]) -> list[State]:
    return [State(s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, files)]


def canonical(value: object) -> bytes:
    return json.dumps(value, sort_keys=True).encode()


def objects_in(result: Mapping[str, Json]) -> list[str]:
    return [value for value in result.values() if isinstance(value, str) and DIGEST.fullmatch(value)]


class Cache:
    def __init__(self, root: Path | None = None) -> None:
        self.root = root or cache_home()
        self._read: dict[str, tuple[Sequence[Path], list[State]]] = {}  # by digest, the files as they were when read

    def path(self, digest: str, folder: str = "objects") -> Path:
        if not DIGEST.fullmatch(digest):
            raise MotError(f"{digest!r} is not a digest")
        return self.root / folder / digest.removeprefix(PREFIX)

    def put(self, data: bytes) -> str:
        digest = digest_of(data)
        if not self.holds(digest):
            write_bytes(self.path(digest), data)
        return digest

    def put_file(self, write: Callable[[Path], None], suffix: str = "") -> str:
        """Store what `write` puts at the path that it is given, without holding it in memory."""
        partial = self.root / "objects" / f"{PARTIAL}{secrets.token_hex(6)}{suffix}"
        partial.parent.mkdir(parents=True, exist_ok=True)
        try:
            write(partial)
            return self.adopt(partial)
        finally:
            partial.unlink(missing_ok=True)

    def adopt(self, path: Path) -> str:
        """Move a finished file in, from elsewhere in the cache."""
        digest = digest_file(path)
        self.path(digest).parent.mkdir(parents=True, exist_ok=True)
        path.replace(self.path(digest))
        return digest

    def work_file(self, name: str, key: Mapping[str, object]) -> Path:
        """Where a step keeps what it has done so far, for a rerun to go on from. The step's lock covers it."""
        path = self.path(digest_of(canonical([name, key])), "checkpoints")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._touch(path)
        return path

    def get(self, digest: str) -> bytes:
        return self.checked(digest).read_bytes()

    def checked(self, digest: str) -> Path:
        """The file of an object that is there and whole."""
        path = self.path(digest)
        if not self._touch(path):
            raise MotError(f"{digest[:19]} is not in the cache at {self.root}; rerun the stage that made it")
        if digest_file(path) != digest:
            raise MotError(f"{digest[:19]} is damaged in the cache; rerun the stage that made it")
        return path

    def copy(self, digest: str, output: Path) -> None:
        with replacing(output) as partial, self.path(digest).open("rb") as stored, partial.open("wb") as copy:
            shutil.copyfileobj(stored, copy)

    def holds(self, digest: str) -> bool:
        """Whether an object is there and whole."""
        path = self.path(digest)
        if not self._touch(path):
            return False
        if digest_file(path) != digest:
            warn(f"{digest[:19]} was damaged in the cache, and is being rebuilt")
            path.unlink(missing_ok=True)
            return False
        return True

    def step(self, name: str, key: Mapping[str, object], compute: Callable[[], Result], fresh: bool = False) -> Result:
        """The stored result for this key, or else `compute()`'s. Concurrent callers compute it once."""
        identity = digest_of(canonical([name, key]))
        entry = self.path(identity, "steps")
        with self._exclusive(identity, name):
            stored = None if fresh else self.read_entry(entry)
            if stored and all(self.holds(digest) for digest in objects_in(stored["result"])):
                self._touch(entry)
                return stored["result"] | {"cached": True}
            result = json.loads(json.dumps(compute()))
            if not self._changed(canonical(key).decode()):
                self._write_entry(entry, {"step": name, "result": result})
        return result | {"cached": False}

    def content(self, files: Sequence[Path]) -> str:
        """One digest for the content of some files, in order. Large inputs are read again only if they changed."""

        def measure() -> Result:
            return {"content": [digest_files(files, [state.size for state in states])]}

        states = _states(files)
        settled = all(time.time() - state.changed / 1e9 > SETTLED_SECONDS for state in states)
        if not settled or sum(state.size for state in states) < REMEMBER_FROM_BYTES:
            digest = measure()["content"][0]
        else:
            digest = self.step("content", {"files": states, "paths": list(map(str, files))}, measure)["content"][0]
        self._read[digest] = files, states
        return digest

    def length(self, content: str) -> int:
        """How many bytes a digest from `content` is of. Its file may have grown since."""
        return sum(state.size for state in self._read[content][1])

    def _changed(self, key: str) -> bool:
        """Whether a file that a key names by its content is no longer that, as one that is being recorded is not."""
        try:
            return any(digest in key and _states(files) != was for digest, (files, was) in self._read.items())
        except OSError:
            return True

    def note(self, digest: str, values: Mapping[str, object]) -> None:
        """Keep timings beside an object. Inside it, they would change its digest from run to run."""
        self._write_entry(self.path(digest, "notes"), values)

    def notes(self, digest: str) -> dict[str, Json]:
        return self.read_entry(self.path(digest, "notes")) or {}

    def tag(self, name: str, digest: str) -> None:
        if not TAG.fullmatch(name):
            raise MotError(f"{name!r} cannot be a tag: use letters, digits, dots, dashes and underscores")
        write_bytes(self.root / "tags" / name, digest.encode())

    def tags(self) -> dict[str, str]:
        return {path.name: path.read_text() for path in self.listed("tags")}

    def find(self, name: str) -> str | None:
        """The digest that a tag, or the start of a digest, stands for."""
        if name in (tags := self.tags()):
            return tags[name]
        start = name.removeprefix(PREFIX)
        if not re.fullmatch("[0-9a-f]{8,64}", start):
            return None
        matches = [PREFIX + path.name for path in self.listed("objects") if path.name.startswith(start)]
        if len(matches) > 1:
            raise MotError(f"{name} is the start of {len(matches)} digests; give more of it")
        return matches[0] if matches else None

    def listed(self, folder: str) -> list[Path]:
        return sorted((self.root / folder).glob("[!.]*"))

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """While this lasts, `gc` spares all that is made or read. The stages of a pipe hold it from their start."""
        self._make_private()
        marker = self.root / "runs" / f"{int(time.time())}-{secrets.token_hex(8)}"
        lock = FileLock(marker)
        with self.sweeping():
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
            marker.unlink(missing_ok=True)

    def _make_private(self) -> None:
        """It holds pictures of people. A folder whose setgid bit shares it with a group stays open to that group."""
        self.root.mkdir(0o700, parents=True, exist_ok=True)
        others = stat.S_IRWXO | (0 if self.root.stat().st_mode & stat.S_ISGID else stat.S_IRWXG)
        for folder in (self.root / name for name in PRIVATE):
            folder.mkdir(exist_ok=True)
            if (mode := folder.stat().st_mode) & others:
                with suppress(OSError):  # it is another user's, or the disk has no modes
                    folder.chmod(stat.S_IMODE(mode) & ~others)

    def sweeping(self) -> FileLock:
        """The lock that `gc` holds, so that nothing comes into use between its look and its removal."""
        return FileLock(self.root / "gc.lock")

    @staticmethod
    def read_entry(path: Path) -> dict[str, Json] | None:
        """A step's or a note's values; None if the file is absent or damaged."""
        return json.loads(body) if (body := read_sealed(path)) else None

    @staticmethod
    def _write_entry(path: Path, values: Mapping[str, object]) -> None:
        write_sealed(path, json.dumps(values).encode())

    def _touch(self, path: Path) -> bool:
        with self.sweeping():
            try:
                os.utime(path)
            except FileNotFoundError:
                return False
        return True

    @contextmanager
    def _exclusive(self, identity: str, name: str) -> Iterator[None]:
        # The system frees a file lock when its process dies.
        lock = FileLock(self.path(identity, "locks"))
        try:
            lock.acquire(timeout=2)
        except Timeout:
            say(f"{name}: waiting for another process that is doing the same step")
            lock.acquire()
        try:
            yield
        finally:
            lock.release()
