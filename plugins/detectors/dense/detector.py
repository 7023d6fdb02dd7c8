"""The detector that each family extends with its own way of reading an export."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, ClassVar, Literal, TypedDict

from mot_cli.api import MAIN, Model, MotError, option
from mot_cli.api.arrays import BOX_SCORE, Boxes, Tensor
from mot_cli.api.detection import CAUTION, MIN_SCORE, Detector

from .head import Head

if TYPE_CHECKING:
    import numpy as np
    import onnx
    import torch

    from .decode import Decoder
    from .export import Export
    from .rows import Rows

USUAL_BOXES, CROWD_BOXES = 300, 2000
CROWD_SCORE = 0.25
CANDIDATES_PER_BOX = 10
"""Only the best `max_boxes` times this many candidates are decoded, which bounds the time that a frame can take."""


class Steps(TypedDict, total=False):
    """A family's usual preprocessing: the fields of `Preprocess`, but for the size."""

    channels: Literal["rgb", "bgr"]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    fit: Literal["corner", "centre", "stretch"]
    padding: int


def overlap_option(default: float) -> float:
    return option(default, "a box is dropped if it overlaps a better one of its class by more", low=0, high=1)


@dataclass(frozen=True)
class Suppression:
    iou: float = overlap_option(0.6)
    max_boxes: int = option(
        USUAL_BOXES, "the most boxes kept from a frame; the default gives way to a crowd", low=1, high=20_000
    )


def with_room_for_crowds(best: Callable[[int], Boxes], limit: int) -> Boxes:
    """The `best` boxes up to a limit. The default one is there to save time, and so must not cut off people."""
    boxes = best(limit)
    if len(boxes) == limit == USUAL_BOXES and boxes[-1, BOX_SCORE] >= CROWD_SCORE:
        boxes = best(CROWD_BOXES)
        return boxes[boxes[:, BOX_SCORE] >= CROWD_SCORE]
    return boxes


def with_caution(model: Model, caution: str) -> Model:
    """The model, with something that had to be assumed; the user is told at import."""
    return replace(model, head={**model.head, CAUTION: caution})


def with_input(model: Model, width: int, height: int, multiple: int) -> Model | None:
    """`Detector.resize`, for a graph whose input's sides may be any `multiple`."""
    width, height = (max(1, -(-side // multiple)) * multiple for side in (width, height))
    if (width, height) == (model.preprocess.width, model.preprocess.height):
        return model
    from .surgery import resized

    changed = {}
    for field in ("graphs", "float_graphs") if model.float_graphs else ("graphs",):
        if (graph := resized(getattr(model, field)[MAIN], width, height)) is None:
            return None
        changed[field] = {MAIN: graph}
    steps = replace(model.preprocess, width=width, height=height)
    return replace(model, preprocess=steps, graphs=changed["graphs"], float_graphs=changed.get("float_graphs", {}))


def class_indices(model: Model, classes: Sequence[str]) -> list[int]:
    if missing := [name for name in classes if name not in model.classes]:
        raise MotError(f"the model has no class {missing[0]!r}; it has: {', '.join(model.classes)}")
    return [model.classes.index(name) for name in classes]


class DenseDetector(Detector):
    Options = Suppression
    bundle_modules = (".dense",)
    tried_on_pictures = True
    checkpoints: ClassVar[str] = ""
    """The module of `architectures` whose checkpoints it reads."""

    def __init__(self, model: Model, options: Suppression) -> None:
        super().__init__(model, options)
        self.head = Head.from_json(model.head)

    @classmethod
    def read_export(cls, export: "Export", named: bool) -> Model | None:
        """The model, if the export is of this family. If the user has `named` the family, a likeness is enough."""
        return None

    @classmethod
    def recognise(cls, graph: "onnx.ModelProto") -> Model | None:
        from .export import Export

        return cls.read_export(Export(graph), named=False)

    @classmethod
    def assume(cls, graph: "onnx.ModelProto") -> Model | None:
        from .export import Export

        return cls.read_export(Export(graph), named=True)

    @classmethod
    def restore(cls, weights: "Mapping[str, np.ndarray]") -> Model | None:
        from ..published import restore

        return restore(cls.checkpoints, weights) if cls.checkpoints else None

    @cached_property
    def _decoder(self) -> "Decoder":
        from .decode import Decoder

        return Decoder(self.model, self.options.iou)

    def decode(self, maps: Sequence[Tensor], min_score: float = MIN_SCORE) -> Boxes:
        return with_room_for_crowds(partial(self._decoder, maps, min_score), self.options.max_boxes)

    @classmethod
    def keep_classes(cls, model: Model, classes: Sequence[str]) -> Model:
        from .surgery import keep_class_channels

        model, kept = model.as_float(), class_indices(model, classes)
        graph = keep_class_channels(model.graphs[MAIN], Head.from_json(model.head), kept)
        return replace(model.with_graph(graph), classes=tuple(classes))

    @classmethod
    def resize(cls, model: Model, width: int, height: int) -> Model | None:
        multiple = Head.from_json(model.head).multiple
        return with_input(model, width, height, multiple) if multiple else None

    def distillation_loss(self, student: "Sequence[torch.Tensor]", teacher: "Sequence[torch.Tensor]") -> "torch.Tensor":
        from .losses import distillation_loss

        return distillation_loss(self.head, len(self.model.classes), student, teacher)

    def label_loss(
        self, maps: "Sequence[torch.Tensor]", labels: Sequence[Boxes], ignored: Sequence[Boxes]
    ) -> "torch.Tensor":
        from .rows import Rows

        return self.loss(Rows(self.head, len(self.model.classes), maps), labels, ignored)

    def loss(self, rows: "Rows", labels: Sequence[Boxes], ignored: Sequence[Boxes]) -> "torch.Tensor":
        from .losses import quality_focal_loss

        return quality_focal_loss(rows, labels, ignored)
