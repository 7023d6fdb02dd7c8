"""Every engine behind one call, and the measurement that chooses between them."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Literal, overload

import numpy as np

from ..contracts import registry
from ..contracts.detector import Engine
from ..contracts.engine import EnginePlugin
from ..core.arrays import Tensor
from ..core.errors import MotError, one_line, unknown
from ..core.files import write_bytes
from ..core.model import CANDIDATES, Model
from ..core.preprocess import to_tensor
from ..core.terminal import warn
from .cuda import Cuda
from .onnx_session import OnnxRuntime
from .openvino_ir import holds_ir
from .openvino_networks import Bfloat16, OpenVino, place_for

REFERENCE = "reference"
"""Stands for the engine that accuracy is judged on: ONNX Runtime, or OpenVINO for an IR, which no other runs."""
BUNDLED = ("onnxruntime", "openvino")
"""The engines that a bundle can count on wherever it runs. Models are compressed for these."""
BFLOAT16 = "openvino-bf16"
"""It changes the boxes, so it is not among the usable engines, and runs only where it is named."""
MAX_ERROR = {"float": 0.01, "mixed": 0.25, "int8": 0.25}  # of `map_error`; INT8 engines differ in how they round
TIMED_RUNS, TIMED_BATCH = 25, 16
MAX_TIMING_SECONDS = 0.15
LONG_RUN_SECONDS = 0.5  # of a graph that takes this long one run is enough, and otherwise there are three
USUAL_CANDIDATES = 50  # in a frame
# A bundle has no entry points to find them by.
_BUILT_IN: dict[str, type[EnginePlugin]] = {"onnxruntime": OnnxRuntime, "openvino": OpenVino, "cuda": Cuda}
_warn_once = cache(warn)


def engine_plugin(name: str) -> type[EnginePlugin]:
    """The engine of this name, or the error that says why this machine has none."""
    if name == "paddle" and name not in _names():
        raise MotError(f"paddle serves only detect and track; choose from: {', '.join(usable_engines())}")
    if name not in (known := [*_names(), BFLOAT16]):
        raise unknown("engine", name, known)
    plugin = Bfloat16 if name == BFLOAT16 else _BUILT_IN.get(name) or registry.load("engine", name)
    if lack := plugin.missing():
        raise MotError(f"the {name} engine cannot run here: {lack}")
    return plugin


def usable_engines() -> list[str]:
    """Those for which this machine has what they need. A broken plugin is named in a warning."""
    found = []
    for name in _names():
        try:
            if not (_BUILT_IN.get(name) or registry.load("engine", name)).missing():
                found.append(name)
        except MotError as error:
            _warn_once(str(error))
    return found


def _names() -> list[str]:
    return list(dict.fromkeys([*_BUILT_IN, *registry.installed("engine")]))


def _reference(graph: bytes) -> str:
    return "openvino" if holds_ir(graph) else "onnxruntime"


@overload
def open_engine(graph: bytes, name: Literal["openvino"]) -> OpenVino: ...
@overload
def open_engine(graph: bytes, name: str = REFERENCE) -> EnginePlugin: ...
def open_engine(graph: bytes, name: str = REFERENCE) -> EnginePlugin:
    """An Engine for one thread, with the `shape` of one input. If it is `batched`, it takes any number of them."""
    name = _reference(graph) if name == REFERENCE else name
    plugin = engine_plugin(name)
    try:
        return plugin(graph)
    except Exception as error:  # the engines' own errors share no narrower base
        raise MotError(f"{name} cannot run the model: {one_line(error)}") from error


def latencies(graph: bytes, among: Iterable[str] = BUNDLED) -> dict[str, float]:
    """Milliseconds for one input from one thread, for each of these engines that runs the graph. Measured anew."""
    found, refusals = {}, []
    for name in among:
        try:
            found[name] = _best_time(graph, name)
        except MotError as error:
            refusals.append(str(error))
    if not found:
        raise MotError("; ".join(refusals))
    return found


def measured(graph: bytes, among: Sequence[str] | None = None) -> dict[str, float]:
    """`latencies`, by default of every usable engine. Each is measured once for a graph, machine and its version."""
    among = usable_engines() if among is None else among
    path = place_for(graph, "latencies", os.environ.get("CUDA_VISIBLE_DEVICES"))
    known: dict[str, float | None] = {}  # None for an engine that cannot run the graph
    with suppress(OSError, ValueError):
        known = json.loads(path.read_bytes())
    before = dict(known)
    for name in (name for name in among if name not in known):
        try:
            known[name] = _best_time(graph, name)
        except MotError as error:
            if name not in BUNDLED and not holds_ir(graph):
                _warn_once(f"{error}; going on without it")
            # A device may be busy, or get its libraries later, so its failure is not remembered.
            if name in BUNDLED or holds_ir(graph) or engine_plugin(name).on_processor:
                known[name] = None
    if not (found := {name: ms for name in among if (ms := known.get(name)) is not None}):
        return latencies(graph, among or BUNDLED)  # it raises each engine's reason
    if known != before:
        with suppress(OSError):  # a board may have nowhere to write
            write_bytes(path, json.dumps(known).encode())
    return found


def engines_for(model: Model, among: Sequence[str] | None = None) -> list[str]:
    """The engines that run all of a model's graphs here, the fastest for a usual frame first."""
    runs = [
        (measured(graph, among), USUAL_CANDIDATES if CANDIDATES.encode() in graph else 1)
        for graph in model.graphs.values()
    ]
    if not (names := [name for name in runs[0][0] if all(name in times for times, _ in runs)]):
        raise MotError("no one engine runs all of the model's graphs")
    return sorted(names, key=lambda name: sum(times[name] * count for times, count in runs))


