"""A table as a file of chunks, written as a run goes and read a chunk at a time.

The file starts with a line of JSON that has the classes, size and frame rate. Each chunk has its length, its CRC-32,
whether a frame follows it, a line of JSON, and its arrays. A column of decimals with few digits is kept as compressed
integers, and nothing is lost.
"""

import io
import json
import struct
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from .arrays import DETECTION, FRAME, ID, SCORE, X1, X2, Y1, Y2, Boxes, TrackRows
from .errors import MotError
from .table import CHUNK_FRAMES, Basis, Table, TableBuilder

VERSION = 2
_PREFIX = struct.Struct("<QI?")
_SCALES, _LARGEST = (1, 100, 10_000), 2**29
# Differences are smaller than the values: a box's far sides from its near ones, and these columns from the row before.
_SIDES, _ORDERED = {X2: X1, Y2: Y1}, (ID, SCORE, DETECTION, FRAME)
# A table's further arrays, each with its flag in the header of `Table.to_bytes`.
_EXTRAS = {"timestamps": "timed", "embeddings": "embedded", "basis": "based", "skipped": "skips"}


class ChunkWriter:
    """Adds frames or tables to a file. A chunk of frames ends at a number that CHUNK_FRAMES divides."""

    def __init__(self, path: Path, classes: tuple[str, ...], size: tuple[int, int] | None, fps: float | None) -> None:
        self.path, self._frames = path, TableBuilder(classes, size, fps)
        self._header = json.dumps({"version": VERSION, "classes": classes, "size": size, "fps": fps}).encode() + b"\n"
        self._started = False

    def resume(self) -> Iterator[Table]:
        """The whole chunks that an earlier run left in the file. What follows them is cut off."""
        if not self.path.is_file():
            return
        with self.path.open("r+b") as stream:
            if stream.readline() != self._header:
                return
            self._started, end = True, stream.tell()
            for chunk in _chunks(stream, self._frames.table(), only_followed=True):
                end = stream.tell()
                yield chunk
            stream.truncate(end)

    def add(
        self,
        number: int,
        timestamp: float | None,
        rows: TrackRows,
        basis: Basis = Basis.ORIGINAL,
        detected: bool = True,
    ) -> None:
        self._before(number)
        self._frames.add(number, timestamp, rows, basis, detected)

    def add_boxes(
        self, number: int, timestamp: float | None, boxes: Boxes, basis: Basis = Basis.ORIGINAL, detected: bool = True
    ) -> None:
        self._before(number)
        self._frames.add_boxes(number, timestamp, boxes, basis, detected)

    def add_table(self, table: Table, followed: bool = False) -> None:
        payload = _packed(table)
        self._write(_PREFIX.pack(len(payload), zlib.crc32(payload), followed) + payload)

    def flush(self, followed: bool = False) -> None:
        """Write the frames that have been added."""
        if self._frames:
            self.add_table(self._frames.table(), followed)
            self._frames.clear()

    def _before(self, number: int) -> None:
        if not self._started:
            self._write(b"")
        elif number % CHUNK_FRAMES == 1:
            self.flush(followed=True)  # so a run that goes on from here has a frame to read

    def _write(self, data: bytes) -> None:
        try:
            with self.path.open("ab" if self._started else "wb") as stream:
                stream.write(data if self._started else self._header + data)
        except OSError as error:
            error.filename = error.filename or str(self.path.parent)
            raise
        self._started = True


def write_chunks(tables: Iterable[Table], path: Path) -> None:
    """Each of some successive tables as a chunk."""
    writer = None
    for table, following in pairwise(chain(tables, [None])):
        assert table
        writer = writer or ChunkWriter(path, table.classes, table.size, table.fps)
        writer.add_table(table, followed=following is not None)


