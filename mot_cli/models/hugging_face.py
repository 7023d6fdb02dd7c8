"""Reads a Hugging Face folder: DETR's weights, or any detector's ONNX export, with the settings beside them.

Only JSON, arrays and graphs are read. Python files in the folder, and `auto_map` in its config, play no part.
"""

import json
import math
import shlex
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from ..core.errors import MotError, one_line
from ..core.model import Preprocess
from ..core.records import Json

if TYPE_CHECKING:
    import numpy as np
    import onnx

CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
WEIGHTS, EXPORTS = ("model.safetensors", "pytorch_model.bin"), ("onnx/model.onnx", "model.onnx")
MAX_SETTINGS_BYTES = 1 << 22
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SHORT_SIDE, LONG_SIDE = 800, 1333  # DETR's own
MASK_SIDE = 64  # a model scales its mask to each feature map, so any size does
_FLOATS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "bfloat16"}

Settings: TypeAlias = Mapping[str, Json]
"""A JSON object by someone else. Its readers turn a value of the wrong type into an error that names the file."""


@dataclass(frozen=True)
class HuggingFaceFolder:
    path: Path
    weights: Path
    """DETR's parameters, or an ONNX file."""

    @property
    def files(self) -> list[Path]:
        beside = sorted(self.weights.parent.glob(f"{self.weights.name}[._]data*"))  # an export's external weights
        return [self.weights, *beside, *filter(Path.is_file, [self.path / CONFIG, self.path / PREPROCESSOR])]

    def read(self) -> "onnx.ModelProto":
        from onnx import helper

        config = read_settings(self.path / CONFIG)
        if self.weights.suffix == ".onnx":
            model = _export(self.weights)
        else:
            from .detr import detr_graph

            try:
                model = detr_graph(config, _parameters(self.weights))
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
                cause = f"it lacks {error}" if isinstance(error, KeyError) else one_line(error)
                advice = export_advice(self.path)
                raise MotError(f"{self.weights}: not the DETR detector of {CONFIG} ({cause}); {advice}") from None
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        file = self.path / CONFIG
        try:
            if names := _names(config):
                metadata["names"] = repr(names)
            if (file := self.path / PREPROCESSOR).is_file() or config["model_type"] == "detr":
                steps, keeps_aspect = _preprocess(read_settings(file) if file.is_file() else {}, model)
                metadata |= {"preprocess": json.dumps(asdict(steps)), "imgsz": str([steps.height, steps.width])}
                metadata["keeps_aspect"] = json.dumps(keeps_aspect)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise MotError(f"{file}: cannot be read ({one_line(error)}); save the model again") from None
        helper.set_model_props(model, metadata)
        return model


def find_hugging_face(path: Path) -> HuggingFaceFolder | None:
    """The folder, given itself, its config or the file of its weights; None if it is not Hugging Face's."""
    folder = path if path.is_dir() else path.parent
    if not path.is_dir() and path.suffix == ".onnx" and folder.resolve().name == "onnx":
        folder = folder.resolve().parent
    named = not path.is_dir() and (path.suffix in (".safetensors", ".onnx") or path.name in WEIGHTS)
    if not (path.is_dir() or (path.is_file() and (named or path.name in (CONFIG, PREPROCESSOR)))):
        return None
    if not _is_config(folder / CONFIG):
        if path.suffix == ".safetensors" or (path.is_dir() and (path / WEIGHTS[0]).is_file()):
            raise MotError(
                f"{path}: no {CONFIG} with a model_type is beside the weights; give the model's whole folder"
            )
        return None
    exports = [path] if named else [*(folder / name for name in EXPORTS), *sorted(folder.glob("*.onnx"))]
    exports = [file for file in exports if file.suffix == ".onnx"]
    if named and exports and not (folder / PREPROCESSOR).is_file():
        return None  # some other export may have been left in the folder
    config = read_settings(folder / CONFIG)
    own = ([path] if named else [folder / name for name in WEIGHTS]) if is_built_in(config) else []
    if (weights := next(filter(Path.is_file, [*own, *exports]), None)) is None:
        if any(folder.glob("*.xml")):
            return None  # an OpenVINO export keeps the config too
        if own:
            raise MotError(f"{folder}: lacks {WEIGHTS[0]}; download the model's whole folder")
        raise not_built_in(config, folder)
    return HuggingFaceFolder(folder if folder.name not in ("", "..") else folder.resolve(), weights)


def is_built_in(config: Settings) -> bool:
    """Whether `detr.py` writes the graph of this architecture."""
    backbone = config.get("backbone_config") or {}
    name = isinstance(backbone, dict) and (backbone.get("backbone") or backbone.get("model_type") or "")
    return (
        config.get("model_type") == "detr"
        and config.get("position_embedding_type", "sine") == "sine"
        and config.get("activation_function", "relu") == "relu"
        and str(name or config.get("backbone") or "resnet").rpartition("/")[2].rstrip("-0123456789") == "resnet"
    )