def latency(model: Model, inputs: Mapping[str, float] | None = None) -> float:
    """Milliseconds in a model's graphs on one core, for so many inputs of each or else one. Measured anew."""
    return sum(min(latencies(graph).values()) * (inputs or {}).get(name, 1) for name, graph in model.graphs.items())


def engine_for(model: Model, tensor: Tensor | None = None, among: Sequence[str] | None = None) -> str:
    """The fastest engine that agrees with the reference on this real frame. Without one, noise checks a plugin's."""
    graphs = model.graphs.values()
    reference = _reference(next(iter(graphs)))
    for name in engines_for(model, among):
        # Each engine rewrites INT8 graphs in its own way, and a wrong rewrite raises no error.
        if name == reference or (name in BUNDLED and (model.precision == "float" or tensor is None)):
            return name
        if tensor is None:
            size = model.preprocess.height, model.preprocess.width, 3
            sample = to_tensor(np.random.default_rng(0).integers(0, 256, size, np.uint8), model.preprocess)
        else:
            sample = tensor
        try:
            if all(_error(graph, name, sample) <= MAX_ERROR[model.precision] for graph in graphs):
                return name
            _warn_once(f"{name} is faster, but computes this model wrongly here; going on without it")
        except MotError as error:
            _warn_once(f"{error}; going on without it")
    return reference


def _error(graph: bytes, name: str, tensor: Tensor) -> float:
    reference, engine = open_engine(graph), open_engine(graph, name)
    sample = _resampled(tensor, reference.shape)
    return map_error(_called(engine, name, sample), flattened(reference(sample)))


def _called(engine: Engine, name: str, tensor: Tensor) -> Sequence[Tensor]:
    """An engine's first call, which is where a device's libraries often fail."""
    try:
        return engine(tensor)
    except Exception as error:
        raise MotError(f"{name} cannot run the model: {one_line(error)}") from error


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
    if not (maps := [each for each in maps if each.size]):  # a graph that ends in suppression may find nothing
        return 0
    parts = np.split(expected, np.cumsum([each.size for each in maps[:-1]], dtype=int))
    errors = [np.sqrt(np.mean((ours.ravel() - part) ** 2)) for ours, part in zip(maps, parts, strict=True)]
    return float(np.max(errors) / (expected.std() + 1e-6))


def fastest_engines(model: Model, name: str | None = None) -> Callable[[], Mapping[str, Engine]]:
    """A function that gives the calling thread its engines, on the fastest runtime unless one is named."""
    name = name or engine_for(model)
    first = {key: open_engine(graph, name) for key, graph in model.graphs.items()}
    claim = threading.Lock()

    def engines() -> Mapping[str, Engine]:
        return first if claim.acquire(blocking=False) else {key: engine.another() for key, engine in first.items()}

    return engines


def _best_time(graph: bytes, name: str) -> float:
    # The shortest run is the one that other work on the machine disturbed least.
    engine = open_engine(graph, name)
    count = TIMED_BATCH if engine.batched else 1
    tensor = np.random.default_rng(0).random((count * engine.shape[0], *engine.shape[1:]), np.float32)
    _called(engine, name, tensor)
    times: list[float] = []
    while len(times) < TIMED_RUNS and sum(times) < (MAX_TIMING_SECONDS if len(times) >= 3 else LONG_RUN_SECONDS):
        start, cpu_start = time.perf_counter(), time.process_time()
        engine(tensor)
        wall, cpu = time.perf_counter() - start, time.process_time() - cpu_start
        # Other processes inflate the one, and our other threads the other. A device's work is not CPU time at all.
        times.append(min(wall, cpu or wall) if engine.on_processor else wall)
    return min(times) * 1000 / count
