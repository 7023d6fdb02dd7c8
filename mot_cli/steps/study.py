"""A study file: the axes of a sweep, and the data that it learns from and is scored on. All is checked on reading."""

import json
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import TypeVar, cast

from ..contracts import registry
from ..core import options
from ..core.corruption import parse_corruption
from ..core.errors import MotError, unknown
from ..core.files import expanded
from ..core.options import Option, Value
from ..core.records import Json
from ..core.spans import WHOLE, Frames, Span, parse_span
from ..formats.sequence import sequence_folders
from ..media.location import locate
from ..models.lossless import PEOPLE
from ..training.data import find_data
from ..training.plan import Plan
from ..workspace import config
from ..workspace.context import Context
from . import models
from .evaluation.ground_truth import ground_truths, truth_for_source

T = TypeVar("T")
TRAIN, NONE = "train", "none"
MAX_CELLS = 100_000
_KEYS = ("classes", "seed", "learn", "score", "detectors", "compressors", "trackers", "noise", "corrupt")
_STEP_SETTINGS = ("labels", "max_drop", "target")  # the flags that every compressor has
_NOISE = Option("level", float, (), 0)


@dataclass(frozen=True)
class Step:
    """A plugin, or `train`, and its options. Equal steps compare equal, however they were written."""

    name: str
    written: str = "{}"

    @classmethod
    def of(cls, name: str, values: Mapping[str, Value]) -> "Step":
        return cls(name, json.dumps(options.plain(values), sort_keys=True))

    @property
    def values(self) -> dict[str, Json]:
        return json.loads(self.written)


@dataclass(frozen=True)
class Detector:
    model: str | None
    """A file or a digest; None where `steps` train an architecture from the start."""
    steps: tuple[Step, ...] = ()


@dataclass(frozen=True)
class Footage:
    paths: Sequence[Path] = ()
    span: Span = WHOLE


@dataclass(frozen=True)
class Study:
    path: Path
    classes: list[str] | None
    seed: int
    learn: Footage
    labels: bool
    score: Footage
    gt: Sequence[str]
    detectors: Mapping[str, Detector]
    compressors: Mapping[str, tuple[Step, ...]]
    corruptions: Sequence[str]
    trackers: Mapping[str, Step]


def read_study(path: Path, context: Context) -> Study:
    """Paths in the file are from its folder."""
    content, folder = config.read_toml(path), path.absolute().parent
    with _at(str(path)):
        _table(content, _KEYS)
        classes = config.convert("classes", content["classes"], "classes") if "classes" in content else None
        with _at("learn"):
            table = _table(content.get("learn", {}), ("data", "frames", "labels"))
            learn, labels = _footage(table, folder), config.convert("labels", table.get("labels", False), "labels")
        with _at("score"):
            table = _table(content.get("score", {}), ("data", "frames", "gt"))
            score, gt = _footage(table, folder), [_beside(spec, folder) for spec in _texts(table.get("gt", []))]
        study = Study(
            path.absolute(),
            classes,
            config.convert("seed", content.get("seed", 0), "seed"),
            learn,
            labels,
            score,
            gt,
            _axis(content, "detectors", None, lambda spec: _detector(spec, folder, context)),
            _axis(content, "compressors", NONE, lambda spec: _chain(spec, folder)),
            _corruptions(content),
            _axis(content, "trackers", registry.DEFAULT_TRACKER, lambda spec: _tracker(spec, folder)),
        )
        if math.prod(map(len, (study.detectors, study.compressors, study.corruptions, study.trackers))) > MAX_CELLS:
            raise MotError(f"it has more than {MAX_CELLS:,} cells, the limit for a study")
        with _at("score"):
            _check_scoring(study)
        with _at("learn"):
            _check_learning(study)
    return study


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except MotError as error:
        raise MotError(f"{place}: {str(error).removeprefix(place + ': ')}") from None


def _table(value: object, keys: Sequence[str] | None = None) -> dict[str, object]:
    if not isinstance(value, dict):
        raise MotError(f"expected a table of key = value, not {value!r}")
    for key in value:
        if keys and key not in keys:
            raise unknown("key", key, keys)
    return value


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _texts(value: object) -> list[str]:
    texts = [item for item in _listed(value) if isinstance(item, str) and item]
    if len(texts) < len(_listed(value)):
        raise MotError(f"expected text in quotes, or a list of that, not {value!r}")
    return texts


def _path(name: str | Path, folder: Path) -> Path:
    """A study is shared, and its data lies elsewhere on each machine; so a path may start with a variable."""
    try:
        return folder / expanded(Template(str(name)).substitute(os.environ) if str(name).startswith("$") else name)
    except (KeyError, ValueError):
        raise MotError(f"{name}: set that environment variable, or write the path out") from None


def _beside(spec: str, folder: Path) -> str:
    """A `[CLASS=]PATH`, from any working folder."""
    kind, sign, name = ("", "", spec) if (folder / spec).exists() else spec.rpartition("=")
    return f"{kind}{sign}{_path(name, folder)}"


def _footage(table: Mapping[str, object], folder: Path) -> Footage:
    paths = []
    for name in _texts(table.get("data", [])):
        path = _path(name, folder)
        if not path.exists():
            raise MotError(f"{path}: no such video, sequence or folder")
        paths += sequence_folders(path) or [path]
    return Footage(list(dict.fromkeys(paths)), parse_span(cast(Frames, table.get("frames"))))


