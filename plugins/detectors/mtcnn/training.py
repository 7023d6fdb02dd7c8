"""How `mot train` teaches the three networks (Zhang et al., 2016)."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from mot_cli.api import Model, MotError
from mot_cli.api.arrays import Sample
from mot_cli.api.training import Batch, Course, Network

from . import mining
from .form import ONET, PNET, RNET, SIDES
from .labelled_images import LabelledImages, Windows
from .mining import NEGATIVE, OFFSETS, OVERLAP, POSITIVE
from .variation import Chance, plain_crops, shaken, varied_crops

POSITIVES, PARTS, NEGATIVES = 10, 6, 16  # in each 32 windows, which are one unit of `--batch`
MIX = (2, 8, 2, 4)
"""Of the negatives: what the network before was given, what it passed, what this one passes, and those near a face."""
HARDEST, LEARNT = 0.7, 0.15  # beyond this hardest share of a batch, a class loss under the second is dropped
BOX_WEIGHT = {PNET: 0.4, RNET: 1.0, ONET: 1.0}
LEAN = {PNET: -0.9, RNET: 0.3, ONET: 0.6}
"""Log odds by which a network's output exceeds those in its batches. They set how much its threshold lets pass."""
GRADED = {ONET: 0.72}
"""The target rises with the IoU up to this one, parts included. Else a part could outscore and suppress its face."""
DOUBT = 0.005  # no target is nearer than this to 0 or 1, which bounds the logits for INT8
TEACHER_SHARE = 0.35
WINDOWS_A_TILE = 6  # learnt from, for each tile that is searched for hard negatives
CHECKED = 4096  # held-out windows around faces, and tiles
MIN_DRAWN = 512


