"""ONNX Runtime and OpenVINO behind one call, and the measurement that chooses between them."""

import json
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from typing import Any

import numpy as np

from ..contracts.detector import Engine
from ..core.arrays import Tensor
from ..core.errors import MotError, one_line
from ..core.files import write_bytes
from ..core.machine import engine_versions
from ..core.model import CANDIDATES, Model
from ..core.terminal import warn
from .batching import in_chunks
from .onnx_session import open_session
from .openvino_networks import CHUNK, network_for, place_for

REFERENCE = "onnxruntime"
MAX_ERROR = {"float": 0.01, "mixed": 0.25, "int8": 0.25}  # of `map_error`; INT8 engines differ in how they round
TIMED_RUNS, TIMED_BATCH = 25, 16
MAX_TIMING_SECONDS = 0.15
USUAL_CANDIDATES = 50  # in a frame


class OnnxRuntime:
    """One thread a graph: frames run side by side, which beats splitting one frame among cores."""

    def __init__(self, graph: bytes) -> None:
        self.session = open_session(graph)
        first = self.session.get_inputs()[0]
        self.input, self.shape = first.name, tuple(1 if size == CANDIDATES else size for size in first.shape)
        self.batched = first.shape[:1] == [CANDIDATES]
        self.outputs = [output.name for output in self.session.get_outputs()]

    def __call__(self, tensor: Tensor) -> Sequence[Tensor]:
        return self.session.run(self.outputs, {self.input: tensor})

    def another(self) -> "OnnxRuntime":
        """An engine for another thread. A session may be run by several at once."""
        return self


class OpenVino:
    def __init__(self, graph: bytes) -> None:
        self.network = network_for(graph)
        self.shape, self.batched = self.network.shape, self.network.batched
        self.request = self.network.compiled.create_infer_request()

    def __call__(self, tensor: Tensor) -> Sequence[Tensor]:
        return in_chunks(self._run, CHUNK)(tensor) if self.batched else self._run(tensor)

    def _run(self, tensor: Tensor) -> Sequence[Tensor]:
        return self.request.infer(tensor, share_inputs=True, share_outputs=True).to_tuple()

    def another(self) -> "OpenVino":
        other = copy(self)
        other.request = self.network.copy().create_infer_request()
        return other


ENGINES: dict[str, Any] = {"onnxruntime": OnnxRuntime, "openvino": OpenVino}


def open_engine(graph: bytes, name: str = REFERENCE) -> Any:
    """An Engine for one thread, with the `shape` of one input. If it is `batched`, it takes any number of them."""
    if name not in ENGINES:
        raise MotError(f"{name} serves only detect and track; choose from: {', '.join(ENGINES)}")
    try:
        return ENGINES[name](graph)
    except Exception as error:  # the engines' own errors share no narrower base
        raise MotError(f"{name} cannot run the model: {one_line(error)}") from error


def latencies(graph: bytes) -> dict[str, float]:
    """Milliseconds for one input on one core, for each engine that takes the graph. Measured anew."""
    found, refusal = {}, MotError("neither onnxruntime nor openvino is installed")
    for name in engine_versions():
        try:
            found[name] = _best_time(open_engine(graph, name))
        except MotError as error:
            refusal = error
    if not found:
        raise refusal
    return found


def measured(graph: bytes) -> dict[str, float]:
    """`latencies`, measured once for each graph, processor and version of the engines."""
    path = place_for(graph)
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    found = latencies(graph)
    with suppress(OSError):  # a board may have nowhere to write
        write_bytes(path, json.dumps(found).encode())
    return found


def fastest(*graphs: bytes) -> str:
    """For a frame that goes through all these graphs."""
    runs = [(measured(graph), USUAL_CANDIDATES if CANDIDATES.encode() in graph else 1) for graph in graphs]
    return min(runs[0][0], key=lambda name: sum(times.get(name, np.inf) * count for times, count in runs))


def latency(model: Model, inputs: Mapping[str, float] | None = None) -> float:
    """Milliseconds in a model's graphs, on the faster engine, for so many inputs of each or else one. Measured anew."""
    return sum(min(latencies(graph).values()) * (inputs or {}).get(name, 1) for name, graph in model.graphs.items())


def engine_for(model: Model, tensor: Tensor | None = None) -> str:
    """The faster engine. Given a real frame, it must also agree there with the one that accuracy is judged on."""
    name = fastest(*model.graphs.values())
    # Each engine rewrites INT8 graphs in its own way, and a wrong rewrite raises no error.
    if name == REFERENCE or model.precision == "float" or tensor is None:
        return name
    for graph in model.graphs.values():
        reference = open_engine(graph)
        sample = _resampled(tensor, reference.shape)
        if not map_error(open_engine(graph, name)(sample), flattened(reference(sample))) <= MAX_ERROR[model.precision]:
            warn(f"{name} is faster, but computes this model wrongly here; using {REFERENCE}")
            return REFERENCE
    return name


def _resampled(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """The frame in the shape of a graph's input, which in a cascade is not the frame's."""
    places = (np.arange(wanted) * size // wanted for size, wanted in zip(tensor.shape, shape, strict=True))
    return tensor if tensor.shape == shape else tensor[np.ix_(*places)]


def flattened(maps: Sequence[Tensor]) -> Tensor:
    return np.concatenate([each.ravel() for each in maps])


def map_error(maps: Sequence[Tensor], expected: Tensor) -> float:
    """The worst head map's error against the `flattened` ones expected, relative to their spread."""
    if sum(each.size for each in maps) != expected.size:
        return np.inf
    parts = np.split(expected, np.cumsum([each.size for each in maps[:-1]], dtype=int))
    errors = [np.sqrt(np.mean((ours.ravel() - part) ** 2)) for ours, part in zip(maps, parts, strict=True)]
    return float(np.max(errors) / (expected.std() + 1e-6))


def fastest_engines(model: Model, name: str | None = None) -> Callable[[], Mapping[str, Engine]]:
    """A function that gives the calling thread its engines, on the faster runtime unless one is named."""
    first = {key: open_engine(graph, name or engine_for(model)) for key, graph in model.graphs.items()}
    claim = threading.Lock()

    def engines() -> Mapping[str, Engine]:
        return first if claim.acquire(blocking=False) else {key: engine.another() for key, engine in first.items()}

    return engines


def _best_time(engine: Any) -> float:
    # The shortest run is the one that other work on the machine disturbed least.
    count = TIMED_BATCH if engine.batched else 1
    tensor = np.random.default_rng(0).random((count * engine.shape[0], *engine.shape[1:]), np.float32)
    engine(tensor)
    times: list[float] = []
    while len(times) < 3 or (len(times) < TIMED_RUNS and sum(times) < MAX_TIMING_SECONDS):
        start, cpu_start = time.perf_counter(), time.process_time()
        engine(tensor)
        wall, cpu = time.perf_counter() - start, time.process_time() - cpu_start
        times.append(min(wall, cpu or wall))  # other processes inflate the one, and our other threads the other
    return min(times) * 1000 / count
