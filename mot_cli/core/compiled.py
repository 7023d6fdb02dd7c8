"""The decorator for compiled code: Numba, with a disk cache that notices changes to kernels in other files."""

import gc
import hashlib
import inspect
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, overload

import numba
import numpy as np
import platformdirs
from numba.core import event
from numba.core.caching import FunctionCache, UserProvidedCacheLocator
from numba.core.runtime import rtsys

from .terminal import say

F = TypeVar("F", bound=Callable[..., object])
_CORE = Path(__file__).parent
# Any kernel may call into these.
_SHARED = [
    _CORE / "arrays.py",
    Path(__file__),
    *sorted(_CORE.with_name("tracking").glob("*.py")),
]
# Left unset, fastmath is inherited from whichever caller is compiled first, and a kernel loses its checks for NaN.
_DEFAULTS: dict[str, Any] = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy", "fastmath": False}
_kept: dict[Callable[..., object], bool] = {}  # every kernel, and whether its code can be saved


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(**flags: object) -> Callable[[F], F]: ...
def kernel(function: F | None = None, /, **flags: Any) -> F | Callable[[F], F]:
    """Compile a function on first use, once per install. It runs without the GIL; `flags` go to `numba.njit`.

    The cached code is keyed by the shared kernels' source and by every Python file beside the function's own.
    """
    if function is None:
        return partial(kernel, **flags)
    source = Path(inspect.getfile(function))
    folder = _cache_folder(source.parent) if source.is_file() else None
    _kept[function] = bool(folder) or not source.is_file()
    # Numba reads these when a function is decorated, so other users of Numba keep their own.
    config: Any = numba.config
    before = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
    config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = folder or "", f"{__name__}.{ByContent.__name__}"
    try:
        compiled = numba.njit(**_DEFAULTS | flags)(function)
        if folder:
            compiled._cache = _SavedCode(function)
        return compiled
    finally:
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = before


class _SavedCode(FunctionCache):
    """Loads without the compiler, whose start takes a fifth of a second. Saved code needs only its symbols."""

    def load_overload(self, sig: object, target_context: object) -> object:
        rtsys.initialize(target_context)
        import_module("numba.cpython.hashing")  # its import defines the symbols that sets and dictionaries use
        try:
            return self._load_overload(sig, target_context)
        except (OSError, EOFError, pickle.UnpicklingError):  # a power cut may have left its files empty or short
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: object, data: object) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):  # on a full disk, it is compiled again next time
            super().save_overload(sig, data)


class ByContent(UserProvidedCacheLocator):
    """Leaves the source's path and age out of the key, so that a new bundle finds the code already compiled."""

    @classmethod
    def get_suitable_cache_subpath(cls, py_file: str) -> str:
        return ""

    def ensure_cache_path(self) -> None:
        """Without Numba's trial file for each kernel: `_cache_folder` has checked that it can be written."""
        Path(self.get_cache_path()).mkdir(parents=True, exist_ok=True)

    def get_source_stamp(self) -> int:
        return 0


def inlined(function: F) -> F:
    """A kernel for use in loops, which neither makes nor returns an array, and so need not count references to them."""
    return kernel(forceinline=True, _nrt=False)(function)


@cache
def _cache_folder(package: Path) -> str | None:
    """Outside the install, which may be read-only. None if there is nowhere to write."""
    digest = hashlib.sha256(f"{numba.__version__} {np.__version__}".encode())
    for path in [*_SHARED, *sorted(package.glob("*.py"))]:
        digest.update(path.read_bytes())
    homes = os.environ.get("NUMBA_CACHE_DIR"), platformdirs.user_cache_dir("mot"), os.environ.get("MOT_CACHE_DIR")
    for home in filter(None, homes):
        folder = Path(home, "kernels", digest.hexdigest()[:16])
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError:
            continue
        if os.access(folder, os.W_OK):
            return str(folder)
    return None


class _Announcer(event.Listener):
    """Says once why the start is slow, and pauses the collector, which would take a tenth of the compiler's time."""

    said = collecting = False
    depth = 0

    def on_start(self, started: event.Event) -> None:
        if not self.depth:
            self.collecting = gc.isenabled()
            gc.disable()
        self.depth += 1
        function = started.data["dispatcher"].py_func
        if not self.said and function in _kept:
            self.said = True
            when = "once per install" if _kept[function] else "on every run until MOT_CACHE_DIR names a writable folder"
            say(f"Compiling kernels for this machine; this happens {when}.")

    def on_end(self, ended: event.Event) -> None:
        self.depth -= 1
        if not self.depth and self.collecting:
            gc.enable()


event.register("numba:compile", _Announcer())
