"""A cascade's kernels, built with g++ and called in place of the board. It runs in bundles."""

import ctypes
import hashlib
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from mot_cli.api import MotError

from .device import MappedUnit
from .kernels import SOURCES, Kernel

FLAGS = ("-std=c++14", "-O3", "-march=native", "-fPIC")


class Simulation:
    name = "the C simulation"

    def __init__(self, folder: Path, kernels: Iterable[Kernel], flags: Sequence[str] = ()) -> None:
        self.folder = folder.resolve()
        self.library = _library(self.folder, [f"{kernel.name}.cpp" for kernel in kernels], flags)

    def open(self, kernel: Kernel) -> MappedUnit:
        return _Unit(self.library, kernel, self.folder)


class _Unit(MappedUnit):
    def __init__(self, library: ctypes.CDLL, kernel: Kernel, folder: Path) -> None:
        super().__init__(kernel, {buffer.name: np.empty(buffer.size, np.int8) for buffer in kernel.buffers}, folder)
        self.function = library[kernel.name]
        self.function.argtypes = [ctypes.c_void_p] * len(kernel.buffers) + [ctypes.c_int32] * len(kernel.scalars)
        self.function.restype = None

    def run(self, *scalars: int) -> None:
        self.function(*(array.ctypes.data for array in self.arrays.values()), *scalars)

    def flush(self, buffer: str, offset: int, size: int) -> None:
        """The simulation shares the host's cache."""

    invalidate = flush


def _library(folder: Path, names: Sequence[str], flags: Sequence[str]) -> ctypes.CDLL:
    """Built once into the bundle's `build` folder, or each time if that cannot be written."""
    sources = [str(folder / SOURCES / name) for name in names]
    # The compiler's macros name its version and this processor's features: a copied bundle must not reuse the build.
    key = hashlib.sha256(repr((flags, _compiler(*flags, "-dM", "-E", "-x", "c++", "-"))).encode())
    for path in (*map(Path, sources), *sorted((folder / SOURCES).glob("*.h"))):
        key.update(path.read_bytes())
    library = folder / "build" / f"kernels-{key.hexdigest()[:16]}.so"

    def built_in(scratch: str) -> Path:
        _compiler(*flags, "-shared", "-o", str(Path(scratch, library.name)), *sources)
        return Path(scratch, library.name)

    with suppress(OSError):
        return ctypes.CDLL(str(library))
    with suppress(OSError):
        library.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
            return ctypes.CDLL(str(built_in(scratch).replace(library)))
    with tempfile.TemporaryDirectory() as scratch:
        return ctypes.CDLL(str(built_in(scratch)))


def _compiler(*arguments: str) -> str:
    if not shutil.which("g++"):
        raise MotError("the KV260's C simulation needs g++, which is not on the PATH; install it (apt install g++)")
    done = subprocess.run(["g++", *FLAGS, *arguments], input="", capture_output=True, text=True, errors="replace")
    if done.returncode:
        lines = done.stderr.splitlines() or [f"exit status {done.returncode}"]
        raise MotError(f"g++ cannot build the C simulation: {next((x for x in lines if 'error' in x), lines[-1])}")
    return done.stdout
