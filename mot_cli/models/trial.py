"""How well a model finds the known people of some pictures, when they are given to it in one way or another."""

import json
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from ..contracts import registry
from ..contracts.detector import Detector
from ..core.arrays import BOX_CLASS, BOX_SCORE, Boxes, Tensor
from ..core.errors import MotError, one_line
from ..core.machine import cores
from ..core.model import MAIN, Model, Preprocess
from ..core.preprocess import fit_image, place, to_tensor
from ..core.samples import Sample
from ..engines.selection import open_engine
from .lossless import PEOPLE

PICTURES = Path(__file__).with_name("pictures")
LEAST_SCORE, SURE_SCORE, MOST_SCORE = 0.02, 0.3, 0.999
MATCH, NEAR = 0.5, 0.3  # of IoU
MAX_LEAD = 0.7  # of log odds; a person who falls under a threshold in the graph must not outweigh the others
MAX_WORKERS = 4


@cache
def built_in_pictures() -> tuple[Sample, ...]:
    """Rendered people, two clear pictures first. A label's class is its place in PEOPLE."""
    samples = []
    for name, people in json.loads((PICTURES / "boxes.json").read_bytes()).items():
        image = cv2.imdecode(np.fromfile(PICTURES / name, np.uint8), cv2.IMREAD_COLOR)
        assert image is not None
        labels = np.array([[*boxes[part], 1, kind] for kind, part in enumerate(PEOPLE) for boxes in people])
        labels[:, :BOX_SCORE] = labels[:, :BOX_SCORE].clip(0, len(image))
        samples.append(Sample(np.asarray(image, np.uint8), labels))
    return tuple(samples)


@dataclass(frozen=True)
class Feed:
    """One way to give a picture to a graph. `shuffle` reorders its colours first, in ways that `steps` cannot."""

    steps: Preprocess
    shuffle: tuple[int, ...] = (0, 1, 2)


@dataclass(frozen=True)
class Mark:
    """How one class of a model did on one picture."""

    quality: float
    """From 0 to 1: each person's best score times IoU, averaged, and less for boxes where there is nobody."""
    odds: NDArray[np.float64]
    """The log odds of each person's best score, which still differ where scores are all near 1."""


def mark(found: Boxes, sample: Sample, part: int) -> Mark:
    """`found` holds boxes of one class, and `part` is the place in PEOPLE of what they should be."""
    assert sample.labels is not None
    truth = sample.labels[sample.labels[:, BOX_CLASS] == part, :BOX_SCORE]
    scores, overlap = found[:, BOX_SCORE, None], _overlap(found, truth)
    nobody = overlap.max(1, initial=0) < NEAR
    if sample.ignored is not None:  # labels that a model made miss people, whom a better model must be free to find
        nobody &= _overlap(found, sample.ignored[sample.ignored[:, BOX_CLASS] == part]).max(1, initial=0) < NEAR
    hits = (scores * overlap * (overlap >= MATCH)).max(0, initial=0)
    strays = np.square(scores[nobody]).sum()
    best = (scores * (overlap >= (MATCH + NEAR) / 2)).max(0, initial=0).clip(LEAST_SCORE, MOST_SCORE)
    return Mark(float(hits.sum() / max(1, len(truth) + strays)), np.log(best / (1 - best)))


def _overlap(found: Boxes, others: Boxes) -> NDArray[np.float64]:
    a, b = found[:, None, :BOX_SCORE], others[:, :BOX_SCORE]
    common = (np.minimum(a[..., 2:], b[:, 2:]) - np.maximum(a[..., :2], b[:, :2])).clip(0).prod(-1)
    return common / ((a[..., 2:] - a[..., :2]).prod(-1) + (b[:, 2:] - b[:, :2]).prod(-1) - common + 1e-9)


