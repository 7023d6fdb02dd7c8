"""Reads someone else's ONNX file."""

from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message
from onnx.external_data_helper import load_external_data_for_model

from ..contracts import registry
from ..core.errors import MotError
from ..core.model import MAX_BYTES, Model

_TOO_LARGE = f"larger than the limit of {MAX_BYTES >> 30} GiB for a model"


def load_onnx(path: Path) -> onnx.ModelProto:
    """The model with all its weights. Weights in other files are read only from the model's own folder."""
    try:
        size = path.stat().st_size
        if size >= MAX_BYTES:
            raise MotError(f"{path}: {_TOO_LARGE}")
        model = onnx.load_from_string(path.read_bytes())
        if not (model.graph.node and model.graph.output and model.opset_import):
            raise DecodeError("it holds no graph")
        if size + sum(file.stat().st_size for file in weight_files(model, path)) >= MAX_BYTES:
            raise MotError(f"{path}: with its weight files, {_TOO_LARGE}")
        load_external_data_for_model(model, str(path.parent))
        if any(_stored_apart(model)):  # the loader skips some, which would later be read from the working folder
            raise MotError(f"{path}: some of its weights cannot be read from another file; export it as one file")
    except OSError as error:
        raise MotError(f"cannot read {error.filename or path}: {error.strerror}") from None
    except (DecodeError, ValueError, onnx.checker.ValidationError) as error:
        raise MotError(f"{path}: damaged, or not an ONNX file ({error}); export or download it again") from None
    return model


def check_whole(model: Model, path: Path) -> None:
    """Refuse a `.mot` file whose graphs name other files. Libraries would look for those in the working folder."""
    for graph in (*model.graphs.values(), *model.float_graphs.values()):
        try:
            parsed = onnx.load_from_string(graph)
        except DecodeError:
            raise MotError(f"{path}: one of its graphs is damaged; export it again") from None
        if any(_stored_apart(parsed)):
            raise MotError(f"{path}: it takes weights from other files, which a .mot file never does; export it again")
    family = registry.load("detector", str(model.detector))
    try:
        family(model, family.Options())
    except (LookupError, TypeError, ValueError) as error:
        raise MotError(f"{path}: its description does not fit {model.detector} ({error}); export it again") from None
    for inner in filter(None, (model.original, model.student)):
        check_whole(inner, path)


def weight_files(model: onnx.ModelProto, path: Path) -> set[Path]:
    """The other files that hold the weights of the model in `path`."""
    names = {entry.value for each in _stored_apart(model) for entry in each.external_data if entry.key == "location"}
    folder = path.parent.resolve()
    for name in names:
        if not (folder / name).resolve().is_relative_to(folder):
            raise MotError(f"{path}: its weights are in {name!r}, outside its folder; export it as one file")
    return {folder / name for name in names}


def _stored_apart(message: Message) -> Iterator[onnx.TensorProto]:
    """The tensors whose values are in another file, at any depth: in attributes, branches and functions too."""
    if isinstance(message, onnx.TensorProto):
        if message.data_location == onnx.TensorProto.EXTERNAL:
            yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if isinstance(value, Message) else value:
                yield from _stored_apart(part)
