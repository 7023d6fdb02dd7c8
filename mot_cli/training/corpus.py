"""The images that `mot train` learns from and validates on. They stay on disk, and only the latest are in memory."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from ..contracts.detector import CONFIDENT
from ..core.arrays import BOX_CLASS, BOX_COLUMNS, BOX_SCORE, IDENTITY, Boxes, Image
from ..core.errors import MotError
from ..core.model import Preprocess
from ..core.preprocess import Placement, place
from ..core.samples import Sample
from ..core.terminal import progress, warn
from ..core.threads import in_order
from ..datasets.labels import CROWD, IGNORED, SCORED
from ..media.frames import Frame, ImageFile, read_image
from ..media.sources import Source, open_source
from .data import Data
from .footage import GAP_SECONDS, MIN_FRAMES, is_one_scene, spread

FPS = 25.0
"""Faster footage is thinned to this."""
HELD_OUT_SHARE, MAX_HELD_OUT = 0.1, 500
MEMORY_BYTES = 2 << 30
PORTION_PIXELS = 500_000_000
DOUBTFUL = 0.15  # a teacher's box from this score up to CONFIDENT is ignored
JPEG_QUALITY = 95


@dataclass(frozen=True, eq=False)
class Picture:
    file: Path
    size: tuple[int, int] | None
    """What its boxes were measured on, if the file is smaller."""
    labels: Boxes
    ignored: Boxes


class Corpus:
    """`teacher` labels the sources that have no ground truth, with the model's class indices.

    With `identities`, every label has an IDENTITY.
    """

    def __init__(
        self,
        steps: Preprocess,
        zoom: float,
        classes: int,
        teacher: Callable[[Frame], Boxes] | None,
        spool: Path,
        identities: bool = False,
    ) -> None:
        self.steps, self.growth, self.classes, self.teacher, self.spool = steps, zoom**0.5, classes, teacher, spool
        self.learn: list[list[Picture]] = []
        self.held_out: list[Picture] = []
        self.identities: list[dict[tuple[Path, float], int]] = [{} for _ in range(classes if identities else 0)]
        """For each class, the number that stands for an id. An id means one object only within its folder."""
        self._whole: list[Sample] = []
        self._recent = lru_cache(max(1, int(MEMORY_BYTES / (3 * steps.width * steps.height * zoom))))(self.load)

    def add(self, data: Data, hold_out: bool) -> None:
        """A source to learn from. With `hold_out`, a tenth of it is kept to validate on: of footage, the end."""
        pictures = self._pictures(data)
        if hold_out:
            if len(pictures) < MIN_FRAMES:
                raise MotError(f"{data.location.name}: {len(pictures)} images are too few; give {MIN_FRAMES} or more")
            count = min(round(len(pictures) * HELD_OUT_SHARE), MAX_HELD_OUT)
            if _is_footage(data) or is_one_scene([self.load(picture) for picture in pictures[:MIN_FRAMES]]):
                held, pictures = pictures[-count:], pictures[: -count - min(count, round(GAP_SECONDS * FPS))]
            else:
                held = spread(pictures, count)
                taken = set(held)
                pictures = [picture for picture in pictures if picture not in taken]
            self.held_out += held
        self.learn.append([self._numbered(picture) for picture in pictures] if self.identities else pictures)

    def add_validation(self, data: Data) -> None:
        self.held_out += spread(self._pictures(data), MAX_HELD_OUT)

    def check(self) -> None:
        learn = [picture for pictures in self.learn for picture in pictures]
        for pictures, purpose in ((learn, "learn from; give other --data"), (self.held_out, "validate on; give --val")):
            if not any(len(picture.labels) for picture in pictures):
                raise MotError(f"there are no objects of the model's classes to {purpose}")
        if self.identities and not any(self.identities):
            warn("the labels have no ids, so the embeddings learn nothing; add a sequence with gt.txt to --data")

    def draw(self, random: np.random.Generator) -> Sample:
        """A source's share goes by the root of its size, so that a long video does not drown a small set of photos."""
        shares = np.sqrt([len(pictures) for pictures in self.learn])
        pictures = self.learn[random.choice(len(shares), p=shares / shares.sum())]
        return self._recent(pictures[random.integers(len(pictures))])

    def portion(self, random: np.random.Generator) -> list[Sample]:
        """As many of the images as may be in memory together. If that is all, it is the same list each time."""
        if self._whole:
            return self._whole
        pictures = [picture for pictures in self.learn for picture in pictures]
        taken: dict[int, Sample] = {}
        pixels = 0
        for index in random.permutation(len(pictures)).tolist():
            if pixels > PORTION_PIXELS:
                return list(taken.values())
            taken[index] = self.load(pictures[index])
            pixels += taken[index].image[..., 0].size
        whole = [taken[index] for index in range(len(pictures))]
        # Just over the limit, another order might not have fitted, and a resumed run must see what this one does.
        self._whole = whole if pixels <= PORTION_PIXELS else []
        return whole

    def load(self, picture: Picture) -> Sample:
        whole = read_image(picture.file)
        image = self._shrunk(whole)
        at = Placement(0, 0, image.shape[1], image.shape[0], picture.size or (whole.shape[1], whole.shape[0]))
        return Sample(image, at.to_input(picture.labels), at.to_input(picture.ignored))

    def _numbered(self, picture: Picture) -> Picture:
        labels = np.column_stack([picture.labels[:, :BOX_COLUMNS], np.full(len(picture.labels), -1)])
        for label, given in zip(labels, picture.labels[:, IDENTITY:].ravel().tolist(), strict=False):
            if given >= 0:
                known = self.identities[int(label[BOX_CLASS])]
                label[IDENTITY] = known.setdefault((picture.file.parent, given), len(known))
        return replace(picture, labels=labels)

    def _shrunk(self, image: Image) -> Image:
        """No larger than training will ever show it."""
        height, width = image.shape[:2]
        at = place(width, height, self.steps)
        scale = max(at.width / width, at.height / height) * self.growth
        size = max(1, round(width * scale)), max(1, round(height * scale))
        return image if scale >= 1 else np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)

    def _pictures(self, data: Data) -> list[Picture]:
        source, folder = open_source(data.location), Path(tempfile.mkdtemp(dir=self.spool))
        unlabelled = self._unlabelled(data)

        def picture(frame: Frame) -> Picture:
            if data.labels:
                labels, ignored = data.labels.boxes(frame.number, identities=bool(self.identities))
            else:
                assert self.teacher
                labels, ignored = _taught(self.teacher(frame)[:, :BOX_COLUMNS])
            ignored = np.concatenate([ignored, unlabelled])
            if isinstance(frame, ImageFile):
                return Picture(frame.path, None, labels, ignored)
            image, file = frame.image(), folder / f"{frame.number}.jpg"
            cv2.imencode(".jpg", self._shrunk(image), [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tofile(file)
            return Picture(file, (image.shape[1], image.shape[0]), labels, ignored)

        frames = resampled(source, data) if _is_footage(data) else source.frames(data.span)
        pictures = []
        with progress(f"reading {data.location.name}", None) as advance:
            for _, made in in_order(picture, frames):
                pictures.append(made)
                advance()
        return pictures

    def _unlabelled(self, data: Data) -> Boxes:
        """A class that a source never labels is ignored all over it."""
        present = classes_in(data) if data.labels else range(self.classes)
        everywhere = [(0, 0, 1e6, 1e6, CROWD, kind) for kind in range(self.classes) if kind not in present]
        return np.array(everywhere, float).reshape(-1, BOX_CLASS + 1)


def classes_in(data: Data) -> Sequence[int]:
    """The classes of which a labelled source has at least one box."""
    assert data.labels
    boxes = (data.labels.read(number) for number in range(1, data.labels.count + 1))
    return sorted({int(kind) for some in boxes for kind in some[:, BOX_CLASS]})


def resampled(source: Source, data: Data) -> Iterator[Frame]:
    """The first frame of each 25th of a second."""
    last = -1
    for frame in source.frames(data.span):
        seconds = (frame.number - 1) / source.fps if frame.timestamp is None else frame.timestamp
        if (tick := int(seconds * FPS + 0.05)) > last:  # timestamps are rounded, often to milliseconds
            last = tick
            yield frame


def _is_footage(data: Data) -> bool:
    return bool(data.location.video or data.location.sequence)


def _taught(found: Boxes) -> tuple[Boxes, Boxes]:
    scores = found[:, BOX_SCORE]
    labels, ignored = found[scores >= CONFIDENT], found[(scores >= DOUBTFUL) & (scores < CONFIDENT)]
    labels[:, BOX_SCORE], ignored[:, BOX_SCORE] = SCORED, IGNORED
    return labels, ignored