def not_built_in(config: Settings, source: Path | str) -> MotError:
    kind = "this form of DETR" if config.get("model_type") == "detr" else repr(config.get("model_type"))
    return MotError(f"{source}: mot reads DETR on a ResNet from its weights, but not {kind}; {export_advice(source)}")


def export_advice(source: Path | str) -> str:
    return (
        "if it is a detector, export it and give that folder: pip install 'optimum[onnx]' && "
        f"optimum-cli export onnx --task object-detection --model {shlex.quote(str(source))} exported"
    )


def read_settings(path: Path) -> Settings:
    try:
        if path.stat().st_size > MAX_SETTINGS_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_SETTINGS_BYTES >> 20} MiB")
        if not isinstance(settings := json.loads(path.read_bytes()), dict):
            raise ValueError("it holds no keys")
    except (ValueError, RecursionError) as error:
        raise MotError(f"{path}: cannot be read ({one_line(error)}); download or save it again") from None
    return settings


def _is_config(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return b'"model_type"' in stream.read(MAX_SETTINGS_BYTES).replace(b"\0", b"")  # in any width of Unicode


def _parameters(path: Path) -> "dict[str, np.ndarray]":
    import ml_dtypes  # noqa: F401 (it gives NumPy the bfloat16 type)
    import numpy as np
    from safetensors import SafetensorError, deserialize

    from .checkpoint import check_finite, read_checkpoint

    try:
        if path.suffix != ".safetensors":
            return read_checkpoint(path)
        arrays = {
            name: np.frombuffer(one["data"], _FLOATS[one["dtype"]]).reshape(one["shape"]).astype(np.float32, copy=False)
            for name, one in deserialize(path.read_bytes())
            if one["dtype"] in _FLOATS
        }
        check_finite(arrays)
    except SafetensorError as error:
        raise MotError(f"{path}: damaged ({error}); download it again, with Git LFS if you cloned it") from None
    except MotError as error:
        raise MotError(f"{path}: {error}") from None
    return arrays


def _export(path: Path) -> "onnx.ModelProto":
    """The graph, told that every pixel counts if it asks."""
    import numpy as np
    from onnx import helper, numpy_helper

    from ..graph.load import load_onnx

    model = load_onnx(path)
    if mask := next((value for value in model.graph.input if value.name == "pixel_mask"), None):
        tensor = mask.type.tensor_type
        sizes = [axis.dim_value or (MASK_SIDE if index else 1) for index, axis in enumerate(tensor.shape.dim)]
        ones = np.ones(sizes, helper.tensor_dtype_to_np_dtype(tensor.elem_type))
        model.graph.initializer.append(numpy_helper.from_array(ones, mask.name))
        model.graph.input.remove(mask)
    return model


def _names(config: Settings) -> dict[int, str]:
    """None for placeholders. COCO's unused ids, which share the name "N/A", are told apart by their numbers."""
    labels = {int(index): str(name) for index, name in (config.get("id2label") or {}).items()}
    if all(name == f"LABEL_{index}" for index, name in labels.items()):
        return {}
    if gap := next((str(index) for index in range(len(labels)) if index not in labels), None):
        raise ValueError(f"id2label has no name for class {gap}")
    uses = Counter(labels.values())
    return {index: name if uses[name] == 1 else f"{name} {index}" for index, name in sorted(labels.items())}


def _preprocess(settings: Settings, model: "onnx.ModelProto") -> tuple[Preprocess, bool]:
    """The preprocessing, and whether the input should shrink to the footage's aspect.

    Frames are never padded: these models give boxes as shares of the picture that they see within any padding.
    """
    size = settings.get("size", SHORT_SIDE)
    if isinstance(size, int):
        size = {"shortest_edge": size, "longest_edge": settings.get("max_size") or LONG_SIDE}
    elif isinstance(size, list):
        size = dict(zip(("width", "height"), size, strict=True))
    height = size.get("height") or size.get("max_height") or size["shortest_edge"]
    width = size.get("width") or size.get("max_width") or size.get("longest_edge") or LONG_SIDE
    fixed = [axis.dim_value for axis in model.graph.input[0].type.tensor_type.shape.dim[2:]]
    height, width = fixed if len(fixed) == 2 and all(fixed) else (int(height), int(width))

    unit = 1 / settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
    mean, std = settings.get("image_mean") or IMAGENET_MEAN, settings.get("image_std") or IMAGENET_STD
    mean, std = (mean, std) if settings.get("do_normalize", True) else (0, 1)
    mean, std = _channels(mean, unit, "image_mean"), _channels(std, unit, "image_std")
    if min(width, height, *std) <= 0:
        raise ValueError("it needs a positive size and positive deviations")
    return Preprocess(width, height, "rgb", mean, std, "stretch"), not size.get("height")


def _channels(given: object, unit: float, key: str) -> tuple[float, ...]:
    """One number or three, as three on the 0-255 scale."""
    values = given if isinstance(given, list | tuple) else [given] * 3
    numbers = [value for value in values if isinstance(value, int | float) and math.isfinite(value * unit)]
    if not len(values) == len(numbers) == 3:
        raise ValueError(f"{key} must be one number or three")
    return tuple(round(value * unit, 4) for value in numbers)