class FaceTraining(Course):
    """A batch holds its positives, then its parts, then its negatives. A target is a probability and four offsets."""

    def __init__(self, held_out: Sequence[Sample], teacher: Model | None, device: torch.device) -> None:
        super().__init__(held_out, teacher, device)
        self.checks = LabelledImages(held_out, device)

    def load(self, samples: Sequence[Sample]) -> None:
        vars(self).pop("labelled", None)  # or two would be in memory
        self.labelled = LabelledImages(samples, self.device)

    @torch.no_grad()
    def batches(self, model: Model, name: str, count: int, size: int, random: torch.Generator) -> Iterator[Batch]:
        labelled, side, chance = self.labelled, SIDES[name], Chance(random)
        if not len(labelled.faces.windows):
            raise MotError("too few of the images have a face; leave most of the others out of --data")
        drawn = max(MIN_DRAWN, count * size * (POSITIVES + PARTS + NEGATIVES))
        positives, parts = mining.faces_and_parts(labelled, side, drawn // 2, chance)
        stages = self._stages(model, name)
        found = self._negatives(labelled, stages, drawn // WINDOWS_A_TILE, chance)
        near = mining.background(labelled, mining.around_faces(labelled, side, drawn // 4, mining.FAR, chance))
        sources = [*[found[0], *found][-3:], near if len(near) else found[0]]
        teacher = self._scorer(self.teacher, name) if self.teacher and name in self.teacher.graphs else None
        together = max(1, mining.at_once(side, self.device) // (size * (POSITIVES + PARTS + NEGATIVES)))

        def rows(table: Tensor, share: int, batches: int) -> Tensor:
            return chance.rows(table, batches * size * share).unflatten(0, (batches, -1))

        for first in range(0, count, together):
            batches = min(together, count - first)
            clutter = torch.cat([rows(some, share, batches) for some, share in zip(sources, MIX, strict=True)], 1)
            clutter = F.pad(shaken(clutter.flatten(0, 1), 0.03, chance), (0, 5)).unflatten(0, (batches, -1))
            table = torch.cat([rows(positives, POSITIVES, batches), rows(parts, PARTS, batches), clutter], 1)
            crops = varied_crops(labelled, table.flatten(0, 1)[:, :OVERLAP], side, chance)
            truth = _truth(name, table[..., OVERLAP, None])
            if teacher:
                truth.lerp_(teacher(crops)[0].sigmoid().view_as(truth), TEACHER_SHARE)
            targets = torch.cat([truth.clamp(DOUBT, 1 - DOUBT), table[..., OFFSETS:]], 2)
            yield from zip(_input(crops, model).unflatten(0, (batches, -1)), targets, strict=True)

    def loss(self, name: str, outputs: Sequence[Tensor], targets: Tensor) -> Tensor:
        logits, offsets = (output.flatten(1) for output in outputs)
        size = len(targets) // (POSITIVES + PARTS + NEGATIVES)
        faces, boxed = size * POSITIVES, size * (POSITIVES + PARTS)
        odds = logits[:, 1] - logits[:, 0] - LEAN[name]
        errors = F.binary_cross_entropy_with_logits(odds, targets[:, 0], reduction="none")
        if name not in GRADED:  # a part is of neither class
            errors = torch.cat([errors[:faces], errors[boxed:]])
        errors = errors.sort(descending=True).values
        hardest, rest = errors.tensor_split([round(HARDEST * len(errors))])
        # Dropping examples that are not yet learnt would hold a young network at one score for all.
        kinds = (hardest.sum() + (rest * (rest > LEARNT)).sum()) / len(hardest)
        box = F.smooth_l1_loss(offsets[:boxed], targets[:boxed, 1:], beta=0.1, reduction="sum") / boxed
        # Only the logits' difference counts, and their sum would spend INT8's range.
        return kinds + BOX_WEIGHT[name] * box + 1e-3 * logits.sum(1).square().mean()

    @torch.no_grad()
    def scores(self, model: Model, name: str) -> dict[str, float]:
        """On the same windows each time: faces, and the background that the networks before let pass."""
        chance = Chance(torch.Generator(self.device).manual_seed(0))
        *before, (scorer, side) = self._stages(model, name)
        positives = mining.faces_and_parts(self.checks, side, CHECKED, chance)[0]
        negatives = self._negatives(self.checks, before, CHECKED * 2 ** len(before), chance)[-1]
        windows = torch.cat([negatives, positives[:, :OVERLAP]]).split(mining.at_once(side, self.device))
        scored = [scorer(plain_crops(self.checks, some, side)) for some in windows]
        odds, offsets = map(torch.cat, zip(*scored, strict=True))
        is_face = odds.flatten().argsort(descending=True, stable=True) >= len(negatives)
        precision = is_face.cumsum(0) / torch.arange(1, len(odds) + 1, device=self.device)
        error = (offsets.flatten(1)[len(negatives) :] - positives[:, OFFSETS:]).abs().mean()
        return {"window AP": precision[is_face].mean().item(), "box fit": 1 - error.item()}

    def _negatives(
        self, labelled: LabelledImages, stages: Sequence[mining.Stage], tiles: int, chance: Chance
    ) -> list[Windows]:
        found = mining.hard_negatives(labelled, stages, max(MIN_DRAWN, tiles), chance)
        if not len(found[-1]):
            raise MotError("the images have next to no background; give whole photos or frames, not cut-out faces")
        return found

    def _stages(self, model: Model, name: str) -> list[mining.Stage]:
        """The networks up to and including this one."""
        return [(self._scorer(model, each), side) for each, side in SIDES.items() if side <= SIDES[name]]

    def _scorer(self, model: Model, name: str) -> mining.Scorer:
        network = Network(model.as_float().graphs[name]).move_to(self.device)

        def scorer(crops: Tensor) -> tuple[Tensor, Tensor]:
            logits, offsets = network(_input(crops, model))
            return logits[:, 1] - logits[:, 0], offsets

        return scorer


def _truth(name: str, overlap: Tensor) -> Tensor:
    if name in GRADED:
        return ((overlap - NEGATIVE) / (GRADED[name] - NEGATIVE)).clamp(0, 1)
    return (overlap >= POSITIVE).float()


def _input(crops: Tensor, model: Model) -> Tensor:
    """The same for every channel, in each cascade of this family."""
    return ((crops - model.preprocess.mean[0]) / model.preprocess.std[0]).permute(0, 3, 1, 2)
