"""From head maps to boxes. Logits are compared with the threshold first, so that most cells cost one comparison."""

import math
from collections.abc import Sequence

import numpy as np

from mot_cli.api import Model
from mot_cli.api.arrays import BOX_CLASS, BOX_SCORE, X1, X2, Y1, Y2, Boxes, Tensor
from mot_cli.api.detection import kernel, suppress

from .detector import CANDIDATES_PER_BOX
from .head import CENTRE_X, CENTRE_Y, CODINGS, HEIGHT, MAX_EXPONENT, SCORINGS, STRIDE, WIDTH, Head

OFFSET, YOLOV3, YOLOV5, DISTANCE, CORNERS, CENTRE = range(len(CODINGS))
SIGMOID, SOFTMAX, PROBABILITY = range(len(SCORINGS))
_PRIOR, _LEVEL = X1, Y1  # where a candidate keeps these until it has a box; float32 counts exactly to 16 million
_TINY = 1e-12
Levels = tuple[np.ndarray, ...]


class Decoder:
    def __init__(self, model: Model, iou: float) -> None:
        self.head = head = Head.from_json(model.head)
        self.size = model.preprocess.width, model.preprocess.height
        self.iou = iou
        self.scoring = SCORINGS.index(head.scoring), len(model.classes), head.objectness
        self.coding = CODINGS.index(head.coding), head.bins, float(head.variances[0]), float(head.variances[1])
        self.priors: tuple[np.ndarray, ...] = ()
        self.room = 0

    def __call__(self, maps: Sequence[Tensor], min_score: float, limit: int) -> Boxes:
        """All levels go through each kernel in one call: beside a small model, the calls cost more than their work."""
        whole, step = tuple([np.ascontiguousarray(values, np.float32) for values in maps]), 2 + self.head.objectness
        if len({values.flags.writeable for values in whole}) > 1:  # kernels loop over arrays of one type only
            whole = tuple([values.copy() for values in whole])
        placings, gates, classes = whole[::step], whole[1::step], whole[step - 1 :: step]
        if not self.priors:
            priors = tuple(self.head.priors([box.shape[2:] for box in placings], *self.size))
            self.room, self.priors = sum(map(len, priors)), priors
        if len(whole) != step * len(self.priors):
            raise ValueError("the maps are not this model's")
        least = min(max(max(min_score, 0) ** (1 / self.head.power), _TINY), 1 - _TINY)
        room, most = self.room, limit * CANDIDATES_PER_BOX
        while True:  # twice at most
            found = np.empty((room, BOX_CLASS + 1), np.float32)
            if (count := _find_all(classes, gates, self.priors, least, found, *self.scoring)) <= room:
                break
            room = count
        found = found[:count]
        if count > most:
            found = found.take(np.sort(np.argpartition(-found[:, BOX_SCORE], most)[:most]), axis=0)
        _place_all(placings, self.priors, found, *self.coding)
        boxes = suppress(found, self.iou, limit)
        if self.head.power != 1:
            boxes[:, BOX_SCORE] **= self.head.power
        return boxes


@kernel(_nrt=False)
def _find_all(
    classes: Levels,
    objectness: Levels,
    priors: Levels,
    least: float,
    found: np.ndarray,
    scoring: int,
    class_count: int,
    has_objectness: bool,
) -> int:
    """Put the candidates into `found`, level by level. Their count goes on rising when it is full."""
    count = 0
    for level in range(len(priors)):
        first, maps = count, (classes[level], objectness[level])
        count = _find(*maps, len(priors[level]), least, found, count, scoring, class_count, has_objectness)
        for row in range(first, min(count, len(found))):
            found[row, _LEVEL] = level
    return count


