"""A published architecture at one size, which makes a model from random weights or from its makers' checkpoint."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, TypeAlias

import numpy as np

from mot_cli.api import Model, MotError, Preprocess
from mot_cli.api.graph import class_names, fold_affine, fold_focus, merge_branches

from ..dense.head import Head
from .blocks import Net

Weights: TypeAlias = Mapping[str, np.ndarray]


class Design(ABC):
    head: ClassVar[Head]
    class_bias: ClassVar[str]
    """The parameter whose length tells the number of classes."""
    unused: ClassVar[str] = "$"
    """A pattern for the names that a checkpoint may have besides the model's: constants, copies, aids to training."""
    has_imagenet_weights: ClassVar[bool] = False

    @abstractmethod
    def preprocess(self, weights: Weights) -> Preprocess:
        """What a checkpoint was trained with; for no weights, what a new model should take."""

    @abstractmethod
    def fits(self, weights: Weights) -> bool:
        """Whether a checkpoint looks like one of this design and size."""

    @abstractmethod
    def build(self, net: Net, classes: int, pretrained: bool) -> list[str]:
        """Add the layers, and give the head maps in the order that `Head` describes."""

    def renamed(self, weights: Weights) -> Weights:
        """A checkpoint's parameters as `build` has them."""
        return weights

    def create(self, name: str, classes: Sequence[str], seed: int, pretrained: bool) -> Model:
        if pretrained and not self.has_imagenet_weights:
            raise MotError(
                f"{name} has no ImageNet backbone; leave out --pretrained, "
                f"or start from its COCO weights: mot pull {name} | mot train --data ..."
            )
        net = Net(self.preprocess({}), seed)
        net.graph.outputs = self.build(net, len(classes), pretrained)
        fold_focus(net.graph)
        return net.model(name, self.head, net.graph.outputs, classes)

    def restore(self, name: str, detector: str, checkpoint: Weights) -> Model:
        """`name` is the design's, and `detector` the plugin that is to decode and train the model."""
        usual = {re.sub(r"\._(mean|var)(iance)?$", r".running_\1", key): value for key, value in checkpoint.items()}
        weights = self.renamed(usual)
        count = np.size(weights.get(self.class_bias, ())) // len(self.head.anchor_sizes(0))
        if not count:
            raise MotError(f"it begins like {name}, but has no class scores; give the checkpoint of a whole detector")
        net = Net(self.preprocess(checkpoint))
        net.graph.outputs = maps = self.build(net, count, False)
        net.load(weights, f"read as {name}")
        if extra := sorted(key for key in weights.keys() - set(net.parameters) if not re.match(self.unused, key)):
            raise MotError(f"it is {name} with further layers, such as {extra[0]}; export it, and import the export")
        fold_focus(net.graph)
        fold_affine(net.graph, ["BatchNormalization"], only=maps)
        merge_branches(net.graph)
        return net.model(detector, self.head, maps, class_names({}, count))
