"""Frames of the user's footage on which to prove an import, labelled by the built-in models."""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import BOX_CLASS, BOX_SCORE
from ..core.model import Model
from ..core.samples import Sample, spread
from ..models.lossless import PEOPLE
from ..models.predictions import detections
from .clips import Clip

LOOKED_AT, KEPT = 40, 16
LEAST_SCORES = {"person": 0.5, "head": 0.5, "face": 0.9}  # a cascade's scores are higher than a dense head's


def proof_frames(footage: Sequence[Clip], starter: Model, faces: Model) -> list[Sample]:
    """The frames with most faces and people first. A label's class is its place in PEOPLE."""
    frames = []
    for clip in footage:
        source, first = clip.open(), clip.span[0]
        last = first + source.length(clip.span) - 1
        frames += [Sample(frame.image()) for frame in source.spread(first, last, max(1, LOOKED_AT // len(footage)))]
    frames = spread(frames, LOOKED_AT)
    samples = []
    for frame, of_starter, of_faces in zip(frames, detections(starter, frames), detections(faces, frames), strict=True):
        labels = []
        for kind, part in enumerate(PEOPLE):
            model, boxes = (faces, of_faces) if part == "face" else (starter, of_starter)
            sure = (boxes[:, BOX_CLASS] == model.classes.index(part)) & (boxes[:, BOX_SCORE] >= LEAST_SCORES[part])
            labels += [[*box, 1, kind] for box in boxes[sure, :BOX_SCORE]]
        if labels:
            samples.append(
                (len({label[BOX_CLASS] for label in labels}), len(labels), Sample(frame.image, np.array(labels)))
            )
    return [sample for *_, sample in sorted(samples, key=lambda entry: entry[:2], reverse=True)[:KEPT]]
