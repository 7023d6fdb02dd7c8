"""The contract of a detector plugin: one family of models."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from ..core.arrays import Boxes, Image, Tensor
from ..core.detection_settings import MIN_SCORE as MIN_SCORE
from ..core.errors import MotError
from ..core.model import MAIN, Model
from ..core.preprocess import fit_image, to_image, to_tensor
from .plugin import Plugin

if TYPE_CHECKING:
    import numpy as np
    import onnx
    import torch

    from .cascade_training import CascadeTraining

Engine: TypeAlias = Callable[[Tensor], Sequence[Tensor]]
"""Runs one graph. The outputs come in the graph's order, and may be overwritten by the next call.

If the graph's first dimension is CANDIDATES, it takes a batch of any size from 1. See also `PixelEngine`.
"""

CONFIDENT = 0.4
CAUTION = "caution"
"""A key of `Model.head` for something that had to be assumed at import. The user is warned of it."""
INPUT_KNOWN = "input_known"
"""A key of a graph's metadata: its preprocessing comes with it, so none is to be guessed or taken from the graph."""


class Detector(Plugin, ABC):
    """Recognises, rewrites, decodes and trains the models of one family.

    Bundles import its module, so ONNX and torch are imported only inside the methods that need them.
    """

    weights_url: ClassVar[str] = ""
    """Where the makers publish trained weights, for `mot pull`."""
    embeds: ClassVar[bool] = False
    """Whether it learns embeddings. Under `mot train` its labels then have an IDENTITY, from 0 within each class."""
    own_size: ClassVar[bool] = False
    """Whether it takes each frame at the frame's own size, through `find`. See `Cascade`."""
    confident: ClassVar[float] = CONFIDENT
    """The score from which an original model's boxes count in agreement. Well above any threshold of its own."""
    tried_on_pictures: ClassVar[bool] = False
    """Whether an ONNX import must find the people in pictures, which then settle its preprocessing. See `readings`."""
    progress: float = 1.0
    """The share of `mot train`'s steps that is done, for a loss that changes along the way."""

    def __init__(self, model: Model, options: Any) -> None:
        self.model = model
        self.options = options

    @abstractmethod
    def decode(self, maps: Sequence[Tensor], min_score: float = MIN_SCORE) -> Boxes:
        """One frame's boxes after suppression, best first, in the pixels of the model's input. Thread-safe.

        Any columns after the class are the box's embedding, of unit length. They reach the tracker and the binder.
        """

    def detect(self, engines: Mapping[str, Engine], tensor: Tensor, min_score: float = MIN_SCORE) -> Boxes:
        """One preprocessed frame's boxes, in the pixels of the model's input."""
        return self.decode(engines[MAIN](tensor), min_score)

    def find(self, engines: Mapping[str, Engine], image: Image, min_score: float = MIN_SCORE) -> Boxes:
        """An image's boxes, in its own pixels."""
        fitted, at = fit_image(image, self.model.preprocess)
        return at.to_source(self.detect(engines, to_tensor(fitted, self.model.preprocess), min_score))

    def batches(self, engines: Mapping[str, Engine], image: Image) -> dict[str, list[Tensor]]:
        """By graph, the input of each call that `find` makes for this image; none for one that it does not reach."""
        calls: dict[str, list[Tensor]] = {name: [] for name in engines}

        def recording(name: str) -> Engine:
            def call(tensor: Tensor) -> Sequence[Tensor]:
                calls[name].append(tensor.copy())
                return engines[name](tensor)

            return call

        self.find({name: recording(name) for name in engines}, image)
        return calls

    @classmethod
    def recognise(cls, graph: "onnx.ModelProto") -> Model | None:
        """The model in the common form, if this simplified graph is of the family."""
        return None

    @classmethod
    def assume(cls, graph: "onnx.ModelProto") -> Model | None:
        """As `recognise`, where `--format` has named this family: a graph that merely fits is taken too."""
        return cls.recognise(graph)

    @classmethod
    def readings(cls, model: Model, runs: Sequence[Sequence[Tensor]]) -> list[Model]:
        """The model with each head and classes that its graph may have, likeliest first, for pictures to choose from.

        `runs` holds the graph's outputs for several inputs.
        """
        return [model]

    @classmethod
    def restore(cls, weights: "Mapping[str, np.ndarray]") -> Model | None:
        """The model, if these are the parameters of a checkpoint of the family.

        From a folder of checkpoints, each name begins with its file's: `pnet.conv1.weight` is in `pnet.pt`.
        """
        return None

    @classmethod
    def create(cls, classes: Sequence[str], seed: int = 0, pretrained: bool = False) -> Model | None:
        """An untrained model at its usual input size, for `mot train`; None if the plugin only reads models.

        Its BatchNorm nodes learn from each batch's statistics, and are folded when training ends. `pretrained` asks
        for a backbone with ImageNet weights, which may be downloaded; raise MotError if there are none.
        """
        return None

    @classmethod
    def create_variant(cls, variant: str, classes: Sequence[str], seed: int = 0) -> Model:
        """As `create`, for the form of the architecture that `--variant` names."""
        raise MotError("this architecture has no variants; leave out --variant")

    @classmethod
    def course(cls) -> "type[CascadeTraining] | None":
        """For a model of several graphs: what `mot train` teaches each with, in the order of `Model.graphs`."""
        return None

    @classmethod
    def packaged(cls) -> Path | None:
        """A `.mot` file that comes with the plugin, and that `--model` takes by the plugin's name."""
        return None

    @classmethod
    def keep_classes(cls, model: Model, classes: Sequence[str]) -> Model:
        """A float model that computes only these of its classes, in this order, with unchanged scores."""
        raise MotError(f"the {model.detector} detector cannot drop classes; leave out --classes")

    @classmethod
    def resize(cls, model: Model, width: int, height: int) -> Model | None:
        """The model for the smallest input that holds width x height, float graphs too; None if it is fixed."""
        return None

    def suited(self) -> Model:
        """The model with the same boxes under these options, if another shape of its graphs finds them faster."""
        return self.model

    def distillation_loss(self, student: "Sequence[torch.Tensor]", teacher: "Sequence[torch.Tensor]") -> "torch.Tensor":
        """How far a batch of head maps is from the teacher's. The batch may be of crops."""
        errors = [(ours - theirs).square().mean() for ours, theirs in zip(student, teacher, strict=True)]
        return sum(errors[1:], errors[0])

    def loss_weights(self, identities: Sequence[int], seed: int) -> "list[torch.Tensor]":
        """Weights that `label_loss` learns but the model does not keep, given each class's number of identities."""
        return []

    def label_loss(
        self, maps: "Sequence[torch.Tensor]", labels: Sequence[Boxes], ignored: Sequence[Boxes]
    ) -> "torch.Tensor":
        """The family's training loss for a batch of head maps, with each image's boxes in the batch's pixels."""
        raise MotError(f"the {self.model.detector} detector has no loss for labels; leave out --labels")


class Cascade(Detector):
    """A detector of several named graphs, each run on what those before it found. It scales and crops frames itself.

    `model.preprocess` says how pixels are normalised, and for which size of frame the graphs are shaped.
    """

    own_size = True

    @abstractmethod
    def find(self, engines: Mapping[str, Engine], image: Image, min_score: float = MIN_SCORE) -> Boxes:
        """The boxes in an image of any size, best first. Thread-safe."""

    def detect(self, engines: Mapping[str, Engine], tensor: Tensor, min_score: float = MIN_SCORE) -> Boxes:
        return self.find(engines, to_image(tensor, self.model.preprocess), min_score)

    def decode(self, maps: Sequence[Tensor], min_score: float = MIN_SCORE) -> Boxes:
        raise MotError(f"the {self.model.detector} detector is a cascade, and has no head maps to decode")
