"""From an ONNX file, a checkpoint or a Paddle export to a model, by asking the detector plugins."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnx

from ..contracts import registry
from ..contracts.detector import CAUTION
from ..core.errors import MotError, one_line
from ..core.files import expanded
from ..core.model import Model
from ..core.terminal import warn
from ..graph.load import load_onnx
from ..graph.simplify import DEFAULT_SIDE, simplify

if TYPE_CHECKING:
    from .paddle.folder import Folder

DESCRIBED = "described"
_DAMAGE = (
    ArithmeticError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    onnx.version_converter.ConvertError,
)
_OUTPUTS_SHOWN = 8


def import_onnx(path: Path, format: str | None = None) -> Model:
    """The model in an ONNX file. `format` is a detector's name or a TOML description; None goes by the graph."""
    plugin, description = _format(format)
    source = load_onnx(path)
    with _reading(path, "export it again, at opset 13"):
        graph = simplify(source, (description and description.size) or _stated_size(source))
        model = (
            description.apply(graph) if description else _assume(plugin, format, graph) if plugin else _recognise(graph)
        )
    return _cautioned(model, path)


def import_checkpoint(path: Path, format: str | None = None, parts: Sequence[Path] = ()) -> Model:
    """The model in a PyTorch or Paddle checkpoint, or in a folder whose `parts` are one for each network.

    It holds no class names or input size: a description gives them.
    """
    from .checkpoint import read_checkpoint

    _, description = _format(format)
    weights: dict[str, Any] = {}
    for file in parts or [path]:
        with _reading(file, "save it again"):
            prefix = f"{file.stem.lower()}." if parts else ""
            weights |= {prefix + name: value for name, value in read_checkpoint(file).items()}
    with _reading(path, "save it again"):
        model = next(filter(None, (plugin.restore(weights) for _, plugin in registry.working("detector"))), None)
        if model is None:
            raise MotError(
                f"its parameters ({', '.join(list(weights)[:2])}, ...) are of no architecture that is built in "
                "(see docs/architectures.md); export the model to ONNX, and import that"
            )
        model = _corrected(model, format, description)
    return _cautioned(model, path)


def import_paddle(folder: "Folder", format: str | None = None) -> tuple[Model, bytes | None]:
    """The model in a PaddleDetection export, and the program for Paddle Inference if it decodes its boxes."""
    from .paddle.conversion import convert

    plugin, description = _format(format)
    with _reading(folder.program.parent, "export it again"):
        converted = convert(folder)
        graph = simplify(converted.graph)
        known = [_assume(plugin, format, graph)] if plugin else _claims("recognise", graph).values()
        # A family's decoding is faster, but where it differs from Paddle's the graph keeps its own.
        model = next(filter(converted.agrees, known), None) or registry.load("detector", DESCRIBED).decoded(graph)
        if model is None:
            raise MotError("it is of no known family, and does not end in boxes and scores; export it with its NMS")
        if converted.labels != model.classes and not (description and description.classes):
            warn(
                f"{folder.settings}: its label_list does not fit the model's {len(model.classes)} classes; "
                "a description can name them"
            )
        model = _corrected(replace(model, preprocess=converted.steps), None, description)
    resized = description and description.size not in (None, (converted.steps.width, converted.steps.height))
    return model, converted.program if converted.decodes and not resized else None


def _format(format: str | None) -> tuple[Any, Any]:
    """The plugin or the description that `--format` gives."""
    if format and format.lower().endswith(".toml"):
        return None, registry.load("detector", DESCRIBED).read(expanded(Path(format)))
    return registry.load("detector", format) if format else None, None


@contextmanager
def _reading(path: Path, remedy: str) -> Iterator[None]:
    try:
        yield
    except MotError as error:
        raise MotError(f"{path}: {error}") from None
    except _DAMAGE as error:
        raise MotError(f"{path}: its graph cannot be read ({one_line(error)}); {remedy}") from error


def _cautioned(model: Model, path: Path) -> Model:
    if CAUTION in model.head:
        warn(f"{path}: {model.head[CAUTION]}")
    return model


def _corrected(model: Model, format: str | None, description: Any) -> Model:
    """For a file that settles its own family."""
    if description and not description.family:
        raise MotError(f'{description.path} may only correct it; begin with family = "{model.detector}"')
    named = description.family if description else format
    if named and named not in (model.detector, model.detector.partition("-")[0]):
        raise MotError(f"it is {model.detector}, and not {named}")
    return description.correct(model) if description else model


def _assume(plugin: Any, name: str | None, graph: onnx.ModelProto) -> Model:
    if (model := plugin.assume(graph)) is None:
        raise MotError(f"its graph is not laid out as {name}'s; {_advice(graph)}")
    return model


def _stated_size(source: onnx.ModelProto) -> tuple[int, int]:
    """The size for an input that leaves it free."""
    stated = next((entry.value for entry in source.metadata_props if entry.key == "imgsz"), "")
    sides = [int(side) for side in re.findall(r"[1-9]\d{0,5}", stated)] or [DEFAULT_SIDE]  # height first
    return sides[-1], sides[0]


def _recognise(graph: onnx.ModelProto) -> Model:
    claims = _claims("recognise", graph)
    if len(claims) > 1:
        raise MotError(f"its family is unclear; {_choice(claims)}")
    if not claims:
        outputs = ", ".join(
            f"{value.name} {[axis.dim_value for axis in value.type.tensor_type.shape.dim] or ''}".strip()
            for value in graph.graph.output[:_OUTPUTS_SHOWN]
        )
        raise MotError(f"not recognised as a detector (its outputs: {outputs}); {_advice(graph)}")
    return claims.popitem()[1]


def _claims(method: str, graph: onnx.ModelProto) -> dict[str, Model]:
    claims = {}
    for name, plugin in registry.working("detector"):
        try:
            if model := getattr(plugin, method)(graph):
                claims[name] = model
        except MotError:
            raise
        except Exception as error:  # one plugin's fault must not keep the others from a model of theirs
            warn(f"the detector plugin {name!r} failed on this graph: {one_line(error)}")
    return claims


def _choice(claims: dict[str, Model]) -> str:
    return f"say which family it is with --format {' or --format '.join(claims)}, or describe it: --format FILE.toml"


def _advice(graph: onnx.ModelProto) -> str:
    if fitting := _claims("assume", graph):
        return _choice(fitting)
    families = ", ".join(
        name
        for name, plugin in registry.working("detector")
        if name != DESCRIBED and not plugin.weights_url and plugin.recognise.__qualname__ != "Detector.recognise"
    )
    return f"it fits none of {families}. If it is a detector, describe it: --format FILE.toml (see docs/models.md)"
