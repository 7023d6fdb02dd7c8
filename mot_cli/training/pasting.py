"""More people than the footage had: they are cut out of its frames and pasted elsewhere, in other colours.

A person is cut out by how they differ from the empty scene, so this needs a fixed camera. Each is pasted at the size
that people have at that place, behind those who stand nearer.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..core.arrays import BOX_CLASS, BOX_COLUMNS, BOX_SCORE, X1, X2, Y1, Y2, Boxes, Image
from ..core.samples import Sample, spread
from .lighting import colour_mix

MAX_CUTOUTS = 400
MIN_HEIGHT = 12  # pixels
MAX_TOUCHED = 0.1  # of a box; with more of it inside another, a cutout would bring a piece of someone else
DIFFERENT = 22  # grey levels from the empty scene, in any colour
MIN_FILL, MAX_FILL = 0.25, 0.85  # of the box; outside these, the mask is not a person's outline
MIN_SEEN, MIN_LEARNT = 0.12, 0.3  # of a box: with less showing it is not pasted, or not learnt from
MAX_PASTED = 6
EMPTY_SHARE = 0.3  # of the pictures start from the empty scene, not from a frame
BESIDE_SHARE = 0.4  # of the people are put beside another, so that they overlap
ANYWHERE_SHARE = 0.25  # and these at any place, even where nobody walked
RECOLOURED_SHARE = 0.6
MAX_RESCALE = 1.8


@dataclass(frozen=True)
class _Cutout:
    pixels: Image
    mask: np.ndarray
    """float32, 0 to 1."""
    boxes: Boxes
    """The person's, then those of other classes inside it, such as the head. In the cutout's pixels."""


class Pasting:
    """For labelled frames of one scene, all of the background's size. Without a background, it pastes nobody."""

    def __init__(self, samples: Sequence[Sample], background: Image | None) -> None:
        self.background = background
        self.cutouts: list[_Cutout] = []
        boxes = np.concatenate([_boxes(sample.labels) for sample in samples])
        if background is None or not len(boxes):
            return
        # Of several classes, the largest is the whole person.
        heights = boxes[:, Y2] - boxes[:, Y1]
        self.kind = max(np.unique(boxes[:, BOX_CLASS]), key=lambda kind: heights[boxes[:, BOX_CLASS] == kind].mean())
        people = boxes[boxes[:, BOX_CLASS] == self.kind]
        self.feet = np.column_stack([(people[:, X1] + people[:, X2]) / 2, people[:, Y2]])
        self.slope = _height_by_place(self.feet, people[:, Y2] - people[:, Y1])
        self.heights = np.quantile(people[:, Y2] - people[:, Y1], [0.02, 0.98]) * (0.85, 1.15)
        found = [each for sample in samples for each in _cutouts(sample, background, self.kind)]
        self.cutouts = spread(found, MAX_CUTOUTS)
        self._cutout_heights = np.array([len(each.pixels) for each in self.cutouts])
        # Whoever sat still throughout is part of the empty scene, and must not be learnt as nobody.
        self._in_background = np.concatenate([_unchanged(sample, background) for sample in spread(samples, 8)])

    def __call__(self, sample: Sample, random: np.random.Generator) -> Sample:
        """The frame or the empty scene, with a few more people in it."""
        if not self.cutouts or self.background is None:
            return sample
        if random.random() < EMPTY_SHARE:
            sample = Sample(self.background, _boxes(None), self._in_background)
        image, labels = sample.image.copy(), _boxes(sample.labels)
        showing = np.ones(len(labels))
        for _ in range(random.integers(1, MAX_PASTED + 1)):
            people = labels[labels[:, BOX_CLASS] == self.kind]
            if (placed := self._placed(people, random)) is None:
                continue
            cutout, left, top = placed
            boxes = cutout.boxes + np.array([left, top, left, top, 0, 0])
            weights = self._paste(image, cutout, left, top, people[people[:, Y2] > boxes[0, Y2]])
            if weights is None:
                continue
            drawn = cutout.mask.mean()
            showing *= 1 - _covered(labels, weights, left, top) / max(drawn, 0.6)
            own = _covered(boxes, weights, left, top) / (_covered(boxes, cutout.mask, left, top) + 1e-6)
            labels, showing = np.concatenate([labels, boxes]), np.concatenate([showing, own])
        labels = labels.copy()
        labels[:, :BOX_SCORE] = labels[:, :BOX_SCORE].clip(0, image.shape[1::-1] * 2)
        ignored = np.concatenate([_boxes(sample.ignored), labels[showing < MIN_LEARNT]])
        return replace(sample, image=image, labels=labels[showing >= MIN_LEARNT], ignored=ignored)

    def _placed(self, people: Boxes, random: np.random.Generator) -> tuple[_Cutout, int, int] | None:
        """A cutout of the size for some place, and its corner there."""
        assert self.background is not None
        choice = random.random()
        if len(people) and choice < BESIDE_SHARE:
            box = people[random.integers(len(people))]
            feet = np.array([(box[X1] + box[X2]) / 2, box[Y2]]) + random.normal(0, (0.25, 0.12)) * (box[Y2] - box[Y1])
        elif choice > 1 - ANYWHERE_SHARE:
            feet = random.random(2) * self.background.shape[1::-1]
        else:
            feet = self.feet[random.integers(len(self.feet))] + random.normal(0, 0.06, 2) * len(self.background)
        height = np.clip(self.slope @ (*feet, 1), *self.heights) * random.uniform(0.88, 1.12)
        # Shrinking keeps a cutout sharp, and enlarging does not.
        ratios = height / self._cutout_heights
        suited = np.flatnonzero((ratios < 1.25) & (ratios > 1 / MAX_RESCALE))
        if not len(suited):
            return None
        index = suited[random.integers(len(suited))]
        cutout = _varied(self.cutouts[index], ratios[index], random)
        return cutout, round(feet[0] - cutout.mask.shape[1] / 2), round(feet[1] - len(cutout.mask))

    def _paste(self, image: Image, cutout: _Cutout, left: int, top: int, nearer: Boxes) -> np.ndarray | None:
        """Draw it behind the nearer people. Gives the weight that each of its pixels got; None if too few show."""
        assert self.background is not None
        height, width = cutout.mask.shape
        x, y = max(left, 0), max(top, 0)
        there = np.s_[y : max(y, min(top + height, len(image))), x : max(x, min(left + width, image.shape[1]))]
        rows, columns = image[there].shape[:2]
        if not rows or not columns:
            return None
        own = np.s_[y - top : y - top + rows, x - left : x - left + columns]
        weights = np.zeros_like(cutout.mask)
        weights[own] = cutout.mask[own]
        in_front = np.zeros((rows, columns), bool)
        for x1, y1, x2, y2 in (nearer[:, :BOX_SCORE] - (x, y, x, y)).clip(0).astype(int):
            in_front[y1:y2, x1:x2] = True
        if in_front.any():
            weights[own] *= ~(in_front & _foreground(image[there], self.background[there]).astype(bool))
        if weights.sum() < MIN_SEEN * cutout.mask.sum():
            return None
        image[there] = cv2.blendLinear(cutout.pixels[own], image[there], weights[own], 1 - weights[own])
        return weights