def displacement(found: Sequence[Boxes], samples: Sequence[Sample], part: int) -> float:
    """How far the middle of a sure box usually is from that of the nearest person, in that person's sizes."""
    distances = []
    for boxes, sample in zip(found, samples, strict=True):
        assert sample.labels is not None
        truth = sample.labels[sample.labels[:, BOX_CLASS] == part, :BOX_SCORE]
        sure = boxes[: len(truth)][boxes[: len(truth), BOX_SCORE] > SURE_SCORE, None, :BOX_SCORE]
        apart = np.linalg.norm(sure[..., :2] + sure[..., 2:] - truth[:, :2] - truth[:, 2:], axis=-1) / 2
        distances += (apart / np.sqrt((truth[:, 2:] - truth[:, :2]).prod(1))).min(1, initial=np.inf).tolist()
    return float(np.median(distances)) if distances else 0


def detector_of(model: Model) -> Detector:
    family = registry.load("detector", model.detector)
    return family(model, family.Options())


def boxes_in(detector: Detector, outputs: Sequence[Tensor], feed: Feed, sample: Sample) -> Boxes:
    height, width = sample.image.shape[:2]
    found = place(width, height, feed.steps).to_source(detector.decode(outputs, LEAST_SCORE))
    found[:, :BOX_SCORE] = found[:, :BOX_SCORE].clip(0, [width, height] * 2)
    return found


class Runner:
    """Runs one graph on the reference engine, so that a verdict rests on no timing, and on several cores."""

    def __init__(self, model: Model) -> None:
        self.first = open_engine(model.graphs[MAIN])
        self.idle, self.lock = [self.first], threading.Lock()

    def __call__(self, feeds: Sequence[Feed], sample: Sample) -> list[list[Tensor]]:
        """The outputs under each feed."""
        with ThreadPoolExecutor(min(cores(), MAX_WORKERS)) as pool:
            return list(pool.map(lambda feed: self._run(feed, sample), feeds))

    def _run(self, feed: Feed, sample: Sample) -> list[Tensor]:
        with self.lock:
            engine = self.idle.pop() if self.idle else self.first.another()
        image = fit_image(sample.image, feed.steps)[0][..., feed.shuffle]
        try:
            return [np.array(output) for output in engine(to_tensor(image, feed.steps))]
        except Exception as error:  # the engines' own errors share no narrower base
            size = f"{feed.steps.width}x{feed.steps.height}"
            raise MotError(f"its graph fails on a picture of {size}: {one_line(error)}") from error
        finally:
            self.idle.append(engine)


class Trial:
    """The marks of one class of one reading of a graph. No picture is run twice with the same feed."""

    def __init__(self, runner: Runner, model: Model, kind: int, part: int, samples: Sequence[Sample]) -> None:
        self.runner, self.detector, self.kind, self.part, self.samples = runner, detector_of(model), kind, part, samples
        self.marks: dict[Feed, list[Mark]] = {}

    def add(self, feed: Feed, outputs: Sequence[Tensor]) -> None:
        """Mark the outputs for the next picture that this feed has not had."""
        marks = self.marks.setdefault(feed, [])
        found = boxes_in(self.detector, outputs, feed, sample := self.samples[len(marks)])
        marks.append(mark(found[found[:, BOX_CLASS] == self.kind], sample, self.part))

    def race(self, feeds: Sequence[Feed], gap: float) -> list[Feed]:
        """The first feed, and those that never fall `gap` behind the best in the sum of their qualities."""
        running = list(dict.fromkeys(feeds))
        for index, sample in enumerate(self.samples):
            due = [feed for feed in running if len(self.marks.get(feed, ())) == index]
            for feed, outputs in zip(due, self.runner(due, sample), strict=True):
                self.add(feed, outputs)
            sums = {feed: sum(each.quality for each in self.marks[feed][: index + 1]) for feed in running}
            running = [feed for feed in running if feed == feeds[0] or sums[feed] > max(sums.values()) - gap]
        return running

    def quality(self, feed: Feed) -> float:
        return float(np.mean([each.quality for each in self.marks[feed]]))

    def lead(self, feed: Feed, other: Feed) -> tuple[float, float]:
        """How much the people's log odds differ between two feeds, and the first's lead in standard errors."""
        pairs = zip(self.marks[feed], self.marks[other], strict=True)
        leads = np.concatenate([ours.odds - theirs.odds for ours, theirs in pairs])
        leads = leads.clip(-MAX_LEAD, MAX_LEAD)
        return float(np.abs(leads).mean()), float(leads.mean() / (leads.std() + 1e-9) * np.sqrt(len(leads)))
