"""Reads the arrays in a PyTorch or Paddle checkpoint, with neither library, and without running anything in it.

Both are pickles, which may call any function. Here the few names that arrays need stand for this module's own inert
classes, and any other name is refused.
"""

import io
import pickle
import pickletools
import shlex
import zipfile
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..core.errors import MotError
from ..core.model import MAX_BYTES

_ZIP, _PICKLE = b"PK", b"\x80"
_TORCH_MAGIC = 0x1950A86A20F9469CFC6C  # opens a file of PyTorch before 1.6
_MAX_LISTED_BYTES = 1 << 24  # a pickle holds no arrays, and is far smaller
_STORAGES = {
    "Double": "f8",
    "Float": "f4",
    "Half": "f2",
    "Long": "i8",
    "Int": "i4",
    "Byte": "u1",
    "Bool": "?",
}
_DAMAGE = (
    *(ArithmeticError, AttributeError, EOFError, LookupError, MemoryError, RuntimeError, TypeError, ValueError),
    *(pickle.UnpicklingError, zipfile.BadZipFile),
)


def is_checkpoint(path: Path) -> bool:
    """By its first bytes. An ONNX file begins with neither."""
    with path.open("rb") as stream:
        return stream.read(len(_ZIP)).startswith((_ZIP, _PICKLE))


def read_checkpoint(path: Path) -> dict[str, np.ndarray]:
    """A model's floating-point parameters by name, as float32."""
    try:
        with path.open("rb") as stream:
            zipped = stream.read(len(_ZIP)) == _ZIP
            stream.seek(0)
            if zipped and (advice := _export_advice(stream, path)):
                raise MotError(advice)
            weights = _zipped(stream) if zipped else _plain(stream)
    except _DAMAGE as error:
        cause = str(error)[:100] or type(error).__name__
        raise MotError(f"damaged, or not a checkpoint ({cause}); save or download it again") from None
    check_finite(weights)
    return weights


def check_finite(weights: Mapping[str, np.ndarray]) -> None:
    if broken := [name for name, value in weights.items() if not np.isfinite(value).all()]:
        raise MotError(f"{broken[0]} holds NaN or infinity; take a checkpoint from before its training diverged")


def _export_advice(stream: IO[bytes], path: Path) -> str | None:
    """For a checkpoint that only its makers' code can open. The pickle is listed, and no step of it is taken."""
    with zipfile.ZipFile(stream) as archive:
        pickled = [member for member in archive.infolist() if member.filename.endswith("/data.pkl")]
        if not pickled or pickled[0].file_size > _MAX_LISTED_BYTES:
            return None
        steps = pickletools.genops(archive.read(pickled[0]))
        names = {text for _, text, _ in steps if isinstance(text, str)}  # a class is "module name"
    modules = {name.partition(" ")[0] for name in names}
    if modules & {"ultralytics.nn.tasks", "models.yolo"}:
        export = f"give {path.with_suffix('.onnx').name}, which this writes"
        if "ultralytics.nn.tasks" in modules:
            return (
                f"it is an Ultralytics checkpoint, which holds code that mot never runs; {export} "
                f"where that package is installed: yolo export model={shlex.quote(str(path))} format=onnx"
            )
        # The ultralytics package does not open these. YOLOv7's fork of the script takes other flags.
        flags = "--grid" if names & {"models.common SPPCSPC", "models.common MP"} else "--include onnx"
        return (
            f"it is a checkpoint of the YOLOv5 repository or a fork, and holds code that mot never runs; {export} in a "
            f"clone of the one that trained it: python export.py --weights {shlex.quote(str(path.absolute()))} {flags}"
        )
    return None


class _Made:
    """Stands for a library's object, and only notes what it would be made from."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Array(_Made):
    def values(self, _: Callable[[str], bytes]) -> np.ndarray:
        *_version, shape, kind, by_column, data = self.state
        dtype = np.dtype(kind.state[1] + kind.arguments[0])
        return np.frombuffer(data, dtype).reshape(shape, order="F" if by_column else "C")


class _Tensor(_Made):
    def values(self, storage: Callable[[str], bytes]) -> np.ndarray:
        (kind, key), offset, shape, steps = self.arguments[:4]
        data, size = storage(key), np.dtype(kind).itemsize
        view = np.ndarray(shape, kind, data, offset * size, [step * size for step in steps])  # checks the bounds
        if view.nbytes > len(data):
            raise ValueError("a tensor is larger than its data")
        return view


class _Ordered(dict):
    """Takes the `_metadata` attribute that PyTorch sets on a state dictionary."""


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream)
        self.kinds: dict[str, str] = {}

    def find_class(self, module: str, name: str) -> object:
        known = {
            "collections.OrderedDict": _Ordered,
            "builtins.tuple": lambda pair: pair[1],  # Paddle's form for a nested tensor: its name and array
            "_codecs.encode": lambda text, _: text.encode("latin1"),  # bytes, in protocol 2
            "numpy.ndarray": _Made,
            "numpy.dtype": _Made,
            "numpy.core.multiarray.scalar": _Made,
            "numpy.core.multiarray._reconstruct": _Array,
            "torch._utils._rebuild_tensor_v2": _Tensor,
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            **{f"torch.{kind}Storage": code for kind, code in _STORAGES.items()},
        }
        asked = f"{module}.{name}".replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
        if asked in known:
            return known[asked]
        if module == "torch" and name.endswith("Storage"):
            raise MotError(f"it holds {name.removesuffix('Storage')} numbers; save the model in float32")
        raise MotError(
            f"it holds code (a call of {asked[:100]!r}), which is never run; "
            "if you trust the file, save only the model's state_dict() from it, and import that"
        )

    def persistent_load(self, identity: tuple[str, ...]) -> tuple[str, str]:
        _, kind, key, *_ = identity
        self.kinds[key] = kind
        return kind, key


def _zipped(stream: IO[bytes]) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(stream) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise MotError(f"larger than the limit of {MAX_BYTES >> 30} GiB")
        folders = [name.removesuffix("data.pkl") for name in archive.namelist() if name.endswith("/data.pkl")]
        if not folders:
            raise MotError("an archive, but not a checkpoint; unpack it, and give the model's file or folder")
        content = _Unpickler(io.BytesIO(archive.read(f"{folders[0]}data.pkl"))).load()
        return _parameters(content, cache(lambda key: archive.read(f"{folders[0]}data/{key}")))


def _plain(stream: IO[bytes]) -> dict[str, np.ndarray]:
    content = _Unpickler(stream).load()
    storages = {}
    if content == _TORCH_MAGIC:  # then a version, the machine's sizes, the content, and its storages' keys and data
        readers = [_Unpickler(stream) for _ in range(4)]
        _, _, content, keys = (reader.load() for reader in readers)
        for key in keys:
            count = int.from_bytes(stream.read(8), "little")
            storages[key] = stream.read(count * np.dtype(readers[2].kinds[key]).itemsize)
    return _parameters(content, storages.__getitem__)


def _parameters(content: object, storage: Callable[[str], bytes]) -> dict[str, np.ndarray]:
    """A training checkpoint has them beside the optimizer's state, and one from several GPUs has a prefix."""
    table = content.get("model", content.get("state_dict", content)) if isinstance(content, Mapping) else {}
    arrays = {name: value.values(storage) for name, value in table.items() if isinstance(value, _Array | _Tensor)}
    if not arrays:
        raise MotError("it holds no weights; give a file with a model's state_dict()")
    floats = {name: value for name, value in arrays.items() if value.dtype.kind == "f"}
    return {name.removeprefix("module."): value.astype(np.float32, copy=False) for name, value in floats.items()}
