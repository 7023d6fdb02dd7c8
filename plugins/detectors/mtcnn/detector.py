"""The plugin of the original cascade, which the lightweight one extends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mot_cli.api import Model, MotError, hookimpl, option
from mot_cli.api.arrays import Boxes, Image
from mot_cli.api.detection import MIN_SCORE, Cascade, Engine

from .form import FACTOR, MIN_FACE, PUBLISHED, SIDES, cascade, shaped

if TYPE_CHECKING:
    import torch

    from mot_cli.api.training import Course

BOX_WEIGHT = 10.0  # of the offsets' squared error, beside the scores' divergence


@dataclass(frozen=True)
class MtcnnOptions:
    pnet_score: float = option(0.6, "Least score with which a window becomes a candidate.", low=0.01, high=0.999)
    rnet_score: float = option(0.6, "Least score with which a candidate passes R-Net.", low=0.01, high=0.999)
    onet_score: float = option(0.7, "Least score of a face.", low=0.01, high=0.999)
    factor: float = option(FACTOR, "Size of each level of the pyramid, over the one before.", low=0.5, high=0.9)
    min_face: int = option(MIN_FACE, "Side of the smallest face to look for, in pixels.", low=12, high=2000)
    candidates: int = option(2000, "Most candidates a frame for R-Net; O-Net gets half.", low=2, high=20_000)
    smooth: bool = option(False, "Crop for the published weights as for any others, not as facenet-pytorch does.")


class Mtcnn(Cascade):
    """MTCNN, the face detector of three networks (Zhang et al., 2016)."""

    Options = MtcnnOptions
    confident = 0.9  # the least change can take a face that barely passed O-Net out of the results
    bundle_modules = (__package__,)

    @classmethod
    @hookimpl
    def mot_detector(cls) -> "type[Mtcnn]":
        return cls

    def find(self, engines: Mapping[str, Engine], image: Image, min_score: float = MIN_SCORE) -> Boxes:
        from .host.search import Search

        return Search(self.model, self.options, engines, image).faces(min_score)

    @classmethod
    def restore(cls, weights: Mapping[str, np.ndarray]) -> Model | None:
        if "prelu3.weight" in weights and weights.keys() & {"conv4_1.weight", "dense5_1.weight", "dense6_1.weight"}:
            raise MotError("it is one of MTCNN's three networks; give the folder with pnet.pt, rnet.pt and onet.pt")
        if not any(f"{name}.prelu1.weight" in weights for name in SIDES):
            return None
        from .original import graphs

        model = cascade("mtcnn", graphs(weights))
        return replace(model, head={**model.head, PUBLISHED: True})

    @classmethod
    def resize(cls, model: Model, width: int, height: int) -> Model:
        return shaped(model, width, height)

    def suited(self) -> Model:
        steps = self.model.preprocess
        return shaped(self.model, steps.width, steps.height, self.options.min_face, self.options.factor)

    def distillation_loss(self, student: "Sequence[torch.Tensor]", teacher: "Sequence[torch.Tensor]") -> "torch.Tensor":
        """For any one network, and for each face that the teacher sees, since most of P-Net's windows are empty."""
        ours, theirs = student[0].log_softmax(1), teacher[0].log_softmax(1)
        faces = theirs[:, 1].exp()
        divergence = (theirs.exp() * (theirs - ours)).sum()
        misplaced = (faces * (student[1] - teacher[1]).square().sum(1)).sum()
        return (divergence + BOX_WEIGHT * misplaced) / (faces.sum() + 1)

    @classmethod
    def course(cls) -> "type[Course]":
        from .training import FaceTraining

        return FaceTraining
