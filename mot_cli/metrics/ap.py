"""Average precision, by COCO's definition. Its own evaluators need a dictionary for each box, and so gigabytes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import BOX_CLASS, BOX_COLUMNS, BOX_SCORE, X1, X2, Y1, Y2, Boxes
from ..core.compiled import inlined, kernel
from ..tracking.overlap import Floats, Indices, iou

MIN_SCORE = 0.01
OVERLAPS, RECALLS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)
FALSE, TRUE, EXCUSED = range(3)


def average_precision(
    found: Sequence[Boxes], truth: Sequence[Boxes], ignored: Sequence[Boxes] | None = None
) -> dict[str, float]:
    """AP50 and AP50:95, from 0 to 1, averaged over the classes that `truth` holds; 0 if it holds no box.

    Each argument has one array an image. An ignored box with score 0 is a crowd region, which excuses every
    detection of its class that lies inside it. Any other is one object, and excuses one detection that matches it.
    """
    if len(found) != len(truth) or (ignored is not None and len(ignored) != len(truth)):
        raise ValueError("found, truth and ignored need one array for each image")
    (boxes, box_images), (labels, label_images) = _joined(found), _joined(truth)
    if not (scored := len(labels)):
        return {"AP50": 0.0, "AP50:95": 0.0}
    excuses, excuse_images = _joined(() if ignored is None else ignored)
    labels, label_images = np.concatenate([labels, excuses]), np.concatenate([label_images, excuse_images])
    ranked = np.argsort(-boxes[:, BOX_SCORE], kind="stable")[: np.count_nonzero(boxes[:, BOX_SCORE] >= MIN_SCORE)]
    by_image = np.argsort(label_images, kind="stable")

    curves = []
    for kind, count in zip(*np.unique(labels[:scored, BOX_CLASS], return_counts=True), strict=True):
        ours, theirs = ranked[boxes[ranked, BOX_CLASS] == kind], by_image[labels[by_image, BOX_CLASS] == kind]
        starts = np.searchsorted(label_images[theirs], np.arange(len(truth) + 1))
        turns = np.argsort(box_images[ours], kind="stable")
        verdicts = _match(boxes[ours], box_images[ours], turns, labels[theirs], starts, theirs < scored)
        curves.append([_precisions(row, count) for row in verdicts])
    return {"AP50": float(np.mean([curve[0] for curve in curves])), "AP50:95": float(np.mean(curves))}


def _joined(images: Sequence[Boxes]) -> tuple[Floats, Indices]:
    """All boxes, and each one's image."""
    rows = np.concatenate([np.empty((0, BOX_COLUMNS)), *(boxes[:, :BOX_COLUMNS] for boxes in images)], dtype=float)
    return rows, np.repeat(np.arange(len(images), dtype=np.int64), np.array([len(boxes) for boxes in images], int))


def _precisions(verdicts: NDArray[np.uint8], labels: int) -> Floats:
    """At each of RECALLS, the best precision there or beyond."""
    ranks = np.flatnonzero(verdicts[verdicts != EXCUSED] == TRUE) + 1
    hits = np.arange(1, len(ranks) + 1)
    best = np.maximum.accumulate(np.append(hits / ranks, 0)[::-1])[::-1]
    return best[np.searchsorted(hits / labels, RECALLS)]


@kernel
def _match(
    boxes: Floats, images: Indices, turns: Indices, labels: Floats, starts: Indices, scored: NDArray[np.bool_]
) -> NDArray[np.uint8]:
    """In turn, each box takes the free label that it overlaps most. An image's scored labels come first, and win."""
    verdicts = np.zeros((len(OVERLAPS), len(boxes)), np.uint8)  # FALSE
    taken, shares = np.zeros((len(labels), len(OVERLAPS)), np.uint8), np.empty(len(labels), np.float64)
    for index in turns:
        first, stop = starts[images[index]], starts[images[index] + 1]
        for label in range(first, stop):
            box, other = boxes[index], labels[label]
            shares[label] = iou(box, other) if scored[label] or other[BOX_SCORE] else _inside(box, other)
        for level in range(len(OVERLAPS)):
            chosen, most = -1, OVERLAPS[level]
            for label in range(first, stop):
                if shares[label] >= most and not taken[label, level]:
                    if chosen >= 0 and scored[chosen] and not scored[label]:
                        break
                    chosen, most = label, shares[label]
            if chosen < 0:
                continue
            taken[chosen, level] = scored[chosen] or labels[chosen, BOX_SCORE] != 0  # a crowd is never used up
            verdicts[level, index] = TRUE if scored[chosen] else EXCUSED
    return verdicts


@inlined
def _inside(box: Floats, region: Floats) -> float:
    """The share of a box that lies in a region."""
    width = max(min(box[X2], region[X2]) - max(box[X1], region[X1]), 0.0)
    height = max(min(box[Y2], region[Y2]) - max(box[Y1], region[Y1]), 0.0)
    return width * height / ((box[X2] - box[X1]) * (box[Y2] - box[Y1])) if width * height > 0 else 0.0
