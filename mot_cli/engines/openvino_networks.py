"""The OpenVINO engine. Compiling a network takes up to seconds, and loading it again a fraction of that."""

import io
import json
import threading
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from ..contracts.engine import EnginePlugin
from ..contracts.plugin import hookimpl
from ..core.arrays import Tensor
from ..core.files import PREFIX, cache_home, digest_of, read_sealed, write_sealed
from ..core.machine import engine_versions, processor
from .batching import in_chunks
from .openvino_core import openvino_core
from .openvino_ir import holds_ir, read_with_ir
from .saturation import openvino_saturates

if TYPE_CHECKING:
    import openvino

Settings = dict[str, str | int | bool]
Saved = tuple[tuple[int, ...], bool, bytes]  # a network's `shape` and `batched`, and its compiled model as exported

CHUNK = 8  # candidates at a time; more are no faster
_EXPORTING = threading.Lock()


class OpenVino(EnginePlugin):
    """OpenVINO on the processor. It alone runs a model that was imported from an OpenVINO IR."""

    # Left alone, it computes in bfloat16 or half precision where it can, and the boxes change.
    precision: ClassVar[str] = "f32"

    def __init__(self, graph: bytes) -> None:
        place = place_for(graph, _settings(graph, self.precision), CHUNK)
        self.network = _network(graph, self.precision, place)
        self.shape, self.batched = self.network.shape, self.network.batched
        self.request = self.network.compiled.create_infer_request()

    @classmethod
    def missing(cls) -> str | None:
        return None if find_spec("openvino") else "it is not installed; pip install openvino"

    def __call__(self, tensor: Tensor) -> Sequence[Tensor]:
        return in_chunks(self._run, CHUNK)(tensor) if self.batched else self._run(tensor)

    def _run(self, tensor: Tensor) -> Sequence[Tensor]:
        return self.request.infer(tensor, share_inputs=True, share_outputs=True).to_tuple()

    def another(self) -> "OpenVino":
        other = copy(self)
        other.request = self.network.copy().create_infer_request()
        return other


class Bfloat16(OpenVino):
    """OpenVINO in bfloat16, which moves the boxes a little."""

    precision = "bf16"

    @classmethod
    def missing(cls) -> str | None:
        flags = processor().split()
        return super().missing() or (None if "avx512_bf16" in flags else "this processor has no bfloat16 instructions")


@hookimpl
def mot_engine() -> type[EnginePlugin]:
    return OpenVino


@dataclass(frozen=True)
class Network:
    """`shape` is of one input. If it is `batched`, the graph takes any number of them, and `compiled` a CHUNK."""

    compiled: "openvino.CompiledModel"
    settings: Settings
    place: Path
    shape: tuple[int, ...]
    batched: bool

    def copy(self) -> "openvino.CompiledModel":
        """Another compiled model, for another thread: the requests to one take turns. Later runs get it too."""
        with _EXPORTING:
            if not (saved := _saved(self.place)):
                stream = io.BytesIO()
                self.compiled.export_model(stream)  # what it returns without one differs between releases
                saved = self.shape, self.batched, stream.getvalue()
                body = json.dumps(saved[:2]).encode() + b"\n" + saved[2]
                with suppress(OSError):  # a board may have nowhere to write
                    write_sealed(self.place, body)
        return _imported(saved[2], self.settings)


def place_for(graph: bytes, *facts: object) -> Path:
    """The cache's file for something that holds only with this graph, this processor and these engines."""
    key = digest_of(json.dumps([digest_of(graph), processor(), engine_versions(), *facts]).encode())
    return cache_home() / "engines" / key.removeprefix(PREFIX)


def _settings(graph: bytes, precision: str) -> Settings:
    settings: Settings = {"INFERENCE_PRECISION_HINT": precision, "INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1}
    if (b"QuantizeLinear" in graph or b"FakeQuantize" in graph) and openvino_saturates():
        # The same rounding, computed in float, and without a dense layer's input being quantized anew.
        settings |= {"LP_TRANSFORMS_MODE": False, "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0}
    return settings | {"ENABLE_CPU_PINNING": False}


@lru_cache(maxsize=1)  # a graph is timed, checked and then run
def _network(graph: bytes, precision: str, place: Path) -> Network:
    settings = _settings(graph, precision)
    if saved := _saved(place):
        shape, batched, exported = saved
        return Network(_imported(exported, settings), settings, place, shape, batched)
    core = openvino_core()
    model = read_with_ir(graph) if holds_ir(graph) else core.read_model(graph)
    sizes = model.input(0).get_partial_shape()
    shape, batched = tuple(max(size.get_min_length(), 1) for size in sizes), sizes.is_dynamic
    if batched:  # it would otherwise make new kernels for each number of candidates, at 2 ms a time
        model.reshape([CHUNK, *shape[1:]])
    return Network(core.compile_model(model, "CPU", settings), settings, place, shape, batched)


def _saved(place: Path) -> Saved | None:
    """None if it is absent or damaged."""
    with suppress(OSError):
        if body := read_sealed(place):
            facts, _, exported = body.partition(b"\n")
            shape, batched = json.loads(facts)
            return tuple(shape), batched, exported
    return None


def _imported(exported: bytes, settings: Settings) -> "openvino.CompiledModel":
    return openvino_core().import_model(exported, "CPU", settings)
