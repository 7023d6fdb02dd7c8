"""OpenVINO's compiled networks. Compiling one takes up to seconds, and loading it again a fraction of that."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..core.files import PREFIX, cache_home, digest_of, read_sealed, write_sealed
from ..core.machine import engine_versions, processor
from .saturation import openvino_saturates

CHUNK = 8  # candidates at a time; more are no faster
_EXPORTING = threading.Lock()


@dataclass(frozen=True)
class Network:
    """`shape` is of one input. If it is `batched`, the graph takes any number of them, and `compiled` a CHUNK."""

    compiled: Any
    settings: dict[str, Any]
    place: Path
    shape: tuple[int, ...]
    batched: bool

    def copy(self) -> Any:
        """Another compiled model, for another thread: the requests to one take turns. Later runs get it too."""
        with _EXPORTING:
            if not (saved := _saved(self.place)):
                saved = [self.shape, self.batched], self.compiled.export_model().getvalue()
                body = json.dumps(saved[0]).encode() + b"\n" + saved[1]
                with suppress(OSError):  # a board may have nowhere to write
                    write_sealed(self.place, body)
        return _imported(saved[1], self.settings)


def place_for(graph: bytes, *facts: Any) -> Path:
    """The cache's file for something that holds only with this graph, this processor and these engines."""
    key = digest_of(json.dumps([digest_of(graph), processor(), engine_versions(), *facts]).encode())
    return cache_home() / "engines" / key.removeprefix(PREFIX)


def network_for(graph: bytes) -> Network:
    return _network(graph, place_for(graph, _settings(graph), CHUNK))


def _settings(graph: bytes) -> dict[str, Any]:
    # Left alone, it computes in bfloat16 or half precision where it can, and the boxes change.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1}
    if b"QuantizeLinear" in graph and openvino_saturates():
        # The same rounding, computed in float, and without a dense layer's input being quantized anew.
        settings |= {"LP_TRANSFORMS_MODE": False, "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0}
    return settings | {"ENABLE_CPU_PINNING": False}


@lru_cache(maxsize=1)  # a graph is timed, checked and then run
def _network(graph: bytes, place: Path) -> Network:
    import openvino

    settings = _settings(graph)
    if saved := _saved(place):
        (shape, batched), exported = saved
        return Network(_imported(exported, settings), settings, place, tuple(shape), batched)
    core = openvino.Core()
    model = core.read_model(graph)
    sizes = model.input(0).get_partial_shape()
    shape, batched = tuple(max(size.get_min_length(), 1) for size in sizes), sizes.is_dynamic
    if batched:  # it would otherwise make new kernels for each number of candidates, at 2 ms a time
        model.reshape([CHUNK, *shape[1:]])
    return Network(core.compile_model(model, "CPU", settings), settings, place, shape, batched)


def _saved(place: Path) -> tuple[Any, bytes] | None:
    """The input's facts and the exported network; None if they are absent or damaged."""
    with suppress(OSError):
        if body := read_sealed(place):
            facts, _, exported = body.partition(b"\n")
            return json.loads(facts), exported
    return None


def _imported(exported: bytes, settings: dict[str, Any]) -> Any:
    import openvino

    return openvino.Core().import_model(exported, "CPU", settings)
