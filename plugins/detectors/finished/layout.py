"""Where a graph's outputs hold boxes, scores and classes, and how boxes are made of them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from mot_cli.api.arrays import Boxes, Tensor
from mot_cli.api.detection import CAUTION

from ..dense.head import Coding, Head, Scoring

Order = Literal["xy", "yx", "sized"]
"""Corners as x1, y1, x2, y2 or as y1, x1, y2, x2; or the first corner with the width and the height."""


@dataclass(frozen=True)
class Columns:
    """Columns `first` to `end` of a table. Its rows are those of one output, or of one for each level in turn."""

    outputs: Sequence[int]
    width: int
    transposed: bool
    first: int
    end: int

    def __len__(self) -> int:
        return self.end - self.first

    def of(self, outputs: Sequence[Tensor]) -> Tensor:
        arrays = [outputs[index] for index in self.outputs]
        tables = [
            each.reshape(self.width, -1).T if self.transposed else each.reshape(-1, self.width) for each in arrays
        ]
        parts = [table[:, self.first : self.end] for table in tables]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


@dataclass(frozen=True)
class Layout:
    """The `head` of a model whose graph is run as it is."""

    boxes: Columns
    scores: Columns
    classes: Sequence[int]
    """For each of the model's classes, its column among the scores, or its value in the column of labels."""
    labels: Columns | None = None
    objectness: Columns | None = None
    scoring: Scoring = "probability"
    power: float = 1.0
    coding: Coding = "corners"
    order: Order = "xy"
    span: float = 0
    """The value that stands for the whole width or height of the input; 0 if boxes are in its pixels."""
    strides: Sequence[int] = ()
    """For boxes that count from the cells of a grid. Each cell has `anchors` rows, and its prior is at `origin`."""
    anchors: int = 1
    origin: float = 0.0
    resizable: bool = False
    keeps_aspect: bool = False

    def to_json(self) -> dict[str, object]:
        return asdict(self, dict_factory=lambda items: {k: list(v) if isinstance(v, tuple) else v for k, v in items})

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "Layout":
        fields = {key: value for key, value in values.items() if key != CAUTION}
        fields |= {key: Columns(**value) for key, value in fields.items() if isinstance(value, dict)}
        return cls(**fields)

    def candidates(self, outputs: Sequence[Tensor], width: int, height: int, least: float, most: int) -> Boxes:
        """The `most` best boxes that score `least` or more, before suppression, in the pixels of the input."""
        scores = self._scores(outputs)
        rows, kinds = np.nonzero(scores >= max(least, 1e-12))
        scores = scores[rows, kinds]
        if len(rows) > most:
            best = np.sort(np.argpartition(-scores, most)[:most])
            rows, kinds, scores = rows[best], kinds[best], scores[best]
        raw = self.boxes.of(outputs)[rows].astype(np.float32)
        head = Head(self.coding, tuple(self.strides), bins=len(self.boxes) // 4, origin=self.origin)
        corners = head.boxes(raw, _priors(head, width, height)[rows // self.anchors] if self.strides else raw)
        if self.order == "yx":
            corners = corners[:, [1, 0, 3, 2]]
        elif self.order == "sized":
            corners[:, 2:] += corners[:, :2]
        if self.span:
            corners = corners * (np.array([width, height] * 2) / self.span)
        return np.column_stack([corners, np.minimum(scores, 1), kinds])

    def _scores(self, outputs: Sequence[Tensor]) -> Tensor:
        """A column for each of the model's classes."""
        table = self.scores.of(outputs)
        if self.scoring == "softmax":
            table = np.exp(table - table.max(1, keepdims=True))
            table /= table.sum(1, keepdims=True)
        scores = table if self.labels else table[:, self.classes]
        if self.scoring == "sigmoid":
            scores = (1 + np.tanh(scores / 2)) / 2
        if self.labels:
            scores = scores * (self.labels.of(outputs) == np.array(self.classes))
        if self.objectness:
            scores = scores * self.objectness.of(outputs)
        return scores if self.power == 1 else scores**self.power


def cells(strides: Sequence[int], width: int, height: int) -> list[tuple[int, int]]:
    """The rows and columns of each level's grid."""
    return [(-(-height // stride), -(-width // stride)) for stride in strides]


@lru_cache(maxsize=8)
def _priors(head: Head, width: int, height: int) -> Tensor:
    return np.concatenate(head.priors(cells(head.strides, width, height), width, height))
