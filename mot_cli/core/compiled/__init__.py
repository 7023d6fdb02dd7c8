"""The decorator for compiled code. Numba compiles a kernel once; later runs load its machine code without Numba.

Importing and starting Numba would take longer than all else that a run does before its first frame.
"""

import hashlib
import inspect
import os
import pickle
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, partial, update_wrapper
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

import numpy as np
import platformdirs

from ..errors import MotError
from ..machine import processor
from ..terminal import say
from .arguments import Kind, kind_of
from .loading import MachineCode, numba_folder

if TYPE_CHECKING:
    from numba.core import types

F = TypeVar("F", bound=Callable[..., object])
_HERE = Path(__file__).parent
# Left unset, fastmath is inherited from whichever caller is compiled first, and a kernel loses its checks for NaN.
_DEFAULTS = {"nogil": True, "error_model": "numpy", "fastmath": False}
_PREPARING = threading.RLock()
_say_once = cache(say)


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(**flags: object) -> Callable[[F], F]: ...
def kernel(function: F | None = None, /, **flags: object) -> F | Callable[[F], F]:
    """Compile a function on first use, once per install. It runs without the GIL; `flags` go to `numba.njit`.

    The cached code is keyed by the shared kernels' source and by every Python file beside the function's own.
    """
    if function is None:
        return partial(kernel, **flags)
    if os.environ.get("NUMBA_DISABLE_JIT", "0") != "0":
        return function
    if inspect.isgeneratorfunction(function):  # it needs more entries than a kernel has, and is never saved
        import numba

        return cast(F, cast(Any, numba.njit)(**_DEFAULTS | flags)(function))
    return cast(F, Kernel(function, _DEFAULTS | flags))


def inlined(function: F) -> F:
    """A kernel for use in loops, which neither makes nor returns an array, and so need not count references to them."""
    return kernel(forceinline=True, _nrt=False)(function)


def announce(kept: bool = True) -> None:
    """Say once why the start is slow."""
    when = "once per install" if kept else "on every run until MOT_CACHE_DIR names a writable folder"
    _say_once(f"Compiling kernels for this machine; this happens {when}.")


class Kernel(partial[object]):
    """A `partial`, since that passes a call on without Python, to whichever function it is given later.

    Each version of the kernel checks the kinds of its arguments, and hands a call that is not for it to the version
    that was loaded before. The first hands it to `_prepare`.
    """

    def __init__(self, function: Callable[..., object], flags: dict[str, object]) -> None:
        update_wrapper(self, function)
        self._function, self.targetoptions = function, flags
        self.signatures: dict[Kind, Callable[..., object]] = {}
        """The versions that are loaded."""
        self._call(self._prepare)

    def _call(self, function: Callable[..., object]) -> None:
        self.__setstate__((function, (), {}, self.__dict__))  # type: ignore[attr-defined]

    def _prepare(self, *arguments: object, **named: object) -> object:
        if named or len(arguments) != self._function.__code__.co_argcount:
            bound = self._parameters.bind(*arguments, **named)
            bound.apply_defaults()
            arguments = tuple(bound.arguments.values())
        kind = kind_of(arguments)
        if kind not in self.signatures:
            with _PREPARING:
                if kind not in self.signatures:
                    self.signatures[kind], checking = self._code(kind, arguments).load(kind, self.func)
                    self._call(checking)
        return self.signatures[kind](*arguments)

    def _code(self, kind: Kind, arguments: tuple[object, ...]) -> MachineCode:
        folder, path = self._folder, None
        if folder and kind.lasting:
            with suppress(pickle.PicklingError, AttributeError, TypeError):  # it encloses something that has no name
                enclosed = [cell.cell_contents for cell in self._function.__closure__ or ()]
                key = pickle.dumps([self._function.__code__.co_firstlineno, enclosed]) + repr(kind).encode()
                path = folder / f"{self._stem}.{hashlib.sha256(key).hexdigest()[:16]}"
        if path and (saved := MachineCode.read(path)):
            return saved
        announce(kept=bool(folder) or not self._source.is_file())
        from .compiling import machine_code

        code = machine_code(self._dispatcher, kind, arguments)
        if not code.can_link():
            raise MotError(f"the kernel {code.name} needs what nothing defines, among: {', '.join(code.foreign)}")
        if path:
            code.write(path)
        return code

    @property
    def awaits_saving(self) -> bool:
        """Whether it has not been compiled yet, and there is a place to save it."""
        return not self.signatures and self._folder is not None and not any(self._folder.glob(f"{self._stem}.*"))

    @property
    def _source(self) -> Path:
        return Path(self._function.__code__.co_filename)

    @property
    def _stem(self) -> str:
        return f"{self._source.stem}.{self._function.__name__}"

    @property
    def _folder(self) -> Path | None:
        return _cache_folder(self._source.parent) if self._source.is_file() else None

    @cached_property
    def _parameters(self) -> inspect.Signature:
        return inspect.signature(self._function)

    @cached_property
    def _dispatcher(self) -> Any:  # mypy takes a Dispatcher for a method
        from .compiling import dispatcher_for

        return dispatcher_for(self._function, self.targetoptions)

    @property
    def _numba_type_(self) -> "types.Type":
        """By this, `py_func` and `targetoptions`, Numba knows a kernel that another one calls."""
        return self._dispatcher._numba_type_

    @property
    def py_func(self) -> Callable[..., object]:
        return self._function

    def __reduce__(self) -> str:
        return self._function.__qualname__

    def __repr__(self) -> str:
        return f"<kernel {self._function.__qualname__}>"


class intrinsic:
    """As `numba.extending.intrinsic`, without importing Numba until a kernel that calls it is compiled."""

    def __init__(self, definition: Callable[..., object]) -> None:
        self._definition = definition

    def __call__(self, *arguments: object) -> Any:
        raise TypeError("only a kernel can call an intrinsic")

    @cached_property
    def _numba_type_(self) -> "types.Type":
        from .compiling import intrinsic_type

        return intrinsic_type(self._definition)


@cache
def _shared_key() -> bytes:
    """What all machine code depends on. Any kernel may call into the tracking package."""
    import llvmlite

    settings = sorted(each for each in os.environ.items() if each[0].startswith("NUMBA_") and "CACHE" not in each[0])
    digest = hashlib.sha256(f"{sys.version} {np.__version__} {llvmlite.__version__} {processor()} {settings}".encode())
    ours = [_HERE.with_name("arrays.py"), *_HERE.glob("*.py"), *_HERE.parent.with_name("tracking").glob("*.py")]
    for path in [numba_folder() / "_version.py", *sorted(ours)]:
        digest.update(path.read_bytes())
    return digest.digest()


@cache
def _cache_folder(package: Path) -> Path | None:
    """Outside the install, which may be read-only. None if there is nowhere to write.

    The source's path and age are no part of its name, so that a new bundle finds the code already compiled.
    """
    digest = hashlib.sha256(_shared_key())
    for path in sorted(package.glob("*.py")):
        digest.update(path.read_bytes())
    homes = os.environ.get("NUMBA_CACHE_DIR"), platformdirs.user_cache_dir("mot"), os.environ.get("MOT_CACHE_DIR")
    for home in filter(None, homes):
        folder = Path(home, "kernels", digest.hexdigest()[:16])
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError:
            continue
        if os.access(folder, os.W_OK):
            return folder
    return None
