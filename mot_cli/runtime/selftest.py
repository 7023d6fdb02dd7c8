"""A bundle's `selftest`: does this machine give what the host gave, on the stored frames?"""

import argparse
import platform
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import ParamSpec, TypedDict, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..contracts.detector import Engine
from ..core.arrays import Tensor
from ..core.errors import MotError, one_line
from ..core.machine import all_cores
from ..core.model import MAIN
from ..core.preprocess import to_tensor
from ..core.records import VERSION, emit
from ..core.spans import ASSUMED_FPS
from ..core.table import Table
from ..core.terminal import say
from ..engines.selection import MAX_ERROR, map_error
from ..tracking.replay import rebind, replay
from .bundle import EXPECTED, Bundle
from .drift import Comparison, compare, sure_score

MAX_DISPUTED = 0.1
DEVICE_TREE = Path("/proc/device-tree/compatible")
BOARDS = (b"nvidia,tegra", b"xlnx,zynqmp", b"raspberrypi,")

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


class Check(TypedDict):
    name: str
    ok: bool
    text: str


def selftest(bundle: Bundle, words: list[str]) -> None:
    """Run every check, even after one has failed. A pipe or file on stdout gets the outcome as a record."""
    parser = argparse.ArgumentParser("selftest", description="Compare this machine's results with the host's.")
    parser.add_argument("--simulate", action="store_true", help="use the target's stand-in for the device")
    bundle.simulate = parser.parse_args(words).simulate
    # Only the PC that made the bundle simulates unasked. Elsewhere a missing device is the fault that is looked for.
    on_a_board = DEVICE_TREE.is_file() and any(name in DEVICE_TREE.read_bytes() for name in BOARDS)
    on_the_host = bundle.at_home and not on_a_board
    if on_the_host and bundle.target.can_simulate and not bundle.target.present(bundle.folder, bundle.facts):
        bundle.simulate = True
    latency: dict[str, float] = {}
    checks: dict[str, Callable[[Bundle], Iterator[str]]] = {
        "files": _files,
        "detector": _detector,
        "tracker": _tracker,
        **({"appearance": _appearance} if bundle.manifest["appearance"] else {}),
        **({"binder": _binder} if "binder" in bundle.manifest else {}),
        bundle.manifest["target"]["name"]: _target,
        "latency": partial(_latency, found=latency),
    }
    results = [result for name, check in checks.items() for result in _results(name, check(bundle))]
    failed = [result["name"] for result in results if not result["ok"]]
    if not sys.stdout.isatty():
        machine = f"{platform.machine()}, {all_cores()} cores"
        outcome = {"target": bundle.manifest["target"]["name"], "simulated": bundle.simulate, "passed": not failed}
        outcome |= {
            "machine": machine,
            "model": bundle.manifest["model"],
            "precision": bundle.manifest["precision"],
        }
        emit({"version": VERSION, "selftest": outcome | {"checks": results, "latency_ms": latency}})
    if failed:
        raise MotError(f"{len(failed)} of {len(checks)} checks failed: {', '.join(failed)}")
    say("selftest passed" + (", in simulation: no device was used" if bundle.simulate else ""))


def _results(name: str, lines: Iterator[str]) -> Iterator[Check]:
    try:
        for line in lines:
            say(f"ok      {name}: {line}")
            yield {"name": name, "ok": True, "text": line}
    except (MotError, OSError) as error:
        say(f"FAILED  {name}: {one_line(error)}")
        yield {"name": name, "ok": False, "text": one_line(error)}


def _files(bundle: Bundle) -> Iterator[str]:
    bundle.verify()
    yield f"all {len(bundle.manifest['files'])} match the manifest"


def _detector(bundle: Bundle) -> Iterator[str]:
    model, stored, engines, detector = bundle.model, _stored(bundle), _engines(bundle), bundle.detector(bundle.model)
    # A cascade's graphs run on what the host gave them, and a model of one graph runs on the pictures.
    runs = [(name, stored[f"input-{name}"], f"output-{name}") for name in engines if f"input-{name}" in stored]
    if MAIN in engines:
        runs += [(MAIN, tensor, f"maps{index}") for index, tensor in enumerate(_tensors(bundle))]
    errors, texts = [], []
    for name, tensor, expected in runs:
        outputs = engines[name](tensor)
        if any(np.isnan(output).any() for output in outputs):
            raise MotError("the network's outputs are not numbers (NaN)")
        if not model.run_only:  # such a graph's rows may come in any order, so it is judged by its boxes
            errors.append(map_error(outputs, stored[expected]))
    if errors:
        error, allowed = np.max(errors), max(MAX_ERROR[model.precision], bundle.manifest["max_error"])
        texts.append(f"the network's outputs differ from the host's by {error:.2%} (limit {100 * allowed:.3g}%)")
        if not error <= allowed:
            raise MotError(texts[0])

    boxes = Comparison()
    for index, image in enumerate(stored["images"]):
        boxes += compare(detector.find(engines, image), stored[f"boxes{index}"], sure_score(detector))
    if boxes.boxes:
        texts.append(f"{boxes.disputed} of {boxes.boxes} confident boxes differ")
    else:
        texts.append("no boxes were compared, as the model finds nobody in the stored pictures")
    if boxes.share > MAX_DISPUTED or not (errors or boxes.boxes):
        raise MotError("; ".join(texts) + ("" if boxes.boxes else "; deploy again with a --source that shows people"))
    yield "; ".join(texts)


