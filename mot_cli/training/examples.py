"""What a student learns from: an endless, seeded stream of images, each with its targets.

Most images are mosaics of four tiles, each cut around an object, mirrored or not and slightly rescaled. They hold
several times the objects of a plain frame, in places where the footage never had one. They have the model's own input
size, and the teacher sees the very same pixels, so a student that equals its teacher has no loss.

Varied lessons add what the footage lacks: pasted people, general pictures and other light. The teacher sees each tile
before its light is changed, so the student learns to find at night what the teacher finds by day.
"""

from dataclasses import dataclass
from typing import TypeAlias

import cv2
import numpy as np
import torch

from ..contracts.compressor import Job
from ..core.arrays import BOX_COLUMNS, BOX_SCORE, X1, X2, Y1, Y2, Boxes, Image, Tensor
from ..core.errors import MotError
from ..core.model import MAIN, Model
from ..core.preprocess import fit_image, place, to_tensor
from ..core.samples import Footage, Sample, spread
from ..engines.selection import open_engine
from ..models.trial import built_in_pictures
from .lighting import relit
from .pasting import Pasting

Corners: TypeAlias = tuple[int, int, int, int]

PLAIN_SHARE = 0.15  # whole frames as the model will meet them, padding included
OBJECT_SHARE = 0.8  # of tiles; the others are cut anywhere, so that all of the background is seen
OBJECT_SCORE = 0.3
SCENE_ZOOM, GENERAL_ZOOM = 1.15, 1.6  # a tile is scaled up or down by at most this
SCENE_LIGHT, GENERAL_LIGHT = 0.15, 0.3  # the largest change of brightness; a third of it for each colour
RELIT_SHARE, PASTED_SHARE, GENERAL_SHARE = 0.4, 0.35, 0.04  # of the tiles of varied lessons
PASTED_FRAMES = 64  # that people are cut out of and pasted into
MIN_VISIBLE = 0.5  # of a labelled box's area; with less left in its tile it is ignored
NO_BOXES = np.zeros((0, 6))


@dataclass(frozen=True)
class Example:
    image: Image
    maps: list[Tensor]
    """The teacher's, where it teaches."""
    labels: Boxes
    ignored: Boxes


