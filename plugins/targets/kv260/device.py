"""What the board and its simulation share: buffers that the host and a kernel both see. It runs in bundles."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mot_cli.api import MotError

from .kernels import DATA, Kernel


class MappedUnit(ABC):
    """The HP ports do not snoop the ARM's caches, so every access by the host comes with its cache operation."""

    def __init__(self, kernel: Kernel, arrays: Mapping[str, NDArray[np.int8]], folder: Path) -> None:
        self.kernel, self.arrays = kernel, arrays
        for buffer in kernel.buffers:
            data = np.fromfile(folder / DATA / buffer.file, np.int8) if buffer.file else np.zeros(buffer.size, np.int8)
            if data.size != buffer.size:
                raise MotError(f"{folder / DATA / str(buffer.file)}: not the size that was compiled; deploy again")
            # An output buffer too: a cache line that its allocation left dirty would later overwrite a result.
            self.write(buffer.name, 0, data)

    def write(self, buffer: str, offset: int, data: NDArray[np.integer]) -> None:
        codes = np.ascontiguousarray(data).reshape(-1).view(np.int8)
        self._part(buffer, offset, codes.size)[:] = codes
        self.flush(buffer, offset, codes.size)

    def read(self, buffer: str, offset: int, size: int) -> NDArray[np.int8]:
        part = self._part(buffer, offset, size)
        self.invalidate(buffer, offset, size)
        return part.copy()

    @abstractmethod
    def run(self, *scalars: int) -> None: ...

    @abstractmethod
    def flush(self, buffer: str, offset: int, size: int) -> None: ...

    @abstractmethod
    def invalidate(self, buffer: str, offset: int, size: int) -> None: ...

    def _part(self, buffer: str, offset: int, size: int) -> NDArray[np.int8]:
        if not 0 <= offset <= offset + size <= self.arrays[buffer].size:
            raise MotError(f"{size} bytes at {offset} lie outside {self.kernel.name}'s buffer {buffer}; deploy again")
        return self.arrays[buffer][offset : offset + size]
