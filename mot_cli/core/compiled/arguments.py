"""What a kernel's machine code assumes of its arguments. Values of one kind have one type in Numba."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

C_ORDER, F_ORDER, WRITEABLE = 0x1, 0x2, 0x400  # of an array's flags, from NumPy's ndarraytypes.h
TWINS: dict[type, type] = {float: np.float64, int: np.int64, bool: np.bool_}
_PLAIN = {twin: plain for plain, twin in TWINS.items()}
_SCALARS = {*TWINS, complex, str, type(None), *(np.dtype(code).type for code in "?bhiqlBHIQLfdFD")}


class Kind(NamedTuple):
    """That of an array, a scalar or a tuple is read without Numba."""

    exact: type
    dtype: np.dtype | None = None
    dimensions: int = 0
    flags: int = 0
    items: "tuple[Kind, ...] | None" = None
    numba_name: str = ""
    """Numba's type of any other value, such as a list."""

    def parts(self) -> "Iterator[Kind]":
        """Itself, and then all that it holds."""
        yield self
        for item in self.items or ():
            yield from item.parts()

    @property
    def lasting(self) -> bool:
        """Whether it means the same in another process. Numba names functions and classes by their addresses."""
        return not any("0x" in part.numba_name or "#" in part.numba_name for part in self.parts())


def telling_flags(flags: int) -> int:
    """The mask of those that decide the type: an array in both orders counts as one in C's."""
    return WRITEABLE | C_ORDER | (0 if flags & C_ORDER else F_ORDER)


def kind_of(value: object) -> Kind:
    exact = type(value)
    if type(value) is np.ndarray:
        flags = value.flags.num
        return Kind(exact, value.dtype, value.ndim, flags & telling_flags(flags))
    if exact in _SCALARS:
        return Kind(_PLAIN.get(exact, exact))
    if isinstance(value, tuple):
        return Kind(exact, items=tuple(map(kind_of, value)))
    import numba

    return Kind(exact, numba_name=str(numba.typeof(value)))


def expected(kind: Kind) -> list[object]:
    """For each of a kind's parts, the two objects that the machine code compares an argument with."""
    return [
        each
        for part in kind.parts()
        for each in (part.exact, TWINS.get(part.exact) if part.dtype is None else part.dtype)
    ]
