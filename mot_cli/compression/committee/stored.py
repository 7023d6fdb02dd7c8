"""A source's labels as the cache keeps them: without the frames, which are read again."""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from ...core.arrays import Boxes, Image
from ...core.samples import Footage, Sample
from ...media.sources import Source
from .choice import read


@dataclass(frozen=True)
class ModelLabels:
    classes: tuple[str, ...]
    side: int
    """Boxes are in the pixels of frames that were shrunk to at most this on their longer side."""
    labels: dict[int, Boxes]
    """By frame number."""
    ignored: dict[int, Boxes]
    seen: dict[int, Boxes]
    """All that may be a person, however faint or still. Pictures hide the faces in these."""
    learn: list[int]
    held_out: list[int]
    one_scene: bool
    background: Image | None

    def samples(self, source: Source, numbers: list[int]) -> Iterator[Sample]:
        for sample in read(source, numbers, self.side):
            yield replace(sample, labels=self.labels[sample.number], ignored=self.ignored[sample.number])

    def footage(self, source: Source, name: str) -> Footage:
        samples = list(self.samples(source, sorted(self.learn + self.held_out)))
        learn, held_out = ([each for each in samples if each.number in part] for part in (self.learn, self.held_out))
        return Footage(name, learn, held_out, self.one_scene, source.fps, self.background)

    def to_bytes(self) -> bytes:
        facts = {name: getattr(self, name) for name in ("classes", "side", "learn", "held_out", "one_scene")}
        boxes = [part[number] for number in self.labels for part in (self.labels, self.ignored, self.seen)]
        picture = np.empty(0, np.uint8) if self.background is None else cv2.imencode(".png", self.background)[1]
        stream = io.BytesIO()
        np.savez(
            stream,
            facts=json.dumps(facts | {"numbers": list(self.labels)}),
            counts=list(map(len, boxes)),
            boxes=np.concatenate(boxes).round(3),
            background=picture,
        )
        return stream.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "ModelLabels":
        stored = np.load(io.BytesIO(data), allow_pickle=False)
        facts, picture = json.loads(str(stored["facts"])), stored["background"]
        numbers, boxes = facts.pop("numbers"), np.split(stored["boxes"], np.cumsum(stored["counts"])[:-1])
        return cls(
            **facts | {"classes": tuple(facts["classes"])},
            labels=dict(zip(numbers, boxes[::3], strict=True)),
            ignored=dict(zip(numbers, boxes[1::3], strict=True)),
            seen=dict(zip(numbers, boxes[2::3], strict=True)),
            background=np.asarray(cv2.imdecode(picture, cv2.IMREAD_COLOR), np.uint8) if picture.size else None,
        )