def _boxes(boxes: Boxes | None) -> Boxes:
    return np.zeros((0, BOX_COLUMNS)) if boxes is None else boxes[:, :BOX_COLUMNS]


def _height_by_place(feet: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """On flat ground a person's height is linear in the place of their feet. Outliers get less weight in each round."""
    places, weights = np.column_stack([feet, np.ones(len(feet))]), np.ones(len(feet))
    for _ in range(5):
        slope = np.linalg.lstsq(places * weights[:, None], heights * weights, rcond=None)[0]
        weights = 1 / np.sqrt(np.abs(places @ slope - heights) + 0.05 * np.median(heights))
    return slope


def _foreground(image: Image, background: Image) -> np.ndarray:
    blue, green, red = cv2.split(cv2.absdiff(image, background))
    changed = (cv2.max(cv2.max(blue, green), red) > DIFFERENT).astype(np.uint8)
    return cv2.morphologyEx(changed, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))


def _window(box: np.ndarray) -> tuple[slice, slice]:
    left, top, right, bottom = box[:BOX_SCORE].clip(0).round().astype(int)
    return np.s_[top:bottom, left:right]


def _shares_inside(boxes: Boxes, other: np.ndarray) -> np.ndarray:
    """How much of each box lies inside the other one."""
    sides = np.minimum(boxes[:, [X2, Y2]], other[[X2, Y2]]) - np.maximum(boxes[:, [X1, Y1]], other[[X1, Y1]])
    return sides.clip(0).prod(1) / ((boxes[:, [X2, Y2]] - boxes[:, [X1, Y1]]).prod(1) + 1e-6)