def read_chunks(stream: IO[bytes]) -> Iterator[Table]:
    """The successive tables in a file of chunks, or the one that `Table.to_bytes` made."""
    if stream.read(1) != b"{":
        raise MotError("the record's detections or tracks name another kind of object; rerun the stage that made it")
    header = json.loads(b"{" + stream.readline())
    if header["version"] > VERSION:
        raise MotError(f"the cached boxes have format {header['version']}, and this release reads {VERSION}")
    size = tuple(header["size"]) if header["size"] else None
    empty = Table(np.empty((0, FRAME + 1)), tuple(header["classes"]), 1, 0, size, header["fps"])
    if header["version"] == VERSION:
        yield from _chunks(stream, empty)
        return
    rows = np.load(stream)
    extras = {name: np.load(stream) for name, flag in _EXTRAS.items() if header.get(flag)}
    yield replace(empty, rows=rows, first=header["first"], last=header["last"], **extras)


def _chunks(stream: IO[bytes], empty: Table, only_followed: bool = False) -> Iterator[Table]:
    start, end = stream.tell(), stream.seek(0, io.SEEK_END)
    stream.seek(start)
    while len(prefix := stream.read(_PREFIX.size)) == _PREFIX.size:
        length, checksum, followed = _PREFIX.unpack(prefix)
        if only_followed and not followed:
            return
        if not 0 < length <= end - stream.tell() or zlib.crc32(payload := stream.read(length)) != checksum:
            return
        yield _unpacked(io.BytesIO(payload), empty)


def _packed(table: Table) -> bytes:
    whole = [_as_whole(column) for column in np.ascontiguousarray(table.rows.T)]
    columns: list[tuple[int, bytes]] = []
    for index, (scale, values) in enumerate(whole):
        if not scale:
            columns.append((scale, values.astype("<f8").tobytes()))
            continue
        if index in _SIDES and whole[_SIDES[index]][0] == scale:
            values = values - whole[_SIDES[index]][1]
        elif index in _ORDERED:
            values = np.diff(values, prepend=0)
        # With the sign in the lowest bit and the bytes sorted by significance, zlib's fastest strategy finds long runs.
        folded = (2 * np.abs(values) - (values < 0)).astype("<u4")
        packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
        planes = folded.view(np.uint8).reshape(-1, 4).T
        packed = [packer.compress(plane.tobytes()) + packer.flush(zlib.Z_BLOCK) for plane in planes]
        columns.append((scale, b"".join([*packed, packer.flush()])))
    extras = {name: getattr(table, name) for name in _EXTRAS}
    extras = {name: array for name, array in extras.items() if array is not None}
    layout = {"first": table.first, "last": table.last, "rows": len(table.rows), "extras": list(extras)}
    stream = io.BytesIO()
    stream.write(json.dumps(layout | {"columns": [(scale, len(data)) for scale, data in columns]}).encode() + b"\n")
    stream.writelines(data for _, data in columns)
    for array in extras.values():
        np.save(stream, array)
    return stream.getvalue()


def _as_whole(column: NDArray[np.float64]) -> tuple[int, NDArray[np.float64]]:
    """The factor that makes it whole numbers, and those; 0 and the column itself if there is none."""
    for scale in _SCALES:
        fits = np.abs(column).max(initial=0) < _LARGEST / scale
        if fits and (np.rint(column[:16] * scale) / scale == column[:16]).all():  # a quick look first
            whole = np.rint(column * scale)
            if (whole / scale == column).all():
                return scale, whole
    return 0, column


def _unpacked(stream: io.BytesIO, empty: Table) -> Table:
    layout = json.loads(stream.readline())
    scales, columns = [scale for scale, _ in layout["columns"]], np.empty((FRAME + 1, layout["rows"]))
    for index, (scale, length) in enumerate(layout["columns"]):
        data = stream.read(length)
        if not scale:
            columns[index] = np.frombuffer(data, "<f8")
            continue
        planes = np.frombuffer(zlib.decompress(data), np.uint8).reshape(4, -1)
        folded = np.stack(list(planes), axis=1).view("<i4")[:, 0]
        columns[index] = (folded >> 1) ^ -(folded & 1)
        if index in _SIDES and scales[_SIDES[index]] == scale:
            columns[index] += columns[_SIDES[index]]
        elif index in _ORDERED:
            columns[index] = np.cumsum(columns[index])
    rows = np.ascontiguousarray(columns.T) / np.maximum(scales, 1)
    extras = {name: np.load(stream) for name in layout["extras"]}
    return replace(empty, rows=rows, first=layout["first"], last=layout["last"], **extras)
