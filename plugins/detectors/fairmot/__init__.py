"""FairMOT (Zhang et al., 2021) for several classes, as Hu and Kong extend it: one pass gives boxes and embeddings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from mot_cli.api import MAIN, Model, MotError, Preprocess, hookimpl
from mot_cli.api.arrays import Boxes, Tensor
from mot_cli.api.detection import MIN_SCORE, Detector

from ..dense.detector import Suppression, class_indices, with_input
from .maps import Maps, decode

if TYPE_CHECKING:
    import torch

    from ..architectures.blocks import Net

MULTIPLE = 32  # of the input's sides


class FairMot(Detector):
    Options = Suppression
    bundle_modules = ("..dense",)
    embeds = True
    name: ClassVar[str]
    size: ClassVar[tuple[int, int]]

    def __init__(self, model: Model, options: Suppression) -> None:
        super().__init__(model, options)
        self.classifiers: list[torch.Tensor] = []

    @classmethod
    @hookimpl
    def mot_detector(cls) -> "type[FairMot]":
        return cls

    @classmethod
    def build(cls, net: "Net", classes: Sequence[str], pretrained: bool) -> "Maps[str]":
        raise NotImplementedError

    @classmethod
    def create(cls, classes: Sequence[str], seed: int = 0, pretrained: bool = False) -> Model | None:
        from ..architectures.blocks import Net
        from ..architectures.mobilenet import MEAN, STD

        net = Net(Preprocess(*cls.size, "rgb", MEAN, STD), seed)
        net.graph.cut(list(cls.build(net, classes, pretrained)))
        return Model(cls.name, {MAIN: net.graph.to_bytes()}, net.steps, tuple(classes), {})

    def decode(self, maps: Sequence[Tensor], min_score: float = MIN_SCORE) -> Boxes:
        return decode(Maps(*maps), min_score, self.options.iou, self.options.max_boxes)

    @classmethod
    def keep_classes(cls, model: Model, classes: Sequence[str]) -> Model:
        from mot_cli.api.graph import with_shapes

        from ..dense.surgery import take_channels

        model, kept = model.as_float(), class_indices(model, classes)
        graph = with_shapes(model.graphs[MAIN])
        producers, (*by_class, identity) = graph.producers(), graph.outputs
        pairs = [2 * kind + axis for kind in kept for axis in (0, 1)]
        chosen = zip(by_class, (kept, pairs, pairs), strict=True)
        graph.cut([*(take_channels(graph, producers[name], name, some, name) for name, some in chosen), identity])
        return replace(model.with_graph(graph.to_bytes()), classes=tuple(classes))

    @classmethod
    def resize(cls, model: Model, width: int, height: int) -> Model | None:
        return with_input(model, width, height, MULTIPLE)

    def loss_weights(self, identities: Sequence[int], seed: int) -> "list[torch.Tensor]":
        from .losses import new_classifiers

        self.classifiers = new_classifiers(identities, seed)
        return self.classifiers

    def label_loss(
        self, maps: "Sequence[torch.Tensor]", labels: Sequence[Boxes], ignored: Sequence[Boxes]
    ) -> "torch.Tensor":
        from .losses import losses

        return losses(Maps(*maps), labels, ignored, self.classifiers).total()

    def distillation_loss(self, student: "Sequence[torch.Tensor]", teacher: "Sequence[torch.Tensor]") -> "torch.Tensor":
        from .losses import distillation_loss

        return distillation_loss(Maps(*student), Maps(*teacher))


class FairMotDla34(FairMot):
    """FairMOT on DLA-34, with an embedding for each box; to train."""

    name, size = "fairmot-dla34", (1088, 608)

    @classmethod
    def build(cls, net: "Net", classes: Sequence[str], pretrained: bool) -> "Maps[str]":
        from .networks import on_dla34

        if pretrained:
            raise MotError(f"{cls.name} has no ImageNet backbone; leave out --pretrained, or train {FairMotLight.name}")
        return on_dla34(net, classes)


class FairMotLight(FairMot):
    """FairMOT on MobileNetV3-Small, for CPUs, with an embedding for each box; to train."""

    name, size = "fairmot-light", (960, 544)

    @classmethod
    def build(cls, net: "Net", classes: Sequence[str], pretrained: bool) -> "Maps[str]":
        from .networks import on_mobilenet

        return on_mobilenet(net, classes, pretrained)