def _axis(content: Mapping[str, object], key: str, default: str | None, read: Callable[[object], T]) -> dict[str, T]:
    """An axis is a table of label = value, or a list of names, which are their own labels."""
    with _at(key):
        given = content.get(key, default or [])
        specs = given if isinstance(given, dict) else {name: name for name in _texts(given)}
        if not specs:
            raise MotError("name at least one")
    axis = {}
    for label, spec in specs.items():
        with _at(f"{key}.{label}"):
            axis[label] = read(spec)
    return axis


def _detector(spec: object, folder: Path, context: Context) -> Detector:
    table = _table({"model": spec} if isinstance(spec, str) else spec, ("model", "architecture", TRAIN))
    if ("model" in table) == ("architecture" in table):
        raise MotError("give a model, or an architecture to train from the start")
    plan = options.checked(Plan, _table(table.get(TRAIN, {})), TRAIN)
    if "architecture" in table:
        registry.load("detector", architecture := str(table["architecture"]))
        return Detector(None, (Step.of(TRAIN, plan | {"architecture": architecture}),))
    name = config.convert("model", table["model"], "model")
    path = _path(name, folder)
    if not path.exists() and (path.suffix in config.MODEL_SUFFIXES or len(Path(name).parts) > 1):
        raise MotError(f"{path}: no such model file")
    model = str(path) if path.exists() else models.find(name, None, context)
    return Detector(model, (Step.of(TRAIN, plan),) if TRAIN in table else ())


def _chain(spec: object, folder: Path) -> tuple[Step, ...]:
    return tuple(_compressor(step, folder) for step in _listed(spec) if step != NONE)


def _compressor(spec: object, folder: Path) -> Step:
    name, given = _plugin(spec)
    if name == TRAIN:
        return Step.of(TRAIN, options.checked(Plan, given, TRAIN))
    plugin = registry.load("compressor", name)
    settings = {key: config.convert(key, given.pop(key), name) for key in _STEP_SETTINGS if key in given}
    if "target" in settings:
        registry.load("target", settings["target"])
    values = _options(plugin.Options, given, name, folder)
    plugin(plugin.Options(**values))  # refuses options that do not go together
    return Step.of(name, values | settings)


def _tracker(spec: object, folder: Path) -> Step:
    name, given = _plugin(spec)
    return Step.of(name, _options(registry.load("tracker", name).Options, given, name, folder))


def _plugin(spec: object) -> tuple[str, dict[str, object]]:
    if isinstance(spec, str):
        return spec, {}
    if not (isinstance(spec, dict) and len(spec) == 1 and all(isinstance(given, dict) for given in spec.values())):
        raise MotError('expected "NAME" or { NAME = { OPTION = VALUE } }; a chain of compressors is a list of those')
    ((name, given),) = spec.items()
    return name, {key.replace("-", "_"): value for key, value in given.items()}


def _options(declared: type, given: Mapping[str, object], name: str, folder: Path) -> dict[str, Value]:
    values = options.checked(declared, given, name)
    files = {key: _path(value, folder) for key, value in values.items() if isinstance(value, Path)}
    for path in files.values():
        if not path.is_file():
            raise MotError(f"{path}: no such file")
    return values | files


def _corruptions(content: Mapping[str, object]) -> list[str]:
    with _at("noise"):
        levels = [_NOISE.convert(level, "noise") for level in _listed(content.get("noise", []))]
        found = [parse_corruption(f"noise={level}", 0) for level in levels]
    with _at("corrupt"):
        found += [parse_corruption(text, 0) for text in _texts(content.get("corrupt", []))]
    return list(dict.fromkeys(str(each) if each else NONE for each in found)) or [NONE]


def _check_scoring(study: Study) -> None:
    if not study.score.paths:
        raise MotError('give data = "SEQUENCE", with ground truth to score against')
    given = ground_truths(study.gt) if study.gt else []
    names = []
    for path in study.score.paths:
        if not locate(path).files:
            raise MotError(f"{path} has no pictures to detect in")
        truth = truth_for_source(str(path), given, len(study.score.paths) > 1)
        if truth.length and study.score.span[0] > truth.length:
            raise MotError(f"{truth.name} has only {truth.length} frames")
        if truth.name in names:
            raise MotError(f"two sequences are named {truth.name}; rename one")
        names.append(truth.name)


def _check_learning(study: Study) -> None:
    chains = [*(detector.steps for detector in study.detectors.values()), *study.compressors.values()]
    if not (steps := [step for chain in chains for step in chain]):
        return
    if not study.learn.paths:
        raise MotError(f'{steps[0].name} needs footage to learn from; give data = "VIDEO_OR_FOLDER"')
    labelled = any(step.name == TRAIN or step.values.get("labels", study.labels) for step in steps)
    scored = {file.resolve() for path in study.score.paths for file in locate(path).files}
    (first, last), (start, end) = study.learn.span, study.score.span
    overlap = max(first, start) <= min(last or math.inf, end or math.inf)
    for path in study.learn.paths:
        files = find_data(path, study.learn.span, study.classes or PEOPLE, labelled).location.files
        if overlap and any(file.resolve() in scored for file in files):
            raise MotError(
                f"frames of {path.name} would be both learnt from and scored; set frames that keep them apart"
            )
