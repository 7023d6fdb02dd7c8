"""The detections or tracks of one source."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from .arrays import BOX_CLASS, BOX_COLUMNS, BOX_SCORE, CLASS, DETECTION, FRAME, ID, SCORE, Boxes, TrackRows
from .spans import MAX_FRAME_NUMBER

CHUNK_FRAMES = 1000
# A model's boxes are kept to the digits that MOTChallenge text has, which makes them a fifth of the size in the cache.
# Scores are rounded down, so that a box passes a threshold whether or not the detector has applied it already.
_BOX_STEPS, _BOX_SHIFTS = np.array([100.0] * BOX_SCORE + [10_000]), np.array([0.5] * BOX_SCORE + [1e-3])
_TRACK_STEPS = np.array([100.0] * ID + [1, 10_000])
_NO_ROWS = np.empty((0, FRAME))


class Basis(IntEnum):
    """What a frame's boxes rest on."""

    ORIGINAL = 0  # an uncompressed model, or a file
    COMPRESSED = 1
    UNRELIABLE = 2  # a compressed model that disagrees with its original, which could not take over
    LOST = 3  # nothing: the frame is damaged or missing, and its time was not observed


@dataclass(frozen=True)
class Table:
    """Boxes over the frames `first` to `last`, both included. A frame with no rows was seen and was empty."""

    rows: NDArray[np.float64]
    """(N, 9), sorted by frame: TrackRows plus FRAME. A detection has id -1."""
    classes: tuple[str, ...]
    first: int
    last: int
    size: tuple[int, int] | None = None
    """The frames' width and height, where known."""
    fps: float | None = None
    timestamps: NDArray[np.float64] | None = None
    """Seconds, one a frame, where the source has a clock of its own."""
    embeddings: NDArray[np.float16] | None = None
    """One for each row, where a detector gave them. Tracks have none: a row's DETECTION leads to its own."""
    basis: NDArray[np.uint8] | None = None
    """A `Basis` for each frame; None if all are ORIGINAL."""
    skipped: NDArray[np.bool_] | None = None
    """For each frame, whether the detector left it out, so that it has no detections; None if it left out none."""

    def __post_init__(self) -> None:
        assert self.embeddings is None or len(self.embeddings) == len(self.rows), "each row needs its embedding"

    def by_frame(self) -> Iterator[tuple[int, NDArray[np.float64]]]:
        """Each frame's number and rows, empty frames too."""
        numbers = range(self.first, self.last + 1)
        ends = np.searchsorted(self.rows[:, FRAME], np.arange(self.first, self.last + 2))
        for index, number in enumerate(numbers):
            yield number, self.rows[ends[index] : ends[index + 1]]

    def between(self, first: int, last: int) -> "Table":
        """The part that lies within a range of frames."""
        first, last = max(first, self.first), min(last, self.last)
        start, stop = np.searchsorted(self.rows[:, FRAME], [first, last + 1])
        frames = slice(first - self.first, last - self.first + 1)
        times = None if self.timestamps is None else self.timestamps[frames]
        basis = None if self.basis is None else self.basis[frames]
        skipped = None if self.skipped is None else self.skipped[frames]
        part = self.take(slice(start, stop))
        return replace(part, first=first, last=last, timestamps=times, basis=basis, skipped=skipped)

    def take(self, chosen: slice | NDArray[np.bool_]) -> "Table":
        """Some of the rows, with their embeddings."""
        embeddings = None if self.embeddings is None else self.embeddings[chosen]
        return replace(self, rows=self.rows[chosen], embeddings=embeddings)

    def as_detected(self, number: int) -> Boxes:
        """One frame's boxes as a detector gives them, with any embeddings."""
        frame = self.between(number, number)
        return boxes_of(frame.rows) if frame.embeddings is None else np.hstack([boxes_of(frame.rows), frame.embeddings])

    def to_bytes(self) -> bytes:
        """A line of JSON, then the arrays as NumPy saves them. `core.chunks` has the form for a table of any length."""
        header = {"version": 1, "classes": self.classes, "first": self.first, "last": self.last}
        header |= {"size": self.size, "fps": self.fps, "timed": self.timestamps is not None}
        header |= {} if self.embeddings is None else {"embedded": True}
        header |= {} if self.basis is None else {"based": True}
        header |= {} if self.skipped is None else {"skips": True}
        stream = io.BytesIO()
        stream.write(json.dumps(header).encode() + b"\n")
        np.save(stream, np.ascontiguousarray(self.rows))
        for array in (self.timestamps, self.embeddings, self.basis, self.skipped):
            if array is not None:
                np.save(stream, array)
        return stream.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Table":
        """From either form."""
        from .chunks import read_chunks

        return cls.joined(read_chunks(io.BytesIO(data)))

    @classmethod
    def joined(cls, chunks: "Iterable[Table]") -> "Table":
        """One table of successive ones."""
        tables = list(chunks)
        if len(tables) == 1:
            return tables[0]
        vectors = [each.embeddings for each in tables if each.embeddings is not None]  # a chunk without rows has none
        rows, embeddings = np.concatenate([each.rows for each in tables]), np.concatenate(vectors) if vectors else None
        whole = replace(tables[0], rows=rows, embeddings=embeddings, last=tables[-1].last)
        if times := [each.timestamps for each in tables if each.timestamps is not None]:
            whole = replace(whole, timestamps=np.concatenate(times))
        if any(each.basis is not None for each in tables):
            whole = replace(whole, basis=np.concatenate([each.bases() for each in tables]))
        if any(each.skipped is not None for each in tables):
            whole = replace(whole, skipped=np.concatenate([each.skips() for each in tables]))
        return whole

    def bases(self) -> NDArray[np.uint8]:
        """Each frame's `Basis`."""
        return np.zeros(self.last - self.first + 1, np.uint8) if self.basis is None else self.basis

    def skips(self) -> NDArray[np.bool_]:
        """For each frame, whether the detector left it out."""
        return np.zeros(self.last - self.first + 1, bool) if self.skipped is None else self.skipped

    def rounded(self) -> "Table":
        """Tracks, to the digits that a model's boxes have."""
        return replace(self, rows=rounded_tracks(self.rows))


