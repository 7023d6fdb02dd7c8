"""A bundle, as its own `run` and `selftest` see it."""

import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..contracts.detector import Detector, Engine
from ..core import options
from ..core.arrays import Tensor
from ..core.detection_settings import KEPT_SCORE, DetectionSettings
from ..core.errors import MotError
from ..core.files import digest_file
from ..core.model import Model
from ..engines.selection import REFERENCE, fastest_engines
from ..media.sources import Source
from ..tracking.binder import Binder
from ..tracking.identity import Identity
from ..tracking.tracker import Tracker
from .detection import FrameDetector
from .identities import Identities
from .pipeline import Pipeline, detection_by
from .schedule import Schedule
from .target import BUNDLED_MODEL, HOST_PYTHON, MANIFEST, Target

if TYPE_CHECKING:
    from ..core.records import Json

EXPECTED, CERTIFICATE, EMBEDDER = "test/expected.npz", "certificate.pem", "appearance.onnx"


class Bundle:
    def __init__(self, folder: Path, simulate: bool = False) -> None:
        self.folder, self.simulate = folder, simulate
        try:
            self.manifest = json.loads((folder / MANIFEST).read_bytes())
        except ValueError:
            raise MotError(f"{folder / MANIFEST} is damaged; copy the bundle again") from None
        self.facts: Mapping[str, Json] = self.manifest["facts"]
        self._opened: dict[DetectionSettings, tuple[FrameDetector, FrameDetector | None]] = {}

    def verify(self) -> None:
        """Refuse files that are not those that were deployed."""
        files = self.manifest["files"]
        changed = [
            name for name in files if not (path := self.folder / name).is_file() or digest_file(path) != files[name]
        ]
        if changed:
            raise MotError(f"changed or missing since the bundle was made: {', '.join(changed[:5])}")

    @property
    def at_home(self) -> bool:
        """Whether the Python that made the bundle is the one that runs it."""
        note = self.folder / HOST_PYTHON
        return note.is_file() and note.read_bytes() == os.fsencode(sys.executable)

    @cached_property
    def model(self) -> Model:
        return Model.from_bytes((self.folder / BUNDLED_MODEL).read_bytes(), BUNDLED_MODEL)

    @cached_property
    def target(self) -> Target:
        return self._make("target")

    @cached_property
    def engines(self) -> Callable[[], Mapping[str, Engine]]:
        name = self.manifest["target"]["name"]
        if self.simulate and not self.target.can_simulate:
            raise MotError(f"the {name} target has no simulation; leave out --simulate")
        if not (self.simulate or self.target.present(self.folder, self.facts)):
            advice = ", or add --simulate to go without one" if self.target.can_simulate else ""
            raise MotError(f"no {name} device was found; see README.md for how to set it up{advice}")
        self.target.simulate = self.simulate
        return self.target.engines(self.folder, self.model, self.facts)

    @property
    def certificate(self) -> Path | None:
        """The camera's own, if one was deployed."""
        return self.folder / CERTIFICATE if CERTIFICATE in self.manifest["files"] else None

    def pipeline(
        self, fps: float, recording: Source | None = None, hides_faces: bool = False, timed: bool = True
    ) -> Pipeline:
        """For a recording, or else for a live source. A bundle's pipelines share their engines."""
        classes, tracker = self.manifest["classes"], self.tracker(fps)
        settings = DetectionSettings.read(self.manifest).for_run(hides_faces, timed)
        if settings not in self._opened:
            self._opened[settings] = self._detectors(settings, min(tracker.min_score, KEPT_SCORE))
        detector, original = self._opened[settings]
        identity = self.identity()
        pixels = bool(tracker.needs_pixels or identity)
        detection = detection_by(detector, original, fps, recording, paced=not recording, pixels=pixels)
        binder, identities = self.binder(classes, fps), Identities(identity, live=not recording) if identity else None
        return Pipeline(
            detection, classes, fps, tracker, binder, schedule=Schedule.of(detector, fps), identity=identities
        )

    def _detectors(self, settings: DetectionSettings, lowest: float) -> tuple[FrameDetector, FrameDetector | None]:
        """The model's and its original's. What runs on a device is checked against the processor."""
        model, classes, on_device, opened = self.model, self.manifest["classes"], self.target.can_simulate, self.engines

        def engines() -> Mapping[str, Engine]:
            return {name: _finite(engine) if on_device else engine for name, engine in opened().items()}

        detector = FrameDetector(self.detector(model), engines, classes, lowest, settings)
        if not (other := model.original or (model if on_device else None)):
            return detector, None
        runs = fastest_engines(other, REFERENCE if on_device else None)
        return detector, FrameDetector(self.detector(other), runs, classes, lowest, settings)

    def detector(self, model: Model) -> Detector:
        plugin, filled = self._plugin("detector" if model.detector == self.model.detector else "fallback")
        return plugin(model, filled)

    def tracker(self, fps: float) -> Tracker:
        return self._make("tracker", fps)

    def identity(self) -> Identity | None:
        """None if it was deployed without appearance. The embedder runs on the processor, whatever the target."""
        if not self.manifest["appearance"]:
            return None
        model = self.folder / EMBEDDER if EMBEDDER in self.manifest["files"] else None
        return Identity(self.manifest["classes"], model, self.manifest["offline"])

    def binder(self, classes: Sequence[str], fps: float) -> Binder | None:
        """None if the bundle has none."""
        return self._make("binder", classes, fps) if "binder" in self.manifest else None

    def _make(self, kind: str, *arguments: object) -> Any:
        plugin, filled = self._plugin(kind)
        return plugin(filled, *arguments)

    def _plugin(self, kind: str) -> tuple[Any, Any]:
        entry = self.manifest[kind]
        plugin = getattr(import_module(entry["module"]), entry["class"])
        values = options.checked(plugin.Options, entry["options"], entry["name"])
        inside = {key: self.folder / value if isinstance(value, Path) else value for key, value in values.items()}
        return plugin, plugin.Options(**inside)


def _finite(engine: Engine) -> Engine:
    """A device that fails can give NaN with no error, and that decodes as a frame with nobody in it."""

    def call(tensor: Tensor) -> Sequence[Tensor]:
        maps = engine(tensor)
        if not all(np.isfinite(each).all() for each in maps):
            raise MotError("the device's output is not finite")
        return maps

    return engine if hasattr(engine, "on_pixels") else call  # one that takes pixels computes in integers
