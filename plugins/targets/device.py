"""What the Jetson and NCS2 targets share: graphs run in an engine process, and its device is checked as it goes."""

import math
import threading
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, cast

from mot_cli.api import Model, MotError, Preprocess, Target

if TYPE_CHECKING:
    from mot_cli.api.arrays import Tensor
    from mot_cli.api.detection import Engine
    from mot_cli.api.device import EngineProcess, GraphFile

CHECK_SECONDS, RECHECK_SECONDS = 30.0, 1.0  # between two tests: as a rule, and at least while outputs look wrong
MAX_CHANGE = 0.25  # of the difference between the two test pictures' outputs; a sound device repeats them
INPUT_STEP = 61  # one value in this many tells two inputs apart
ADVICE = "check its power and cooling, restart it, and run selftest"


class DeviceFacts(TypedDict):
    graphs: "Mapping[str, GraphFile]"
    precision: str
    rivals: Mapping[str, str]
    """Of a Jetson only: its precision, and for each INT8 graph's file the FP16 one to time against it."""


class DeviceTarget(Target):
    """A target whose library runs under another Python. A subclass writes `start`."""

    can_simulate = True
    bundle_modules = (__name__, "mot_cli.api.device", "mot_cli.api.install")
    lanes = 1
    """How many calls the device takes at once."""
    process: "EngineProcess | None" = None
    remarks: tuple[str, ...] = ()
    """What `choose` has to say in the summary."""

    @abstractmethod
    def start(self, folder: Path, facts: DeviceFacts) -> "EngineProcess":
        """The engine process, on the device or on its stand-in."""

    def engines(self, folder: Path, model: Model, facts: Mapping[str, object]) -> "Callable[[], Mapping[str, Engine]]":
        process = self.process = self.start(folder, cast(DeviceFacts, facts))
        checked = {
            name: CheckedEngine(engine, process.graphs[name]["inputs"][0][1], model.preprocess, self.lanes)
            for name, engine in process.engines().items()
        }
        return lambda: checked

    def selftest(self, folder: Path, tensors: "Sequence[Tensor]", facts: Mapping[str, object]) -> Sequence[str]:
        return [f"ran on {self.process.description}"] if self.process else []


class CheckedEngine:
    """An engine that raises MotError when its device fails in silence, with zeros, old results or wrong numbers.

    It notes the device's outputs for two test pictures at the start, and asks for them again every half minute, and at
    once when an output is all zeros or repeats that of another input. Only a changed answer ends the run, so neither
    an empty scene nor a frozen camera can. No other model is needed, which a small board could not afford.
    """

    def __init__(self, engine: "Engine", shape: Sequence[int], steps: Preprocess, lanes: int) -> None:
        import numpy as np

        self.engine, self.lanes = engine, lanes
        pixels = np.random.default_rng(0).uniform(0, 1, (2, *shape)) * np.reshape([96, 192], (2, *[1] * len(shape)))
        self.pictures = ((pixels + 32 - np.mean(steps.mean)) / np.mean(steps.std)).astype(np.float32)
        self.answers = [self._answer(picture) for picture in self.pictures]
        self.contrast = abs(self.answers[0] - self.answers[1]).mean()
        if not self.contrast:
            raise MotError(f"the device gives the same output for different pictures, or no numbers; {ADVICE}")
        self.recent: deque[tuple[float, float]] = deque(maxlen=2 * lanes)
        """The sums of the latest inputs and of their outputs."""
        self.tested, self.lock = time.monotonic(), threading.Lock()
        self.suspected = -math.inf
        self.failure = ""

    def __call__(self, tensor: "Tensor") -> "Sequence[Tensor]":
        outputs = self.engine(tensor)
        given = float(tensor.ravel()[::INPUT_STEP].sum(dtype=float))
        got = sum(float(output.sum(dtype=float)) for output in outputs)
        with self.lock:
            repeated = any(got == output and given != source for source, output in self.recent)
            self.recent.append((given, got))
            now = time.monotonic()
            if (repeated or got == 0 or not math.isfinite(got)) and now - self.suspected > RECHECK_SECONDS:
                self.suspected = now
                self._test()
            elif now - self.tested > CHECK_SECONDS:
                self._test()
            if self.failure:
                raise MotError(self.failure)
        return outputs

    def _test(self) -> None:
        for picture, expected in zip(self.pictures, self.answers, strict=True):
            for _ in range(self.lanes):  # calls take the lanes in turn
                if abs(self._answer(picture) - expected).mean() > MAX_CHANGE * self.contrast:
                    self.failure = self.failure or (
                        "the device no longer gives the output that it gave for a test picture, so up to "
                        f"{math.ceil(time.monotonic() - self.tested)} s of results may be wrong; {ADVICE}"
                    )
        self.tested = time.monotonic()

    def _answer(self, picture: "Tensor") -> "Tensor":
        """All outputs in a row. What is not finite counts as 0, since noise may overflow FP16 on a sound device."""
        import numpy as np

        values = np.concatenate([output.ravel() for output in self.engine(picture)], dtype=float)
        return np.where(np.isfinite(values), values, 0)
