"""From a graph to a model: each way that the detector plugins can take it is tried, until one is proved."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, Protocol, cast

import numpy as np
import onnx

from ..contracts import registry
from ..core.errors import MotError, one_line
from ..core.model import Model
from ..core.samples import Sample
from ..core.terminal import warn
from ..graph.edit import OPENVINO_DOMAIN
from ..graph.names import stated_names
from ..graph.simplify import DEFAULT_SIDE, OverLimit, is_quantized, simplify
from .proof import FindsNobody, NoBoxes, names_people, proven

DESCRIBED, FINISHED = "described", "finished"
DAMAGE = (
    ArithmeticError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    onnx.version_converter.ConvertError,
)
"""What ONNX's own tools raise on a graph that they cannot follow."""
MAX_RANDOM_LIKENESS = 1.25
"""Random filters give 1. Twelve published models gave 1.6 or more, and detectors among them 2.1 or more."""
DESCRIBE_IN_FULL = "if it is a detector, describe it: --format FILE.toml (see docs/models.md)"
_OUTPUTS_SHOWN = 8


class Description(Protocol):
    """What `--format FILE.toml` gives. The `described` plugin reads it."""

    @property
    def family(self) -> str | None: ...
    @property
    def classes(self) -> tuple[str, ...]: ...
    @property
    def input(self) -> Mapping[str, object]: ...
    @property
    def size(self) -> tuple[int, int] | None: ...
    @property
    def normalises(self) -> bool: ...
    @property
    def path(self) -> Path: ...
    def apply(self, source: onnx.ModelProto) -> Model: ...
    def correct(self, model: Model) -> Model: ...


class DescribedPlugin(Protocol):
    def read(self, path: Path) -> Description: ...
    def decoded(self, graph: onnx.ModelProto) -> Model | None: ...


class FinishedPlugin(Protocol):
    def as_it_is(self, source: onnx.ModelProto, size: tuple[int, int], described: Mapping[str, object]) -> Model: ...


def described_plugin() -> DescribedPlugin:
    return cast(DescribedPlugin, registry.load("detector", DESCRIBED))


def recognised(
    source: onnx.ModelProto, family: str | None, description: Description | None, footage: Sequence[Sample]
) -> Model:
    """The model in a graph, proved on `footage` or else on the built-in pictures. The user may name its family."""
    stated = {entry.key: entry.value for entry in source.metadata_props}
    names = (description and description.classes) or stated_names(stated)
    input_known = bool(description and description.normalises) or "preprocess" in stated
    trained = is_trained(source)
    failures: dict[str, FindsNobody] = {}
    for model in _candidates(source, family, description, trained):
        if not _is_tried(model):
            return model
        if not model.run_only and (input_known or not trained):  # there is nothing that pictures could settle
            return model
        names_known = bool(names) and names == model.classes
        # A model of other things cannot be proved, and is taken if nothing about its reading is a guess.
        excused = names_known and not (trained and names_people(names)) and (input_known or not model.run_only)
        try:
            model = proven(model, footage, names_known, input_known, excused)
        except FindsNobody as failure:
            failures[model.detector] = failure
        else:
            return description.correct(model) if description and model.run_only else model
    first, why = next(iter(failures.items()))
    if first == FINISHED and not family:  # no family has claimed it
        outputs = ", ".join(
            f"{value.name} {[axis.dim_value or 1 for axis in value.type.tensor_type.shape.dim] or ''}".strip()
            for value in source.graph.output[:_OUTPUTS_SHOWN]
        )
        reason = f"not recognised as a detector (its outputs: {outputs}): {why}"
        if not trained:
            raise MotError(f"{reason}, and its weights look untrained; {advice(simplify(source, _size(stated)))}")
        if isinstance(why, NoBoxes):
            raise MotError(f"{reason}; {DESCRIBE_IN_FULL}")
        raise FindsNobody(reason)
    raise FindsNobody(f"read as {first}, {why}")


