"""Labelled data, laid out as its makers lay it out."""

from collections.abc import Sequence
from pathlib import Path

from ..core.files import Place
from . import coco, cvat, jde, motchallenge, voc, wider, yolo
from .labels import Labels

__all__ = ["Labels", "labelled"]


def labelled(path: Place, classes: Sequence[str], split: str = "train") -> Labels | None:
    """The ground truth of a data source, with the indices of a model's `classes`; None if it has none.

    `split` is the part to take where `path` is the root of a data set, and so does not name one. Without `classes`,
    the data's own are kept.
    """
    path = Path(path).absolute()
    labels = motchallenge.find(path, classes) or jde.find(path, split, classes)
    for layout in wider, voc, coco, cvat:
        labels = labels or layout.find(path, split)
    labels = labels or yolo.find(path, split, classes)
    return labels.for_model(classes) if labels and classes else labels