@kernel
def _find(
    classes: Tensor,
    objectness: Tensor,
    priors: int,
    least: float,
    found: np.ndarray,
    count: int,
    scoring: int,
    class_count: int,
    has_objectness: bool,
) -> int:
    """Append one level's candidates to `found`. Returns the new count."""
    rows, columns = classes.shape[2], classes.shape[3]
    anchors = priors // (rows * columns)
    if anchors * rows * columns != priors or classes.shape[1] < anchors * class_count:
        raise ValueError("the class maps are not this model's")
    logits = classes.shape[1] // anchors
    floor = least if scoring == PROBABILITY else math.log(least / (1 - least))
    for anchor in range(anchors):
        first, last = anchor * logits, (anchor + 1) * logits - 1
        for y in range(rows):
            for x in range(columns):
                if has_objectness and not objectness[0, anchor, y, x] >= floor:
                    continue
                for kind in range(class_count):
                    value = classes[0, first + kind, y, x]
                    # A softmax score is at most the sigmoid of the lead over any one rival.
                    if not (value - classes[0, last, y, x] if scoring == SOFTMAX else value) >= floor:
                        continue
                    if scoring == SOFTMAX:
                        total = 0.0
                        for rival in range(first, last + 1):
                            total += math.exp(classes[0, rival, y, x] - value)
                        score = 1 / total
                    else:
                        score = _chance(value, scoring)
                    if has_objectness:
                        score *= _chance(objectness[0, anchor, y, x], scoring)
                    if score >= least:
                        if count < len(found):
                            found[count, _PRIOR] = (anchor * rows + y) * columns + x
                            found[count, BOX_SCORE], found[count, BOX_CLASS] = score, kind
                        count += 1
    return count


@kernel
def _chance(value: float, scoring: int) -> float:
    return min(value, 1.0) if scoring == PROBABILITY else 1 / (1 + math.exp(-value))


@kernel(_nrt=False, nogil=False)
def _place_all(
    boxes: Levels, priors: Levels, found: np.ndarray, coding: int, bins: int, shift_factor: float, growth_factor: float
) -> None:
    end = 0
    for level in range(len(priors)):
        first = end
        while end < len(found) and found[end, _LEVEL] == level:
            end += 1
        _place(boxes[level], priors[level], found, first, end, coding, bins, shift_factor, growth_factor)


@kernel
def _place(
    box: Tensor,
    priors: np.ndarray,
    found: np.ndarray,
    first: int,
    end: int,
    coding: int,
    bins: int,
    shift_factor: float,
    growth_factor: float,
) -> None:
    """Give one level's candidates their corners, as `Head.boxes` does."""
    rows, columns = box.shape[2], box.shape[3]
    if box.shape[1] * rows * columns != len(priors) * 4 * bins:
        raise ValueError("the box maps are not this model's")
    for row in range(first, end):
        prior = int(found[row, _PRIOR])
        channel, y, x = prior // (rows * columns) * 4 * bins, prior // columns % rows, prior % columns
        a, b = _value(box, channel, bins, y, x), _value(box, channel + bins, bins, y, x)
        c, d = _value(box, channel + 2 * bins, bins, y, x), _value(box, channel + 3 * bins, bins, y, x)
        across, down, stride = priors[prior, CENTRE_X], priors[prior, CENTRE_Y], priors[prior, STRIDE]
        width, height = priors[prior, WIDTH], priors[prior, HEIGHT]
        if coding == OFFSET:
            a, b = across + a * shift_factor * width, down + b * shift_factor * height
        elif coding in (YOLOV3, YOLOV5):
            reach = stride * (1.0 if coding == YOLOV5 else 0.5)
            a, b = across + math.tanh(a / 2) * reach, down + math.tanh(b / 2) * reach
        if coding == YOLOV5:
            c, d = width * (1 + math.tanh(c / 2)) ** 2, height * (1 + math.tanh(d / 2)) ** 2
        elif coding in (OFFSET, YOLOV3):
            c = width * math.exp(min(c * growth_factor, MAX_EXPONENT))
            d = height * math.exp(min(d * growth_factor, MAX_EXPONENT))
        if coding == DISTANCE:
            a, b, c, d = across - a * stride, down - b * stride, across + c * stride, down + d * stride
        elif coding != CORNERS:
            a, b, c, d = a - c / 2, b - d / 2, a + c / 2, b + d / 2
        found[row, X1], found[row, Y1], found[row, X2], found[row, Y2] = a, b, c, d


@kernel
def _value(box: Tensor, first: int, bins: int, y: int, x: int) -> float:
    """A box's value: one channel, or the mean of a softmax over `bins` of them (Generalized Focal Loss, eq. 5)."""
    top = box[0, first, y, x]
    if bins == 1:
        return top * 1.0
    for step in range(1, bins):
        top = max(top, box[0, first + step, y, x])
    total = moment = 0.0
    for step in range(bins):
        weight = math.exp(box[0, first + step, y, x] - top)
        total += weight
        moment += weight * step
    return moment / total
