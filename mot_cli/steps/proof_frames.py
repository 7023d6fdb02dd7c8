"""Frames of the user's footage on which to prove an import, labelled by the built-in models."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from ..core.arrays import BOX_CLASS, BOX_SCORE, Y1, Y2, Boxes
from ..core.model import Model
from ..core.samples import Sample, spread
from ..models.lossless import PEOPLE
from ..models.predictions import detections
from .clips import Clip

LOOKED_AT, KEPT = 40, 16
FACES_A_SIDE = 10
LEAST_SCORES = {"person": 0.5, "head": 0.5, "face": 0.9}  # a cascade's scores are higher than a dense head's


def proof_frames(footage: Sequence[Clip], starter: Model, faces: Model) -> list[Sample]:
    """Crowded frames and close-ups of faces, in turn. A label's class is its place in PEOPLE."""
    frames = []
    for clip in footage:
        source, first = clip.open(), clip.span[0]
        last = first + source.length(clip.span) - 1
        frames += [Sample(frame.image()) for frame in source.spread(first, last, max(1, LOOKED_AT // len(footage)))]
    frames = spread(frames, LOOKED_AT)
    samples = []
    for frame, of_starter, of_faces in zip(frames, detections(starter, frames), detections(faces, frames), strict=True):
        labels, doubtful = [], []
        for kind, part in enumerate(PEOPLE):
            model, boxes = (faces, of_faces) if part == "face" else (starter, of_starter)
            boxes = boxes[boxes[:, BOX_CLASS] == model.classes.index(part)]
            boxes[:, BOX_CLASS], sure = kind, boxes[:, BOX_SCORE] >= LEAST_SCORES[part]
            labels.append(boxes[sure])
            doubtful.append(boxes[~sure])
        samples.append(Sample(frame.image, np.concatenate(labels), np.concatenate(doubtful)))
    crowded = sorted((each for each in samples if len(_of(each, "person"))), key=lambda each: -len(_of(each, "person")))
    close = [_close_up(each) for each in sorted(samples, key=_largest_face, reverse=True) if _largest_face(each)]
    in_turn = zip_longest(crowded[:KEPT], close[:KEPT])
    return [sample for pair in in_turn for sample in pair if sample][: KEPT * 3 // 2]


def _of(sample: Sample, part: str) -> Boxes:
    assert sample.labels is not None
    return sample.labels[sample.labels[:, BOX_CLASS] == PEOPLE.index(part)]


def _largest_face(sample: Sample) -> float:
    boxes = _of(sample, "face")
    return float((boxes[:, Y2] - boxes[:, Y1]).max(initial=0))


def _close_up(sample: Sample) -> Sample:
    """A square around the largest face. In a whole frame, faces are often too small for a model's input."""
    assert sample.labels is not None and sample.ignored is not None
    faces, (height, width) = _of(sample, "face"), sample.image.shape[:2]
    face = faces[(faces[:, Y2] - faces[:, Y1]).argmax()]
    side = min(height, width, round(FACES_A_SIDE * _largest_face(sample)))
    left, top = np.clip(face[:2] - side * np.array([0.45, 0.2]), 0, (width - side, height - side)).astype(int)
    boxes = np.concatenate([sample.labels, sample.ignored])
    boxes[:, :BOX_SCORE] -= (left, top) * 2
    whole = ((boxes[:, :BOX_SCORE] >= 0) & (boxes[:, :BOX_SCORE] <= side)).all(1)
    kept = whole & (np.arange(len(boxes)) < len(sample.labels))
    boxes[:, :BOX_SCORE] = boxes[:, :BOX_SCORE].clip(0, side)
    return Sample(sample.image[top : top + side, left : left + side], boxes[kept], boxes[~kept])