def _latency(bundle: Bundle, found: dict[str, float]) -> Iterator[str]:
    """Milliseconds a frame for each stage, one after another on one thread."""
    seconds: dict[str, float] = defaultdict(float)
    engines = {name: TimedEngine(engine, seconds) for name, engine in _engines(bundle).items()}
    detector, images, detections = bundle.detector(bundle.model), _stored(bundle)["images"], _detections(bundle)
    for image in images:
        if detector.own_size:
            _timed(detector.find, "decode", seconds)(engines, image)
        else:
            tensor = _timed(to_tensor, "preprocess", seconds)(image, bundle.model.preprocess)
            _timed(detector.detect, "decode", seconds)(engines, tensor)
    seconds["decode"] -= seconds["inference"]
    found |= {name: total * 1000 / len(images) for name, total in seconds.items()}
    _timed(replay, "track", seconds)(bundle.tracker(detections.fps or ASSUMED_FPS), detections)
    found["track"] = seconds["track"] * 1000 / (detections.last - detections.first + 1)
    kind = "of the simulation, not the device" if bundle.simulate else "measured here"
    yield f"{', '.join(f'{name} {ms:.3f}' for name, ms in found.items())} ms a frame, {kind}"


def _timed(
    function: Callable[Arguments, Returned], stage: str, seconds: dict[str, float]
) -> Callable[Arguments, Returned]:
    """The same function, which adds the time of its calls to one stage."""

    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        start = time.perf_counter()
        result = function(*arguments, **keywords)
        seconds[stage] += time.perf_counter() - start
        return result

    return call


class TimedEngine:
    """Stands in for an engine, and counts the time of its calls, and of its methods, as inference."""

    def __init__(self, engine: Engine, seconds: dict[str, float]) -> None:
        self.engine, self.seconds = engine, seconds

    def __call__(self, tensor: Tensor) -> Sequence[Tensor]:
        return _timed(self.engine, "inference", self.seconds)(tensor)

    def __getattr__(self, name: str) -> object:
        found = getattr(self.engine, name)
        return _timed(found, "inference", self.seconds) if callable(found) else found


@cache
def _engines(bundle: Bundle) -> Mapping[str, Engine]:
    return bundle.engines()


def _tracker(bundle: Bundle) -> Iterator[str]:
    detections = _detections(bundle)
    tracks = replay(bundle.tracker(detections.fps or ASSUMED_FPS), detections)
    yield _same(tracks, _stored(bundle)["tracks"], "detections")


def _appearance(bundle: Bundle) -> Iterator[str]:
    identity, image = bundle.identity(), _stored(bundle)["images"][0]
    assert identity
    vectors = identity.embedder()(image, np.array([[0.0, 0.0, image.shape[1] / 2, image.shape[0]]]))
    if not (np.isfinite(vectors).all() and vectors.any()):
        raise MotError("the embedder's output is zero or not a number")
    yield f"the embedder runs on the processor, and gives {vectors.shape[1]} values"


def _binder(bundle: Bundle) -> Iterator[str]:
    stored, detections = _stored(bundle), _detections(bundle)
    binder = bundle.binder(detections.classes, detections.fps or ASSUMED_FPS)
    assert binder, "this check runs only for a bundle that has one"
    tracks = replace(detections, rows=stored["tracks"], embeddings=None)
    yield _same(rebind(binder, tracks, detections), stored["bound"], "input")


def _same(tracks: Table, expected: NDArray[np.float64], given: str) -> str:
    if tracks.rows.shape != expected.shape or not np.allclose(tracks.rows, expected, atol=0.01):
        raise MotError(f"its tracks differ from the host's, for the same {given}")
    return f"the host's {len(expected)} rows over {tracks.last - tracks.first + 1} frames"


def _detections(bundle: Bundle) -> Table:
    return Table.from_bytes(_stored(bundle)["detections"].tobytes())


def _target(bundle: Bundle) -> Iterator[str]:
    bundle.target.simulate = bundle.simulate
    yield from bundle.target.selftest(bundle.folder, _tensors(bundle), bundle.facts)


def _stored(bundle: Bundle) -> np.lib.npyio.NpzFile:
    return np.load(bundle.folder / EXPECTED)


def _tensors(bundle: Bundle) -> list[Tensor]:
    return [to_tensor(image, bundle.model.preprocess) for image in _stored(bundle)["images"]]
