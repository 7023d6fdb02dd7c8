"""The committee's members: each teacher at several sizes, mirrored and in tiles, and what each costs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np

from ...contracts import registry
from ...contracts.detector import Engine
from ...core.arrays import BOX_CLASS, BOX_COLUMNS, X1, X2, Y1, Y2, Boxes
from ...core.classes import plain_name
from ...core.errors import MotError
from ...core.model import Model
from ...core.preprocess import place
from ...core.samples import Sample
from ...engines.selection import REFERENCE, fastest_engines, usable_engines
from ...graph.cost import macs
from ...media.frames import Frame, Picture, Size
from ...models.lossless import rewritten
from ...runtime.tiles import OVERLAP, in_tiles
from ...tracking.overlap import Floats

SIDES = (256, 416, 640, 960, 1440)  # the longer side at which a member sees the frame
MAX_ENLARGEMENT = 2.0
LEAST_SCORE = 0.05
OPERATIONS_PER_PIXEL = 3300  # what a light network spends on moving data, in multiply-accumulates of the same time
OPERATIONS_PER_CASCADE_PIXEL = 10_000
TOO_SMALL, LARGE_ENOUGH = 8, 56  # an object's size in the input's pixels
SMALL_ENOUGH, TOO_LARGE = 0.5, 1.6  # and as a share of the input that the teacher was made for


@dataclass(frozen=True, eq=False)
class Member:
    """One teacher at one size."""

    teacher: int
    model: Model
    classes: tuple[int, ...]
    """The committee's index for each of the model's classes, or -1."""
    usual_side: int
    """The longer side of the teacher's own input."""
    tiles: int = 1

    def __str__(self) -> str:
        steps = self.model.preprocess
        return f"{steps.width}x{steps.height}" + f" in {self.tiles**2} tiles" * (self.tiles > 1)

    def scale(self, size: Size) -> float:
        """How much it enlarges an image of this size."""
        if registry.load("detector", self.model.detector).own_size:
            return 1.0
        at = place(*size, self.model.preprocess)
        return float(np.sqrt(at.width * at.height / prod(size)) * (self.tiles - (self.tiles - 1) * OVERLAP))

    def competence(self, boxes: Boxes, size: Size) -> Floats:
        """From 0 to 1 for each box of an image: how well an object of its class and size can be seen at this scale."""
        seen = np.log(np.maximum(extent(boxes), 1) * self.scale(size))
        limits = np.log([TOO_SMALL, LARGE_ENOUGH, SMALL_ENOUGH * self.usual_side, TOO_LARGE * self.usual_side])
        # With tiles it looks at the whole frame too.
        weights = np.interp(seen, limits, [0.02, 1, 1, 1 if self.tiles > 1 else 0.02])
        return np.asarray(weights * np.isin(boxes[:, BOX_CLASS], self.classes))

    @cached_property
    def operations(self) -> float:
        """For one image. They are counted and not timed, so that the same work is chosen on every machine."""
        pixels = self.model.preprocess.width * self.model.preprocess.height
        if registry.load("detector", self.model.detector).own_size:
            return OPERATIONS_PER_CASCADE_PIXEL * pixels
        once = sum(map(macs, self.model.graphs.values())) + OPERATIONS_PER_PIXEL * pixels
        return once * (1 if self.tiles == 1 else self.tiles**2 + 1)


class Looking:
    """A member with its engines open. Calls may overlap."""

    def __init__(self, member: Member) -> None:
        family = registry.load("detector", member.model.detector)
        self.member, self._detector = member, family(member.model, family.Options())
        self._idle: list[Mapping[str, Engine]] = []
        # A fixed order of engines, since a choice by the clock would change the labels from run to run.
        usable = usable_engines() if member.model.precision == "float" else []
        for name in [*(name for name in ("cuda", "openvino") if name in usable), REFERENCE]:
            try:
                self._engines = fastest_engines(member.model, name)
                break
            except MotError:
                if name == REFERENCE:
                    raise

    def __call__(self, sample: Sample, mirrored: bool) -> Boxes:
        """The boxes in the image's pixels, with the committee's classes."""
        height, width = sample.image.shape[:2]
        frame = Picture(sample.number, None, np.ascontiguousarray(sample.image[:, ::-1]) if mirrored else sample.image)
        boxes = self._whole(frame) if self.member.tiles == 1 else in_tiles(self._whole, frame, self.member.tiles)
        if mirrored:
            boxes[:, [X1, X2]] = width - boxes[:, [X2, X1]]
        boxes[:, BOX_CLASS] = np.take(self.member.classes, boxes[:, BOX_CLASS].astype(int))
        inside = (boxes[:, X1] < width) & (boxes[:, Y1] < height) & (boxes[:, X2] > 0) & (boxes[:, Y2] > 0)
        return boxes[inside & (boxes[:, BOX_CLASS] >= 0)]

    def _whole(self, frame: Frame) -> Boxes:
        try:
            engines = self._idle.pop()
        except IndexError:
            engines = self._engines()
        boxes = self._detector.find(engines, frame.image(), LEAST_SCORE)[:, :BOX_COLUMNS].astype(float)
        self._idle.append(engines)
        return boxes


def extent(boxes: Boxes) -> Floats:
    """The side of a square of each box's area."""
    return np.asarray(np.sqrt(((boxes[:, X2] - boxes[:, X1]) * (boxes[:, Y2] - boxes[:, Y1])).clip(0)), float)


def shared_classes(teacher: Model, classes: Sequence[str]) -> tuple[str, ...]:
    """The teacher's names for those of these classes that it knows."""
    wanted = set(map(plain_name, classes))
    return tuple(name for name in teacher.classes if plain_name(name) in wanted)


def members_of(number: int, teacher: Model, classes: Sequence[str], sizes: Sequence[Size]) -> list[Member]:
    """The teacher at its own size, and then at each other that it can take. A graph of a fixed size gets tiles."""
    family = registry.load("detector", teacher.detector)
    teacher = replace(teacher.as_float(), original=None)
    usual_side = max(teacher.preprocess.width, teacher.preprocess.height)
    try:
        usual = rewritten(teacher, shared_classes(teacher, classes), sizes)
    except MotError:  # its family cannot drop classes
        usual = rewritten(teacher, teacher.classes, sizes)
    index = {plain_name(name): at for at, name in enumerate(classes)}
    first = Member(number, usual, tuple(index.get(plain_name(name), -1) for name in usual.classes), usual_side)
    if family.own_size:
        return [replace(first, usual_side=2 * max(map(max, sizes)))]
    members, largest = [first], MAX_ENLARGEMENT * max(map(max, sizes))
    for side in (side for side in SIDES if side <= largest and not 0.8 < side / usual_side < 1.25):
        if not teacher.run_only:
            try:
                members.append(replace(first, model=rewritten(usual, usual.classes, sizes, side)))
                continue
            except MotError:
                pass
        if (tiles := round((side / usual_side - OVERLAP) / (1 - OVERLAP))) > members[-1].tiles:
            members.append(replace(first, tiles=tiles))
    return members
