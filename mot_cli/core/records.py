"""Records: the JSON objects, one a line, that the stages of a pipe pass on."""

import json
import os
import stat
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from .detection_settings import SETTINGS
from .errors import MotError
from .terminal import say

Record: TypeAlias = dict[str, Any]

VERSION = 1
PATIENCE_SECONDS = 10
MAX_LINE_BYTES = 1 << 20
AXES = ("detector", "compressor", "corrupt", "tracker")  # of a sweep

_KINDS: dict[type | tuple[type, ...], tuple[str, ...]] = {
    str: (
        "model",
        "source",
        "source_digest",
        "detections",
        "tracks",
        "unbound",
        "tracker",
        "binder",
        "part_model",
        "bundle",
        "target",
        "motion",
        "error",
        "camera",
        "certificate",
    ),
    list: ("classes", "data", "frames", "inputs", "detection_files"),
    dict: ("metrics", "options", "corrupt", "live", "sweep", "zones", "counts", "counted", "scoring"),
    bool: ("labels", "offline", "blur", "mixed_sizes"),
    int: ("index", "count", "corrupt_seed", "source_bytes"),
    (int, float): ("fps", "max_drop", "lowest_score"),
}
_DATA_FIELDS = {"path", "frames", "digest"}
_OF_A_SOURCE = (
    "source_digest",
    "source_bytes",
    "certificate",
    "frames",
    "fps",
    "motion",
    "corrupt",
    "corrupt_seed",
    "live",
    "zones",
    "camera",
)
_OF_TRACKS = ("unbound", "metrics", "counts", "counted", "sweep")
_OUTDATES = {
    "model": ("detections", "lowest_score", "mixed_sizes", "tracks", *_OF_TRACKS, "bundle"),
    "source": (*_OF_A_SOURCE, "detections", "lowest_score", "mixed_sizes", "tracks", *_OF_TRACKS),
    "detections": ("lowest_score", "mixed_sizes", "tracks", *_OF_TRACKS),
    "tracks": (*_OF_TRACKS, "bundle"),
}


def advance(record: Mapping[str, Any] | None, **fields: Any) -> Record:
    """The record with these fields set (or removed, by None), less what their change outdates."""
    old = record or {}
    stale = {name for field, value in fields.items() if value != old.get(field) for name in _OUTDATES.get(field, ())}
    new = {"version": VERSION, **{name: old[name] for name in old if name not in stale}, **fields}
    return {name: value for name, value in new.items() if value is not None}


def speed_and_drift(record: Mapping[str, Any]) -> dict[str, Any]:
    """The metrics that were measured while detecting, and that new tracks do not outdate."""
    return {name: value for name, value in record.get("metrics", {}).items() if name in ("fps", "drift", "frames_by")}


def has_end(record: Mapping[str, Any]) -> bool:
    """Whether it says which frame was the last to be looked at. A text file of boxes does not tell."""
    return record.get("frames", [None])[-1] is not None


def check_none_failed(failed: Sequence[Record]) -> None:
    """The error with which a command ends, once it has done the rest of a batch or a sweep."""
    if failed:
        first = failed[0]
        name = first.get("source") or cell_name(first) or "a record"
        share = f"{len(failed)} of {max(len(failed), first.get('count', 1))}"
        raise MotError(f"{share} failed; the first is {name}: {first['error']}")


def cell_name(record: Mapping[str, Any]) -> str:
    """A sweep's cell, by its place on each axis."""
    return ", ".join(str(record["sweep"][axis]) for axis in AXES if axis in record.get("sweep", ()))


def upstream() -> bool:
    """Whether stdin is a pipe or a file. A terminal or /dev/null means that nothing is upstream."""
    return sys.stdin is not None and not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)


def receive(stage: str) -> Iterator[Record]:
    """The records on stdin, as they come."""
    message = f"{stage}: waiting for the stage before (if there is none, add --no-stdin)"
    reminder = threading.Timer(PATIENCE_SECONDS, lambda: None if _has_writer() else say(message))
    reminder.daemon = True
    if not sys.stderr.isatty():  # a job runner may leave stdin open; at a terminal, the user has made the pipe
        reminder.start()
    try:
        for record in parse(iter(lambda: sys.stdin.buffer.readline(MAX_LINE_BYTES), b""), "stdin"):
            reminder.cancel()
            yield record
    finally:
        reminder.cancel()


def _has_writer() -> bool:
    """Whether stdin is some process's stdout, as it is in a pipe of stages, however long they take."""
    with suppress(OSError):
        pipe = Path("/proc/self/fd/0").readlink()
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (process / "fd/1").readlink() == pipe:
                    return True
    return False


def parse(lines: Iterable[bytes], where: str) -> Iterator[Record]:
    """Check and yield records. It is an error if there is none, or if a batch is cut off."""
    last = None
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        record = _checked(line, f"{where} line {number}")
        due = last["index"] + 1 if last and _unfinished(last) else 1
        if record.get("index", 1) != due:
            raise MotError(f"{where} line {number}: record {due} of the batch is missing")
        last = record
        yield record
    if last is None:
        raise MotError(f"{where} ended without a record, so the stage before failed; if there is none, add --no-stdin")
    if _unfinished(last):
        raise MotError(f"the batch was cut off after record {last['index']} of {last['count']}")


def emit(record: Record) -> None:
    """Write a record in one piece, so that those of parallel stages do not interleave."""
    data = json.dumps(record).encode() + b"\n"
    while data:
        data = data[os.write(sys.stdout.fileno(), data) :]


def _unfinished(record: Record) -> bool:
    return record.get("index", 1) < record.get("count", 1)


def _checked(line: bytes, where: str) -> Record:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict) or "version" not in record:
        raise MotError(f"{where}: not a mot record (one JSON object a line); to ignore stdin, add --no-stdin")
    if record["version"] != VERSION:
        raise MotError(f"{where}: the record has version {record['version']}, and this release reads {VERSION}")
    for kind, names in _KINDS.items():
        for name in names:
            if name in record and not isinstance(record[name], kind):
                raise MotError(f"{where}: the record's {name!r} cannot be {record[name]!r}")
    for name in SETTINGS.keys() & record.keys():
        if not isinstance(record[name], SETTINGS[name].kind):
            raise MotError(f"{where}: the record's {name!r} cannot be {record[name]!r}")
    sound = {
        "data": all(isinstance(item, dict) and item.keys() >= _DATA_FIELDS for item in record.get("data", ())),
        "frames": [type(end) for end in record.get("frames", (1, None))] in ([int, int], [int, type(None)]),
        **{name: all(isinstance(text, str) for text in record.get(name, ())) for name in ("inputs", "classes")},
        "options": all(isinstance(values, dict) for values in record.get("options", {}).values()),
    }
    if name := next((name for name in sound if not sound[name]), ""):
        raise MotError(f"{where}: the record's {name!r} cannot be {record[name]!r}")
    if ("index" in record) != ("count" in record):
        raise MotError(f"{where}: a record of a batch needs both 'index' and 'count'")
    return record