def _cutouts(sample: Sample, background: Image, kind: float) -> list[_Cutout]:
    """Of those who stand clear of the others and of the frame's edges."""
    labels, found = _boxes(sample.labels), []
    everyone = np.concatenate([labels, _boxes(sample.ignored)])
    everyone = everyone[everyone[:, BOX_CLASS] == kind]
    areas = (everyone[:, [X2, Y2]] - everyone[:, [X1, Y1]]).prod(1)
    height, width = background.shape[:2]
    for box in labels[labels[:, BOX_CLASS] == kind]:
        area = (box[X2] - box[X1]) * (box[Y2] - box[Y1])
        inside = min(box[X1], box[Y1], width - box[X2], height - box[Y2]) >= 2 and box[X2] - box[X1] >= 3
        if (
            not inside
            or box[Y2] - box[Y1] < MIN_HEIGHT
            or _shares_inside(everyone, box) @ areas > (1 + MAX_TOUCHED) * area
        ):
            continue
        window = _window(box)
        outlines, _ = cv2.findContours(
            _foreground(sample.image[window], background[window]), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
        )
        mask = np.zeros(sample.image[window].shape[:2], np.float32)
        cv2.drawContours(mask, [each for each in outlines if cv2.contourArea(each) > 0.02 * area], -1, (1,), cv2.FILLED)
        if MIN_FILL < mask.mean() < MAX_FILL and mask.any(1).mean() > 0.85:
            parts = labels[(labels[:, BOX_CLASS] != kind) & (_shares_inside(labels, box) > 0.8)]
            corner = np.array([window[1].start, window[0].start] * 2 + [0, 0])
            found.append(_Cutout(sample.image[window], cv2.blur(mask, (2, 2)), np.vstack([box, parts]) - corner))
    return found


def _unchanged(sample: Sample, background: Image) -> Boxes:
    """The boxes, sure or not, whose pixels are those of the empty scene."""
    boxes = np.concatenate([_boxes(sample.labels), _boxes(sample.ignored)])
    pairs = ((sample.image[window], background[window]) for window in map(_window, boxes))
    return boxes[
        np.array([ours.size > 0 and _foreground(ours, empty).mean() < MIN_FILL for ours, empty in pairs], bool)
    ]


def _varied(cutout: _Cutout, scale: float, random: np.random.Generator) -> _Cutout:
    """At this scale, a little wider or narrower, on either side, and perhaps in other clothes."""
    before = np.array(cutout.mask.shape[::-1])
    size = (before * scale * (random.uniform(0.88, 1.15), 1)).round().astype(int).clip(2)
    pixels, mask = (cv2.resize(part, size.tolist()) for part in (cutout.pixels, cutout.mask))
    boxes = cutout.boxes * np.array([*size / before, *size / before, 1, 1])
    if random.random() < 0.5:
        pixels, mask = cv2.flip(pixels, 1), cv2.flip(mask, 1)
        boxes[:, [X1, X2]] = size[0] - boxes[:, [X2, X1]]
    if random.random() < RECOLOURED_SHARE and size[1] >= MIN_HEIGHT:
        neck, waist = round(0.16 * size[1]), round(random.uniform(0.45, 0.65) * size[1])
        for rows in (np.s_[neck:waist], np.s_[waist:]):
            pixels[rows] = cv2.transform(pixels[rows], _dye(pixels[rows], random))
    return _Cutout(np.asarray(pixels, np.uint8), mask, boxes)


def _dye(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """An affine map that keeps the folds of a piece of clothing, and gives it another colour."""
    mix = colour_mix(1, random.uniform(-np.pi, np.pi))
    wanted = random.uniform(20, 190) + random.normal(0, 25, 3)
    return np.column_stack([mix, random.random() * (wanted - mix @ cv2.mean(pixels)[:3])])


def _covered(boxes: Boxes, weights: np.ndarray, left: int, top: int) -> np.ndarray:
    """The mean over each box of these weights, which lie at (left, top) and are 0 elsewhere."""
    sums = cv2.integral(weights)
    corners = (boxes[:, :BOX_SCORE] - (left, top, left, top)).round().clip(0, weights.shape[::-1] * 2).astype(int)
    x1, y1, x2, y2 = corners.T
    total = sums[y2, x2] - sums[y1, x2] - sums[y2, x1] + sums[y1, x1]
    return total / ((boxes[:, [X2, Y2]] - boxes[:, [X1, Y1]]).prod(1) + 1e-6)
