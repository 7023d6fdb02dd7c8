"""From an ONNX file, a checkpoint or a Paddle export to a model, by asking the detector plugins."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnx

from ..contracts import registry
from ..contracts.detector import CAUTION
from ..core.errors import MotError, one_line
from ..core.files import expanded
from ..core.model import MAIN, Model
from ..core.samples import Sample
from ..core.terminal import warn
from ..graph.load import load_onnx
from ..graph.simplify import simplify
from .proof import proven
from .recognition import DAMAGE, Description, assumed, claims, described_plugin, is_trained, recognised

if TYPE_CHECKING:
    from .paddle.folder import Folder


def import_onnx(path: Path, format: str | None = None, footage: Sequence[Sample] = ()) -> Model:
    """The model in an ONNX file. `format` is a detector's name or a TOML description; None goes by the graph.

    It is proved on the built-in pictures, or on `footage`, where a label's class is its place in PEOPLE.
    """
    return import_graph(load_onnx(path), path, format, footage)


def import_graph(
    source: onnx.ModelProto, path: Path, format: str | None = None, footage: Sequence[Sample] = ()
) -> Model:
    """As `import_onnx`, for a graph that was made of `path` in some other way."""
    family, description = _format(format)
    with _reading(path, "export it again, at opset 13"):
        return _cautioned(recognised(source, family, description, footage), path)


def import_checkpoint(
    path: Path, format: str | None = None, parts: Sequence[Path] = (), footage: Sequence[Sample] = ()
) -> Model:
    """The model in a PyTorch or Paddle checkpoint, or in a folder whose `parts` are one for each network.

    It holds no class names or input size: a description gives them.
    """
    from .checkpoint import read_checkpoint

    _, description = _format(format)
    weights: dict[str, np.ndarray] = {}
    for file in parts or [path]:
        with _reading(file, "save it again"):
            prefix = f"{file.stem.lower()}." if parts else ""
            weights |= {prefix + name: value for name, value in read_checkpoint(file).items()}
    with _reading(path, "save it again"):
        model = next(filter(None, (plugin.restore(weights) for _, plugin in registry.working("detector"))), None)
        if model is None:
            raise MotError(
                f"its parameters ({', '.join(list(weights)[:2])}, ...) are of no architecture that is built in "
                "(see docs/models.md); export the model to ONNX, and import that"
            )
        model = _corrected(model, format, description)
        tried = registry.load("detector", model.detector).tried_on_pictures
        if (
            tried
            and not (description and description.normalises)
            and is_trained(onnx.load_from_string(model.graphs[MAIN]))
        ):
            model = proven(model, footage, bool(description and description.classes), False, excused=True)
    return _cautioned(model, path)


def import_paddle(folder: "Folder", format: str | None = None) -> tuple[Model, bytes | None]:
    """The model in a PaddleDetection export, and the program for Paddle Inference if it decodes its boxes."""
    from .paddle.conversion import convert

    family, description = _format(format)
    with _reading(folder.program.parent, "export it again"):
        converted = convert(folder)
        graph = simplify(converted.graph)
        known = [assumed(family, graph)] if family and not description else claims("recognise", graph).values()
        # A family's decoding is faster, but where it differs from Paddle's the graph keeps its own.
        model = next(filter(converted.agrees, known), None) or described_plugin().decoded(graph)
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


def _format(format: str | None) -> tuple[str | None, Description | None]:
    """The family that `--format` names, and its description if it is one."""
    if format and format.lower().endswith(".toml"):
        description = described_plugin().read(expanded(Path(format)))
        return description.family, description
    if format:
        registry.load("detector", format)  # which refuses an unknown name
    return format, None


@contextmanager
def _reading(path: Path, remedy: str) -> Iterator[None]:
    try:
        yield
    except MotError as error:
        raise type(error)(f"{path}: {error}") from None
    except DAMAGE as error:
        raise MotError(f"{path}: its graph cannot be read ({one_line(error)}); {remedy}") from error


def _cautioned(model: Model, path: Path) -> Model:
    if CAUTION in model.head:
        warn(f"{path}: {model.head[CAUTION]}")
    return model


def _corrected(model: Model, format: str | None, description: Description | None) -> Model:
    """For a file that settles its own family."""
    if description and not description.family:
        raise MotError(f'{description.path} may only correct it; begin with family = "{model.detector}"')
    named = description.family if description else format
    if named and named not in (model.detector, model.detector.partition("-")[0]):
        raise MotError(f"it is {model.detector}, and not {named}")
    return description.correct(model) if description else model
