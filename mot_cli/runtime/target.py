"""The contract of a target plugin: the part of a bundle that is particular to one kind of hardware."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from ..contracts.accelerator import Accelerator
from ..contracts.compressor import Int8Rules
from ..contracts.plugin import Plugin
from ..core.model import Model

if TYPE_CHECKING:
    from ..contracts.detector import Engine
    from ..core.arrays import Tensor
    from ..core.records import Json

MANIFEST, BUNDLED_MODEL, HOST_PYTHON = "manifest.json", "model.mot", ".host-python"  # in every bundle
ARM_ONNXRUNTIME = "onnxruntime>=1.20,<1.21"
"""For `Built.requirements`. Later releases are reported to abort on Jetsons and Raspberry Pis, some at import."""


@dataclass(frozen=True)
class Build:
    """What a target is given."""

    model: Model
    folder: Path
    """The bundle, which `deploy` completes with the model, the runtime, the manifest and the scripts."""
    tensors: "Sequence[Tensor]"
    """The real frames, preprocessed, that `selftest` will use."""


@dataclass(frozen=True)
class Built:
    """What a target reports back."""

    readme: str = ""
    """Markdown for the bundle's README."""
    notes: tuple[str, ...] = ()
    """Lines for the summary."""
    facts: Mapping[str, "Json"] = field(default_factory=dict)
    """JSON values kept in the manifest, and handed to `engines` and `selftest`."""
    requirements: tuple[str, ...] = ()
    """pip requirements beyond `bundle_requirements`. One that names a package of the runtime's replaces its range."""
    before_install: str = ""
    """Lines of sh that `install` runs first. `$here` is the bundle; they may set `python` and `venv_options`."""
    precision: str = ""
    """What the device computes in, such as fp16, where that is not the model's own."""
    max_error: float = 0.0
    """How far the device's head maps may then be from the host's, relative to their spread."""


@dataclass(frozen=True)
class Need:
    """Something that this machine needs for one job, as `mot doctor` lists it."""

    job: str
    found: str | None
    """What was found, such as a version or a path; None if it is missing."""
    setup: str
    """How to get it."""


class Target(Plugin, ABC):
    """`choose` and `build` run on the host. `engines` and `selftest` run in the bundle, without ONNX or torch."""

    int8: ClassVar[Int8Rules | None] = None
    """None for hardware without INT8."""
    can_simulate: ClassVar[bool] = False
    """Whether something on an ordinary computer can stand in for the device."""
    simulate = False
    """Set in a bundle, before `engines` and `selftest` are called, if the stand-in is to be used."""

    def __init__(self, options: Any) -> None:
        self.options = options

    def needs(self) -> Sequence[Need]:
        """For `mot doctor`: the outside programs that the host can use for this target. Be quick, and stay offline."""
        return ()

    @classmethod
    def accelerator(cls, model: Model) -> Accelerator | None:
        """How fast it runs models of this kind, for `--target` on a compressor. With None, this machine times them."""
        return None

    def choose(self, model: Model, latency: Callable[[Model], float]) -> Model:
        """The form of the model to ship, or a MotError that says why none will do."""
        return model

    @abstractmethod
    def build(self, build: Build) -> Built: ...

    def present(self, folder: Path, facts: Mapping[str, "Json"]) -> bool:
        """Whether this machine has the device. If not, `run` asks for `--simulate`."""
        return True

    def engines(self, folder: Path, model: Model, facts: Mapping[str, "Json"]) -> "Callable[[], Mapping[str, Engine]]":
        """A function that opens one engine per graph; each worker thread calls it once. By default, on the CPU."""
        from ..engines.selection import fastest_engines

        return fastest_engines(model)

    def selftest(self, folder: Path, tensors: "Sequence[Tensor]", facts: Mapping[str, "Json"]) -> Sequence[str]:
        """Checks beyond those of every bundle. Return a line for each that passed; raise MotError on a failure."""
        return ()