class Mosaics:
    """For students with the input size of `model`. Targets are labels if `job.labels`, else the original's maps."""

    def __init__(self, job: Job, model: Model, varied: bool = False) -> None:
        if set(model.graphs) != {MAIN}:
            raise MotError(f"the {model.detector} model has several graphs; teach each with `api.pruning.Drills`")
        self.steps = model.preprocess
        self.detector = job.detector(model, job.detector.Options())
        self.labelled = job.labels
        self.taught = not job.labels or self.detector.embeds  # these labels have no identities
        self.random = np.random.default_rng(job.seed)
        self.sources = [footage for footage in job.data if footage.learn]
        self.images = sum(len(footage.learn) for footage in self.sources)
        """How many there are to learn from: the length of an epoch."""
        teacher: Model | None = job.original
        if job.original.preprocess != self.steps:
            teacher = job.detector.resize(job.original, self.steps.width, self.steps.height)
        assert teacher is not None, "a model whose input is fixed cannot have been resized"
        self._teacher = open_engine(teacher.graphs[MAIN])
        self._objects: dict[int, Boxes] = {}
        self._relit_share = RELIT_SHARE if varied else 0
        self._pastings = [
            self._pasting(each) if varied else None for each in job.by_committee or job.data if each.learn
        ]
        # Their own labels may be of other classes than the model's, so only a teacher can label them.
        general = varied and not self.labelled and all(footage.one_scene for footage in self.sources)
        self._general = [Sample(picture.image) for picture in built_in_pictures()] if general else []

    def batch(self, size: int) -> list[Example]:
        return [self._example() for _ in range(size)]

    def inputs(self, batch: list[Example]) -> torch.Tensor:
        return torch.from_numpy(to_tensor(np.stack([example.image for example in batch]), self.steps))

    def loss(self, maps: list[torch.Tensor], batch: list[Example]) -> torch.Tensor:
        loss = torch.zeros(())
        if self.labelled:
            loss = self.detector.label_loss(maps, [one.labels for one in batch], [one.ignored for one in batch])
        if self.taught:
            levels = zip(*(example.maps for example in batch), strict=True)
            loss = loss + self.detector.distillation_loss(maps, [torch.from_numpy(np.concatenate(x)) for x in levels])
        return loss

    def _example(self) -> Example:
        image, tiles, labels, ignored = self._plain() if self.random.random() < PLAIN_SHARE else self._mosaic()
        maps = self._teach(image) if self.taught else []
        if self._relit_share:
            image = image.copy()  # a plain frame may be the sample's own
            for left, top, right, bottom in tiles:
                image[top:bottom, left:right] = relit(image[top:bottom, left:right], self.random, self._relit_share)
        return Example(image, maps, labels, ignored)

    def _teach(self, image: Image) -> list[Tensor]:
        return [level.copy() for level in self._teacher(to_tensor(image, self.steps))]

    def _pasting(self, footage: Footage) -> tuple[Pasting, list[Sample]] | None:
        """Only labelled footage of a fixed camera has a background."""
        if footage.background is None:
            return None
        frames = spread(footage.learn, PASTED_FRAMES)
        return Pasting(frames, footage.background), frames

    def _sample(self) -> tuple[Sample, Boxes, bool]:
        """A picture, its objects, and whether it is of one scene. Each source gets an equal share."""
        if self._general and self.random.random() < GENERAL_SHARE:
            sample = self._general[self.random.integers(len(self._general))]
            return sample, self._objects_in(sample), False
        index = self.random.integers(len(self.sources))
        if (pasting := self._pastings[index]) and self.random.random() < PASTED_SHARE:
            paste, frames = pasting
            sample = paste(frames[self.random.integers(len(frames))], self.random)
            return sample, _or_none(sample.labels), True
        footage = self.sources[index]
        sample = footage.learn[self.random.integers(len(footage.learn))]
        return sample, self._objects_in(sample), footage.one_scene

    def _plain(self) -> tuple[Image, list[Corners], Boxes, Boxes]:
        sample, _, _ = self._sample()
        image, at = fit_image(sample.image, self.steps)
        tiles = [(at.left, at.top, at.left + at.width, at.top + at.height)]
        return image, tiles, at.to_input(_or_none(sample.labels)), at.to_input(_or_none(sample.ignored))

    def _mosaic(self) -> tuple[Image, list[Corners], Boxes, Boxes]:
        width, height = self.steps.width, self.steps.height
        x, y = (round(side * self.random.uniform(0.3, 0.7)) for side in (width, height))
        image = np.empty((height, width, 3), np.uint8)
        tiles = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
        labels, ignored = [], []
        for left, top, right, bottom in tiles:
            image[top:bottom, left:right], seen, unsure = self._tile(np.array([right - left, bottom - top]))
            corner = (left, top, left, top, 0, 0)
            labels.append(seen + corner)
            ignored.append(unsure + corner)
        return image, tiles, np.concatenate(labels), np.concatenate(ignored)

    def _tile(self, size: np.ndarray) -> tuple[Image, Boxes, Boxes]:
        sample, objects, one_scene = self._sample()
        zoom, light = (SCENE_ZOOM, SCENE_LIGHT) if one_scene else (GENERAL_ZOOM, GENERAL_LIGHT)
        source = np.array(sample.image.shape[1::-1])
        at = place(source[0], source[1], self.steps)
        scale = np.array([at.width, at.height]) / source * zoom ** self.random.uniform(-1, 1)
        if len(objects) and self.random.random() < OBJECT_SHARE:
            box = objects[self.random.integers(len(objects))]
            centre = (box[[X1, Y1]] + box[[X2, Y2]]) / 2
        else:
            centre = self.random.random(2) * source
        slack = size - source * scale
        shift = self.random.uniform(0.15, 0.85, 2) * size - centre * scale
        shift = np.clip(shift, np.minimum(slack, 0), np.maximum(slack, 0))
        if self.random.random() < 0.5:
            scale[0], shift[0] = -scale[0], size[0] - shift[0]
        origin = shift + (scale - 1) / 2  # OpenCV maps pixel centres, and boxes are in pixel edges
        matrix = np.array([[scale[0], 0, origin[0]], [0, scale[1], origin[1]]])
        tile = cv2.warpAffine(sample.image, matrix, size.tolist(), borderValue=(self.steps.padding,) * 3)
        gains = 1 + light * (self.random.uniform(-1, 1) + self.random.uniform(-1, 1, 3) / 3)
        labels, visible = moved(_or_none(sample.labels), scale, shift, size)
        ignored, inside = moved(_or_none(sample.ignored), scale, shift, size)
        ignored = np.concatenate([ignored[inside > 0], labels[(visible > 0) & (visible < MIN_VISIBLE)]])
        return np.asarray(cv2.transform(tile, np.diag(gains)), np.uint8), labels[visible >= MIN_VISIBLE], ignored

    def _objects_in(self, sample: Sample) -> Boxes:
        if self.labelled:
            return _or_none(sample.labels)
        if id(sample) not in self._objects:
            image, at = fit_image(sample.image, self.steps)
            boxes = self.detector.decode(self._teach(image), OBJECT_SCORE)
            self._objects[id(sample)] = at.to_source(boxes[boxes[:, BOX_SCORE] >= OBJECT_SCORE, :BOX_COLUMNS])
        return self._objects[id(sample)]


def _or_none(boxes: Boxes | None) -> Boxes:
    return NO_BOXES if boxes is None else boxes


def moved(boxes: Boxes, scale: np.ndarray, shift: np.ndarray, size: np.ndarray) -> tuple[Boxes, np.ndarray]:
    """Boxes in a tile's pixels, cut at its edges, and the share of each that is left."""
    corners = np.sort(boxes[:, X1 : Y2 + 1].reshape(-1, 2, 2) * scale + shift, axis=1)
    cut = np.clip(corners, 0, size)
    before, after = (np.diff(pair, axis=1).prod(axis=(1, 2)) for pair in (corners, cut))
    return np.column_stack([cut.reshape(-1, 4), boxes[:, BOX_SCORE:]]), after / np.maximum(before, 1e-9)