def side_by_side(
    tracks: Iterable[Table], detections: Iterable[Table], most_frames: int = MAX_FRAME_NUMBER
) -> Iterator[tuple[Table, Table | None]]:
    """Successive tables in pieces, each with the same frames of the other tables, where those have them."""
    detections = iter(detections)
    found = next(detections, None)
    for table in tracks:
        first = table.first
        while first <= table.last:
            while found and found.last < first:
                found = next(detections, None)
            last = min(table.last, first + most_frames - 1, found.last if found else table.last)
            yield table.between(first, last), found.between(first, last) if found and found.first <= last else None
            first = last + 1


def rounded_boxes(boxes: Boxes) -> Boxes:
    """A detector's, as they are kept."""
    kept = boxes.astype(np.float64)
    kept[:, :BOX_CLASS] = np.floor(kept[:, :BOX_CLASS] * _BOX_STEPS + _BOX_SHIFTS) / _BOX_STEPS
    return kept


def rounded_tracks(rows: TrackRows) -> TrackRows:
    kept = rows.astype(np.float64)
    kept[..., :CLASS] = np.rint(kept[..., :CLASS] * _TRACK_STEPS) / _TRACK_STEPS
    return kept


def stack(frames: Iterable[tuple[int, TrackRows]]) -> NDArray[np.float64]:
    """A Table's rows from each frame's number and rows."""
    pairs = list(frames)
    rows = np.concatenate([np.empty((0, FRAME)), *(rows for _, rows in pairs)])
    return np.column_stack([rows, np.repeat([number for number, _ in pairs], [len(rows) for _, rows in pairs])])


def detection_rows(boxes: Boxes) -> TrackRows:
    """One frame's detections in the layout of tracks."""
    rows = np.empty((len(boxes), FRAME))
    rows[:, :ID] = boxes[:, :BOX_SCORE]
    rows[:, ID] = -1
    rows[:, SCORE] = boxes[:, BOX_SCORE]
    rows[:, CLASS] = boxes[:, BOX_CLASS]
    rows[:, DETECTION] = np.arange(len(boxes))
    return rows


def embeddings_of(boxes: Boxes) -> NDArray[np.float16] | None:
    """Rounded as a Table keeps them, so that a live run and a replay give the same tracks."""
    return boxes[:, BOX_COLUMNS:].astype(np.float16) if boxes.shape[1] > BOX_COLUMNS else None


class TableBuilder:
    """Gathers a Table from successive frames."""

    def __init__(self, classes: tuple[str, ...], size: tuple[int, int] | None, fps: float | None) -> None:
        self.classes, self.size, self.fps = classes, size, fps
        self.clear()

    def __len__(self) -> int:
        return len(self._frames)

    def clear(self) -> None:
        self._frames: list[tuple[int, TrackRows]] = []
        self._times: list[float] = []
        self._bases: list[Basis] = []
        self._skipped: list[bool] = []
        self._vectors: list[NDArray[np.float16]] = []

    def add(
        self,
        number: int,
        timestamp: float | None,
        rows: TrackRows,
        basis: Basis = Basis.ORIGINAL,
        detected: bool = True,
    ) -> None:
        self._skipped.append(not detected)
        self._frames.append((number, rows))
        self._bases.append(basis)
        if timestamp is not None:
            self._times.append(timestamp)

    def add_boxes(
        self, number: int, timestamp: float | None, boxes: Boxes, basis: Basis = Basis.ORIGINAL, detected: bool = True
    ) -> None:
        """As a detector gives them."""
        self.add(number, timestamp, detection_rows(boxes) if len(boxes) else _NO_ROWS, basis, detected)
        if len(boxes) and (vectors := embeddings_of(boxes)) is not None:
            self._vectors.append(vectors)

    def table(self) -> Table:
        first, last = (self._frames[0][0], self._frames[-1][0]) if self._frames else (1, 0)
        times = np.array(self._times, np.float64) if self._times else None
        embeddings = np.concatenate(self._vectors) if self._vectors else None
        basis = np.array(self._bases, np.uint8) if any(self._bases) else None
        skipped = np.array(self._skipped) if any(self._skipped) else None
        rows = stack(self._frames)
        return Table(rows, self.classes, first, last, self.size, self.fps, times, embeddings, basis, skipped)


def detection_table(frames: Sequence[Boxes], classes: tuple[str, ...], first: int, fps: float) -> Table:
    """Of successive frames' boxes, as a detector gives them."""
    builder = TableBuilder(classes, None, fps)
    for number, boxes in enumerate(frames, first):
        builder.add_boxes(number, None, boxes)
    return builder.table()


def boxes_of(rows: NDArray[np.float64]) -> Boxes:
    """Rows of a Table as a tracker's input."""
    return np.ascontiguousarray(rows[:, [*range(ID), SCORE, CLASS]])
