"""Records: the JSON objects, one a line, that the stages of a pipe pass on."""

import json
import os
import stat
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeAlias, TypedDict, cast, get_args, get_origin, is_typeddict

from .detection_settings import TrackingKeywords
from .errors import MotError
from .options import Value
from .terminal import say
from .zones import Zones

Json: TypeAlias = Any
"""A free-form value, as `json` reads and writes it. A union of its kinds would make every reader test each level."""


class Described(TypedDict):
    """Footage or a data set that a model has learnt from."""

    path: str
    frames: list[int | None]
    digest: str


class Live(TypedDict):
    """How a run on a camera or a stream went."""

    size: Sequence[int]  # the picture's width and height
    frames: int
    detected: int
    dropped: int
    reconnections: int
    seconds: float
    files: list[str]  # those that it wrote


class Counted(TypedDict):
    """What some counts rest on."""

    by: Literal["original", "compressed", "both"]
    reliable: bool
    seconds: float


class Record(TrackingKeywords, total=False):
    """What a stage gives, and the next one takes. A field that does not apply is absent. `advance` changes it."""

    version: int  # of this format
    inputs: list[str]  # every file and folder that the pipe has read
    options: dict[str, dict[str, Value]]  # those that were set, by plugin
    metrics: dict[str, Json]  # `fps`, `drift`, and what eval and bench add
    scoring: dict[str, Json]  # the flags of the eval that gave the metrics

    model: str  # a digest in the cache, as `part_model`, `detections`, `tracks` and `unbound` are
    part_model: str  # a second model, for heads or faces
    classes: list[str]  # those that are kept
    data: list[Described]  # what the model has learnt from
    labels: bool  # whether it learnt from ground truth
    max_drop: float  # the accuracy budget

    source: str  # the footage, or a live source without its password
    source_digest: str  # of the footage, so that a change to it shows
    source_bytes: int  # how much of a growing file that digest covers
    frames: list[Json]  # the first and the last frame; the last is None where a file of boxes does not tell
    fps: float  # the source's frame rate
    camera: str  # its name in mot.toml
    certificate: str  # the file by which a stream's server is trusted
    corrupt: dict[str, float]  # the level of each kind of damage that was done to the frames
    corrupt_seed: int  # the seed of that damage
    live: Live  # only for a camera or a stream

    detections: str
    detection_files: list[str]  # the files that they were read from
    lowest_score: float  # weaker boxes were not kept
    skipped_frames: int  # how many the detector left out
    mixed_sizes: bool  # the pictures differ in size
    tracks: str
    unbound: str  # the tracks before binding
    tracker: str  # a plugin's name, as `binder` and `target` are
    binder: str
    offline: bool  # gaps were filled and fragments linked afterwards
    appearance: str  # `none` or an embedder's file, where it is not `auto`
    motion: str  # the file of camera motion that was read
    blur: bool  # faces are hidden in all that later stages draw

    zones: Zones  # the lines and areas to count at
    point: str  # where a body is counted, if not at its feet
    counts: dict[str, dict[str, dict[str, Json]]]  # the totals by zone and class
    counted: Counted

    target: str
    bundle: str  # its folder
    selftest: dict[str, Json]  # the outcome of a bundle's test

    index: int  # the record's place in a batch or a sweep, from 1
    count: int  # how many records that has
    sweep: dict[str, Json]  # the study, and the cell's place on each of its axes
    error: str  # why this source or cell failed


def _kind(hint: type) -> type | tuple[type, ...]:
    """What `json` makes of a field of this type. A record holds no None."""
    if get_origin(hint) is UnionType:
        (hint,) = set(get_args(hint)) - {type(None)}
    return (int, float) if hint is float else dict if is_typeddict(hint) else get_origin(hint) or hint


VERSION = 1
PATIENCE_SECONDS = 10
MAX_LINE_BYTES = 1 << 20
AXES = ("detector", "compressor", "corrupt", "tracker")  # of a sweep

_KINDS = {name: _kind(hint) for name, hint in Record.__annotations__.items()}
_DATA_FIELDS = Described.__required_keys__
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
    "point",
    "camera",
)
_OF_TRACKS = ("unbound", "metrics", "counts", "counted", "sweep")
_OF_DETECTIONS = ("lowest_score", "skipped_frames", "mixed_sizes", "tracks", *_OF_TRACKS)
_OUTDATES = {
    "model": ("detections", *_OF_DETECTIONS, "bundle"),
    "source": (*_OF_A_SOURCE, "detections", *_OF_DETECTIONS),
    "detections": _OF_DETECTIONS,
    "tracks": (*_OF_TRACKS, "bundle"),
}


def advance(record: Record | None, **fields: object) -> Record:
    """The record with these fields set (or removed, by None), less what their change outdates."""
    old: Mapping[str, object] = record or {}
    stale = {name for field, value in fields.items() if value != old.get(field) for name in _OUTDATES.get(field, ())}
    new = {"version": VERSION, **{name: old[name] for name in old if name not in stale}, **fields}
    return cast(Record, {name: value for name, value in new.items() if value is not None})


def speed_and_drift(record: Record) -> dict[str, Json]:
    """The metrics that were measured while detecting, and that new tracks do not outdate."""
    return {name: value for name, value in record.get("metrics", {}).items() if name in ("fps", "drift", "frames_by")}


def has_end(record: Record) -> bool:
    """Whether it says which frame was the last to be looked at. A text file of boxes does not tell."""
    return record.get("frames", [None])[-1] is not None


def check_none_failed(failed: Sequence[Record]) -> None:
    """The error with which a command ends, once it has done the rest of a batch or a sweep."""
    if failed:
        first = failed[0]
        name = first.get("source") or cell_name(first) or "a record"
        share = f"{len(failed)} of {max(len(failed), first.get('count', 1))}"
        raise MotError(f"{share} failed; the first is {name}: {first['error']}")


def cell_name(record: Record) -> str:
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
        pipe = Path(f"/proc/self/fd/{sys.stdin.fileno()}").readlink()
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
    for name, kind in _KINDS.items():
        if name in record and not isinstance(record[name], kind):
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
    return cast(Record, record)