def _candidates(
    source: onnx.ModelProto, family: str | None, description: Description | None, trained: bool
) -> Iterator[Model]:
    """Those of a family come first, since they can be compressed and are decoded faster."""
    stated = {entry.key: entry.value for entry in source.metadata_props}
    size = (description and description.size) or _size(stated)
    closed = is_quantized(source) or any(node.domain == OPENVINO_DOMAIN for node in source.graph.node)
    if family != FINISHED and (family or description):
        if closed:
            raise MotError(
                "it is quantized or an OpenVINO network, and so is read by its outputs; "
                f'leave out --format, or give a description with family = "{FINISHED}"'
            )
        graph = simplify(source, size)
        yield description.apply(graph) if description else assumed(str(family), graph)
        return
    obstacle = None
    if not (family or closed or "preprocess" in stated):
        try:
            yield from _of_families(simplify(source, size), trained)
        except (MotError, *DAMAGE) as error:  # a graph that cannot be rewritten or cut may still run as it is
            if not trained or isinstance(error, OverLimit):
                raise
            obstacle = error
    finished = cast(FinishedPlugin, registry.load("detector", FINISHED))
    model = finished.as_it_is(source, size, description.input if description else {})
    yield replace(model, classes=description.classes) if description and description.classes else model
    if isinstance(obstacle, MotError):  # it was not proved that way either
        raise FindsNobody(f"it finds nobody as it is, and {obstacle}")


def _of_families(graph: onnx.ModelProto, trained: bool) -> Iterator[Model]:
    sure = claims("recognise", graph)
    # A plugin that asks for no proof is sure of its graph, and so goes before the others.
    sure = {name: model for name, model in sure.items() if not _is_tried(model)} or sure
    if len(sure) > 1 and not (trained and all(map(_is_tried, sure.values()))):
        raise MotError(f"its family is unclear; {_choice(sure)}")
    yield from sure.values()
    if trained:  # a likeness is worth trying, if its graph could be cut at the head maps
        alike = claims("assume", graph)
        yield from (model for name, model in alike.items() if name not in sure and model.head.get("multiple"))


def _is_tried(model: Model) -> bool:
    return registry.load("detector", model.detector).tried_on_pictures


def is_trained(graph: onnx.ModelProto) -> bool:
    """False if its filters are as they were drawn at random. Training makes those of one layer resemble each other."""
    constants = [found.t for node in graph.graph.node if node.op_type == "Constant" for found in node.attribute]
    likenesses = []
    for tensor in (*graph.graph.initializer, *constants):
        if len(tensor.dims) == 4 and tensor.dims[0] >= 8 and np.prod(tensor.dims[1:]) >= 8:
            filters = onnx.numpy_helper.to_array(tensor).reshape(tensor.dims[0], -1)[:64].astype(np.float64)
            filters = filters[filters.std(1) > 0]
            if len(filters) > 1:
                correlations = np.corrcoef(filters)[np.triu_indices(len(filters), 1)]
                likenesses.append(np.square(correlations).mean() * (filters.shape[1] - 1))
    return not likenesses or bool(np.percentile(likenesses, 75) > MAX_RANDOM_LIKENESS)


def _size(metadata: Mapping[str, str]) -> tuple[int, int]:
    """The size for an input that leaves it free."""
    sides = [int(side) for side in re.findall(r"[1-9]\d{0,5}", metadata.get("imgsz", ""))] or [DEFAULT_SIDE]
    return sides[-1], sides[0]  # the file has the height first


def assumed(family: str, graph: onnx.ModelProto) -> Model:
    if (model := registry.load("detector", family).assume(graph)) is None:
        raise MotError(f"its graph is not laid out as {family}'s; {advice(graph)}")
    return model


def claims(method: Literal["recognise", "assume"], graph: onnx.ModelProto) -> dict[str, Model]:
    found = {}
    for name, plugin in registry.working("detector"):
        try:
            if model := getattr(plugin, method)(graph):
                found[name] = model
        except MotError:
            raise
        except Exception as error:  # one plugin's fault must not keep the others from a model of theirs
            warn(f"the detector plugin {name!r} failed on this graph: {one_line(error)}")
    return found


def advice(graph: onnx.ModelProto) -> str:
    """A family is named only for an untrained graph. For any other, the import itself tries each that fits."""
    if is_trained(graph):
        return "leave out --format, and each family is tried on pictures"
    if fitting := claims("assume", graph):
        return _choice(fitting)
    return DESCRIBE_IN_FULL


def _choice(fitting: Mapping[str, Model]) -> str:
    return f"say which family it is with --format {' or --format '.join(fitting)}, or describe it: --format FILE.toml"
