"""A kernel's machine code, and how it is loaded: by LLVM's linker, against the C libraries that come with Numba."""

import builtins
import ctypes
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType

import numpy as np

from ..files import read_sealed, write_sealed
from .arguments import Kind, expected

ENTRY, CHECKING_ENTRY, EXPECTED = "mot_entry", "mot_checking_entry", "mot_expected"
"""Symbols: the functions for Python, and the list of the function to hand on to and what arguments must be."""
_loaded: list[object] = []  # machine code holds no references, so what it uses is kept for good


@dataclass(frozen=True)
class MachineCode:
    name: str
    object_file: bytes
    constants: dict[str, list[object]]
    """Python objects that it uses, by the symbol through which it reads them."""
    helpers: list[str]
    """The symbols of `helper_addresses` that it needs."""
    foreign: list[str]
    """The symbols that only Numba's own start defines, such as those for hashing."""
    hooks: list[Callable[[], object]]
    """What Numba wants called before it runs, such as the start of a pool of threads."""
    portable: bool
    """Whether it holds no address of this process."""

    @staticmethod
    def read(path: Path) -> "MachineCode | None":
        """None if it is absent or damaged, or refers to a class that is gone."""
        with suppress(OSError, ImportError, AttributeError):
            if body := read_sealed(path):
                code: MachineCode = pickle.loads(body)
                return code if code.can_link() else None
        return None

    def write(self, path: Path) -> None:
        if self.portable:
            with suppress(OSError, pickle.PicklingError, AttributeError, TypeError):  # it is then compiled again
                write_sealed(path, pickle.dumps(self))

    def can_link(self) -> bool:
        """LLVM would end the process for a symbol that it cannot find."""
        if not self.foreign and not self.hooks:
            return True
        from llvmlite import binding
        from numba.core.registry import cpu_target

        cpu_target.target_context.refresh()
        for hook in self.hooks:
            hook()
        return all(map(binding.address_of_symbol, self.foreign))

    def load(self, kind: Kind, otherwise: Callable[..., object]) -> tuple[Callable[..., object], Callable[..., object]]:
        """The function for arguments of this kind, and one for any, which passes those of other kinds on."""
        from llvmlite import binding

        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        for name in self.helpers:
            binding.add_symbol(name, helper_addresses()[name])
        machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(jit=True)
        linker = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
        linker.add_object_file(binding.ObjectFileRef.from_data(self.object_file))
        linker.finalize_object()

        functions = extension("_dynfunc")
        _loaded.append(linker)
        for symbol, values in (self.constants | {EXPECTED: [otherwise, *expected(kind)]}).items():
            environment = functions.Environment({})
            environment.consts.extend(map(_canonical, values))
            ctypes.c_void_p.from_address(linker.get_global_value_address(symbol)).value = id(environment)
            _loaded.append(environment)
        entry, checking = (
            functions.make_function(sys.modules[__name__], self.name, "", address, environment, ())
            for address in map(linker.get_function_address, (ENTRY, CHECKING_ENTRY))
        )
        return entry, checking


def _canonical(value: object) -> object:
    """An unpickled dtype is a copy of NumPy's own, and takes longer to compare."""
    return np.dtype(value.str) if isinstance(value, np.dtype) and value.kind in "biufc" else value


@cache
def helper_addresses() -> dict[str, int]:
    """The symbols of Numba's C libraries, under the names that Numba gives them when it starts."""
    memory = extension("core.runtime._nrt_python")
    memory.memsys_use_cpython_allocator()
    general = extension("_helperlib").c_helpers | extension("_dynfunc").c_helpers
    return {
        **general,
        **{f"numba_{name}": address for name, address in general.items()},
        **{name if name.startswith("_") else f"NRT_{name}": address for name, address in memory.c_helpers.items()},
        **{f"PyExc_{name}": id(value) for name, value in vars(builtins).items() if isinstance(value, type)},
        "_Py_NoneStruct": id(None),
    }


@cache
def numba_folder() -> Path:
    spec = find_spec("numba")
    if not (spec and spec.origin):
        raise ModuleNotFoundError("No module named 'numba'", name="numba")
    return Path(spec.origin).parent


@cache
def extension(name: str) -> ModuleType:
    """One of Numba's C modules, without the packages above it."""
    full_name = f"numba.{name}"
    spec = PathFinder.find_spec(full_name, [str(numba_folder().joinpath(*name.split(".")[:-1]))])
    if "numba" in sys.modules or spec is None:
        return import_module(full_name)
    module = module_from_spec(spec)
    sys.modules.pop(full_name, None)  # a later import of Numba must make it an attribute of its package
    return module
