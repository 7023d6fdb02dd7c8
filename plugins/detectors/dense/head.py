"""What a model's outputs mean: the `head` of its description."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args

import numpy as np

from mot_cli.api.detection import CAUTION

if TYPE_CHECKING:
    import torch

Coding = Literal["offset", "yolov3", "yolov5", "distance", "corners", "centre"]
Scoring = Literal["sigmoid", "softmax", "probability"]
CODINGS, SCORINGS = get_args(Coding), get_args(Scoring)
CENTRE_X, CENTRE_Y, WIDTH, HEIGHT, STRIDE = range(5)
"""The columns of a table of priors, in pixels."""
MAX_EXPONENT = 10.0
T = TypeVar("T")
Array = TypeVar("Array", np.ndarray, "torch.Tensor")


@dataclass(frozen=True)
class Head:
    """A graph's outputs are, for each level from fine to coarse: box, objectness (if any) and class maps.

    Each map's channels go anchor by anchor. Under softmax, the logits after the model's classes are the background's
    and those of dropped classes.
    """

    coding: Coding
    strides: Sequence[int]
    anchors: Sequence[Sequence[Sequence[float]]] = ()
    """Width and height in pixels, by level. Without them, each cell has one square prior of its stride."""
    bins: int = 1
    """For `distance`: each side is the mean of a softmax over this many strides; with 1 it is given directly."""
    origin: float = 0.5
    """Where in its cell a prior stands."""
    spread: bool = False
    """Whether a level's cells divide the input evenly, as in SSD, or stand a stride apart."""
    variances: Sequence[float] = (1.0, 1.0)
    """For `offset`: the factors on the centre's and the size's values."""
    scoring: Scoring = "sigmoid"
    objectness: bool = False
    power: float = 1.0
    """A score is (class x objectness) to this power."""
    multiple: int = 0
    """The input's sides may be any multiple of this; 0 if they are fixed."""

    def to_json(self) -> dict[str, object]:
        return {key: _listed(value) for key, value in asdict(self).items()}

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "Head":
        return cls(**{key: value for key, value in values.items() if key != CAUTION})

    @property
    def decoded(self) -> bool:
        """Whether the graph gives boxes in pixels, with no use for priors."""
        return self.coding in ("corners", "centre")

    def anchor_sizes(self, level: int) -> Sequence[Sequence[float]]:
        return self.anchors[level] if self.anchors else [(self.strides[level],) * 2]

    def levels(self, maps: Sequence[T]) -> Iterator[tuple[T, T | None, T]]:
        """Each level's box, objectness and class map."""
        step = 2 + self.objectness
        for first in range(0, len(maps), step):
            yield maps[first], maps[first + 1] if self.objectness else None, maps[first + step - 1]

    def priors(self, grids: Sequence[Sequence[int]], width: int, height: int) -> list[np.ndarray]:
        """Each level's (anchors x rows x columns, 5) priors, given its rows and columns and the input's size."""
        tables = []
        for level, ((rows, columns), stride) in enumerate(zip(grids, self.strides, strict=True)):
            across, down = (width / columns, height / rows) if self.spread else (stride, stride)
            sizes = np.array(self.anchor_sizes(level))
            table = np.empty((len(sizes), rows, columns, STRIDE + 1), np.float32)
            table[..., CENTRE_X] = (np.arange(columns) + self.origin) * across
            table[..., CENTRE_Y] = (np.arange(rows)[:, None] + self.origin) * down
            table[..., WIDTH : HEIGHT + 1] = sizes[:, None, None]
            table[..., STRIDE] = stride
            tables.append(table.reshape(-1, STRIDE + 1))
        return tables

    def rows(self, maps: Sequence[Array], xp: ModuleType = np) -> Array:
        """One role's map from each level, as (batch, priors, values). `xp` is NumPy or torch."""
        tables = []
        for level, values in enumerate(maps):
            batch, channels, rows, columns = values.shape
            anchors = len(self.anchor_sizes(level))
            by_anchor = values.reshape(batch, anchors, channels // anchors, rows * columns)
            tables.append(by_anchor.swapaxes(2, 3).reshape(batch, anchors * rows * columns, -1))
        return xp.concatenate(tables, 1)

    def boxes(self, raw: Array, priors: Array, xp: ModuleType = np) -> Array:
        """Corners from rows of box values, differentiably. `decode.py` has the compiled form, for one box."""
        centre, size, stride = priors[..., :WIDTH], priors[..., WIDTH:STRIDE], priors[..., STRIDE:]
        if self.coding == "corners":
            return raw
        if self.coding == "distance":
            if self.bins > 1:
                logits = raw.reshape(*raw.shape[:-1], 4, self.bins)
                weights = xp.exp(logits - xp.amax(logits, -1)[..., None])
                raw = (weights * xp.arange(self.bins)).sum(-1) / weights.sum(-1)
            return xp.concatenate([centre - raw[..., :2] * stride, centre + raw[..., 2:] * stride], -1)
        shift, growth = raw[..., :2], raw[..., 2:]
        if self.coding == "centre":
            centre, size = shift, growth
        elif self.coding == "yolov5":  # tanh(x / 2) is 2 sigmoid(x) - 1
            centre, size = centre + xp.tanh(shift / 2) * stride, size * (1 + xp.tanh(growth / 2)) ** 2
        else:
            step = xp.tanh(shift / 2) * stride / 2 if self.coding == "yolov3" else shift * self.variances[0] * size
            centre, size = centre + step, size * xp.exp((growth * self.variances[1]).clip(max=MAX_EXPONENT))
        return xp.concatenate([centre - size / 2, centre + size / 2], -1)


def _listed(value: object) -> object:
    return [_listed(part) for part in value] if isinstance(value, list | tuple) else value
