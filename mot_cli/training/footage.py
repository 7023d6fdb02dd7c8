"""Samples a `--data` source, and splits it into frames to learn from and frames to judge by."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from math import prod

import cv2
import numpy as np

from ..contracts import registry
from ..core.arrays import Image
from ..core.errors import MotError
from ..core.model import Model, Preprocess
from ..core.preprocess import Placement, place
from ..core.samples import Footage, Sample, spread
from ..core.terminal import progress
from ..core.threads import in_order
from ..media.frames import Frame
from ..media.sources import open_source
from ..models.predictions import confident, detections
from .data import Data

MAX_VIDEO_FRAMES, MAX_IMAGES = 500, 1500
MAX_PIXELS = 2**28  # of all frames together, for a detector that takes them at their own size
LABELLED_SIDE = 960  # of frames whose labels a model of any input size learns from
MAX_HELD_OUT = 100
MIN_FRAMES = 10
MIN_OBJECTS = 30
PARTS = 5  # one part in this many is held out
GAP_SECONDS = 1.0
SAME_SCENE_CORRELATION = 0.7


def load_footage(data: Data, original: Model, name: str, side: int | None = None) -> Footage:
    """Frames are kept as the model will see them, or with at most `side` pixels on their longer side."""
    source = open_source(data.location)
    length, first = source.length(data.span), data.span[0]
    family = registry.load("detector", original.detector)
    limit = MAX_VIDEO_FRAMES if data.location.video else MAX_IMAGES
    if family.own_size or side:
        shrunk = min(1, side / max(source.size)) if side and not family.own_size else 1
        limit = min(limit, max(MIN_FRAMES, int(MAX_PIXELS / (prod(source.size) * shrunk**2))))
    wanted = set(spread(range(first, first + length), limit))
    frames = (frame for frame in source.frames(data.span) if frame.number in wanted)
    samples = []
    with progress(f"reading {name}", len(wanted)) as advance:
        for _, sample in in_order(lambda frame: _sample(frame, data, original, family.own_size, side), frames):
            samples.append(sample)
            advance()
    check_enough(samples, name)
    one_scene = bool(data.location.video or data.location.sequence) or is_one_scene(samples)

    def objects(held_out: Sequence[Sample]) -> int:
        labels = [sample.labels for sample in held_out if sample.labels is not None]
        return sum(map(len, labels or confident(detections(original, held_out), family.confident)))

    return Footage(name, *split(samples, one_scene, source.fps, objects, name, original.classes), one_scene, source.fps)


def check_enough(samples: Sequence[Sample], name: str) -> None:
    if len(samples) < MIN_FRAMES:
        raise MotError(
            f"{name}: {len(samples)} frames are too few to learn from and judge by; give {MIN_FRAMES} or more"
        )


def split(
    samples: list[Sample],
    one_scene: bool,
    fps: float,
    objects: Callable[[Sequence[Sample]], int],
    name: str,
    classes: Sequence[str],
) -> tuple[list[Sample], list[Sample]]:
    """Holds out the last part that has enough objects to judge by, and refuses footage that has none."""
    most = 0
    for learn, held_out in _stretches(samples, fps) if one_scene else _interleaved(samples):
        held_out = spread(held_out, MAX_HELD_OUT)
        most = max(most, objects(held_out))
        if most >= MIN_OBJECTS:
            return learn, held_out
    raise MotError(
        f"{name}: too few objects to judge accuracy by: the best held-out part has {most} "
        f"of class {', '.join(classes[:3])}, and {MIN_OBJECTS} are needed; give longer or busier footage"
    )


def _sample(frame: Frame, data: Data, model: Model, own_size: bool, side: int | None) -> Sample:
    image = frame.image()
    height, width = image.shape[:2]
    at = place(width, height, Preprocess(side, side) if side else model.preprocess)
    if own_size or max(width / at.width, height / at.height) <= (1 if side else 2):
        at = Placement(0, 0, width, height, at.source)
    else:  # to bound memory
        at = Placement(0, 0, at.width, at.height, at.source)
        method = cv2.INTER_AREA if side else cv2.INTER_LINEAR
        image = np.asarray(cv2.resize(image, (at.width, at.height), interpolation=method), np.uint8)
    labels, ignored = map(at.to_input, data.labels.boxes(frame.number)) if data.labels else (None, None)
    return Sample(image, labels, ignored, frame.number)


def _stretches(samples: list[Sample], fps: float) -> Iterator[tuple[list[Sample], list[Sample]]]:
    # The mean step within runs of frames: the leaps between runs do not count.
    steps = np.diff([sample.number for sample in samples])
    gap = int(np.clip(GAP_SECONDS * fps / steps[steps <= np.median(steps) + 1].mean(), 1, len(samples) // MIN_FRAMES))
    for part in reversed(range(PARTS)):
        start, stop = len(samples) * part // PARTS, len(samples) * (part + 1) // PARTS
        yield samples[: max(0, start - gap)] + samples[stop + gap :], samples[start:stop]


def _interleaved(samples: list[Sample]) -> Iterator[tuple[list[Sample], list[Sample]]]:
    for part in reversed(range(PARTS)):
        yield [sample for index, sample in enumerate(samples) if index % PARTS != part], samples[part::PARTS]


def is_one_scene(samples: Sequence[Sample]) -> bool:
    """Whether a folder's images are a video's frames, whose neighbours must stay on one side of the split."""

    def outline(image: Image) -> np.ndarray:
        grey = cv2.resize(image, (16, 16), interpolation=cv2.INTER_AREA).mean(2).ravel()
        return (grey - grey.mean()) / (grey.std() + 1e-6)

    outlines = [outline(sample.image) for sample in samples]
    return bool(np.median([(a * b).mean() for a, b in pairwise(outlines)]) > SAME_SCENE_CORRELATION)
