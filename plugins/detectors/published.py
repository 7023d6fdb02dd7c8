"""The architectures that `mot train` makes and `mot pull` fetches. Their layers are loaded only when one is built."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from mot_cli.api import Model, hookimpl
from mot_cli.api.arrays import Boxes

from .dense.detector import DenseDetector

if TYPE_CHECKING:
    import onnx
    import torch

    from .architectures.design import Design
    from .dense.rows import Rows

MEGVII = "https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0/"
PADDLE = "https://paddledet.bj.bcebos.com/models/"  # PaddleDetection publishes no digests
YOLOX_FINISH, ATSS_END = 285 / 300, 100 / 300  # the makers' epochs


def _designs(name: str) -> "Mapping[str, Design]":
    """All sizes of a family, given its name or one of theirs."""
    return import_module(f".architectures.{name.partition('-')[0]}", __package__).DESIGNS


def restore(family: str, weights: Mapping[str, np.ndarray]) -> Model | None:
    """A checkpoint of any size of a family. A size without a plugin of its own goes to the family's."""
    for name, design in _designs(family).items():
        if design.fits(weights):
            return design.restore(name, name if name in OWN else family, weights)
    return None


class Architecture(DenseDetector):
    """Each subclass is its own entry point. Files are read by the families' plugins, so none is claimed twice."""

    name: ClassVar[str]

    @classmethod
    @hookimpl
    def mot_detector(cls) -> "type[Architecture]":
        return cls

    @classmethod
    def create(cls, classes: Sequence[str], seed: int = 0, pretrained: bool = False) -> Model | None:
        return _designs(cls.name)[cls.name].create(cls.name, classes, seed, pretrained)

    @classmethod
    def recognise(cls, graph: "onnx.ModelProto") -> Model | None:
        return None

    assume = recognise


class _Yolov3(Architecture):
    def loss(self, rows: "Rows", labels: Sequence[Boxes], ignored: Sequence[Boxes]) -> "torch.Tensor":
        from .dense.losses import yolov3_loss

        return yolov3_loss(rows, labels, ignored)


class _Yolox(Architecture):
    def loss(self, rows: "Rows", labels: Sequence[Boxes], ignored: Sequence[Boxes]) -> "torch.Tensor":
        from .dense.losses import yolox_loss

        return yolox_loss(rows, labels, ignored, finishing=self.progress >= YOLOX_FINISH)


class _Varifocal(Architecture):
    def loss(self, rows: "Rows", labels: Sequence[Boxes], ignored: Sequence[Boxes]) -> "torch.Tensor":
        from .dense.losses import varifocal_loss

        return varifocal_loss(rows, labels, ignored, warming_up=self.progress < ATSS_END)


class Yolov3Darknet53(_Yolov3):
    """YOLOv3 on DarkNet-53, to train or pull."""

    name, weights_url = "yolov3-darknet53", PADDLE + "yolov3_darknet53_270e_coco.pdparams"


class Yolov3MobileNetV3(_Yolov3):
    """YOLOv3 on MobileNetV3-Large, to train or pull."""

    name, weights_url = "yolov3-mobilenetv3", PADDLE + "yolov3_mobilenet_v3_large_270e_coco.pdparams"


class YoloxS(_Yolox):
    """YOLOX-S, to train or pull."""

    name = "yolox-s"
    weights_url = MEGVII + "yolox_s.pth#sha256=f55ded7181e1b0c13285c56e7790b8f0e8f8db590fe4edb37f0b7f345c913a30"


class YoloxNano(_Yolox):
    """YOLOX-Nano, to train or pull."""

    name = "yolox-nano"
    weights_url = MEGVII + "yolox_nano.pth#sha256=cd28f55fbbc1829f99d9ac9b38a16d259a22889739c8728ea877610201feff7b"


class PpYoloeS(_Varifocal):
    """PP-YOLOE+ S, to train or pull."""

    name, weights_url = "ppyoloe-s", PADDLE + "ppyoloe_plus_crn_s_80e_coco.pdparams"


class PicoDetS(_Varifocal):
    """PicoDet-S, to train or pull."""

    name, weights_url = "picodet-s", PADDLE + "picodet_s_416_coco_lcnet.pdparams"


class PicoDetL(_Varifocal):
    """PicoDet-L, to train or pull."""

    name, weights_url = "picodet-l", PADDLE + "picodet_l_640_coco_lcnet.pdparams"


OWN = {plugin.name for family in Architecture.__subclasses__() for plugin in family.__subclasses__()}
