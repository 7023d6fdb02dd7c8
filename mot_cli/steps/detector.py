"""The detector of a run: which model, with which settings, and how it is opened."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from ..contracts import registry
from ..core.detection_settings import MIN_SCORE, DetectionSettings
from ..core.errors import MotError
from ..core.files import digest_of
from ..core.model import MAIN, Model
from ..core.options import Value
from ..core.records import Record, advance
from ..workspace import fingerprint
from ..workspace.context import Context, carry
from . import models

if TYPE_CHECKING:
    from ..media.frames import Frame
    from ..runtime.detection import FrameDetector

PADDLE = "paddle"


@dataclass(frozen=True)
class DetectorChoice:
    """All that decides a frame's boxes. It gives the cache key and the record's fields."""

    model: str
    """A digest."""
    family: str
    classes: tuple[str, ...]
    options: Mapping[str, Value]
    """Those of the family's that are set."""
    settings: DetectionSettings

    @classmethod
    def of(
        cls, digest: str, classes: Sequence[str], settings: DetectionSettings, record: Record | None, context: Context
    ) -> "DetectorChoice":
        family = models.load(digest, context).detector
        return cls(digest, family, tuple(classes), context.values("detector", family, record=record), settings)

    @property
    def key(self) -> dict[str, object]:
        plugin = fingerprint.plugin("detector", self.family, self.options)
        return {"model": self.model, "classes": self.classes, "plugin": plugin, **asdict(self.settings)}

    def note(self, record: Record | None) -> Record:
        """The record with this choice."""
        fields = self.settings.fields
        if self.settings.engine == PADDLE:  # it would not run what a later stage makes
            fields["engine"] = None
        options = carry(record, self.family, self.options)
        return advance(record, model=self.model, classes=list(self.classes), options=options, **fields)

    def fitted(self, shape: tuple[int, int] | None, context: Context) -> Model:
        """The model for frames of this shape, or of any."""
        if self.settings.engine == PADDLE:
            return models.load(self.model, context)
        return models.fitted(self.model, self.classes, shape, context, self.options, self.settings.size)

    def open(
        self, model: Model, frame: "Frame", context: Context, min_score: float
    ) -> "tuple[FrameDetector, FrameDetector | None, str]":
        """The detectors of a `fitted` model and of any original, warmed up on a frame, and their engine's name."""
        from ..engines.selection import engine_for
        from ..media.tensors import Feeder

        engine = self.settings.engine or engine_for(model, Feeder(model.preprocess)(frame)[0])
        native = engine == PADDLE
        detector = self._on_paddle(model, context, min_score) if native else self._on(model, engine, min_score)
        original = None
        if model.original:
            # The engine that is best for a taught model may not even run its original.
            other = None if model.taught else engine
            original = frame_detector(
                model.original, self.classes, self.options_for(model.original), other, self.settings, min_score
            )
        for each in filter(None, (detector, original)):
            each(frame)
        return detector, original, engine

    def options_for(self, model: Model) -> Mapping[str, Value]:
        """The original of a taught model may be of another family, and then has its own defaults."""
        return self.options if model.detector == self.family else {}

    def _on(self, model: Model, engine: str, min_score: float) -> "FrameDetector":
        return frame_detector(model, self.classes, self.options, engine, self.settings, min_score)

    def _on_paddle(self, model: Model, context: Context, min_score: float) -> "FrameDetector":
        """The import has left Paddle's own files in the cache, and a note of them beside the model."""
        from ..models.paddle.inference import Decoded, PaddleInference
        from ..runtime.detection import FrameDetector

        native = context.cache.notes(digest_of(model.to_bytes()))
        if "program" not in native or not context.cache.holds(native["parameters"]):
            raise MotError(
                "--engine paddle runs only an unchanged Paddle export with its post-processing: --model FOLDER"
            )
        program, parameters = context.cache.get(native["program"]), context.cache.path(native["parameters"])
        detector = Decoded(model, registry.load("detector", self.family).Options(**self.options))
        return FrameDetector(
            detector, lambda: {MAIN: PaddleInference(program, parameters)}, self.classes, min_score, self.settings
        )


def frame_detector(
    model: Model,
    classes: Sequence[str],
    options: Mapping[str, Value],
    engine: str | None,
    settings: DetectionSettings | None = None,
    min_score: float = MIN_SCORE,
) -> "FrameDetector":
    from ..engines.selection import fastest_engines
    from ..runtime.detection import FrameDetector

    family = registry.load("detector", model.detector)
    detector = family(model, family.Options(**options))
    return FrameDetector(detector, fastest_engines(model, engine), classes, min_score, settings)
