"""The board, through XRT's C interface (xrt_device.h, xrt_kernel.h, xrt_bo.h). It runs in bundles.

XRT 2.13 leaves pyxrt out of its embedded build, and pyxrt waits for a kernel with the GIL held.
ctypes works in any virtual environment, and lets other frames go on meanwhile.
"""

import ctypes
import os
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from ctypes import c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

import numpy as np

from mot_cli.api import MotError

from .device import MappedUnit
from .kernels import SOURCES, Kernel

LIBRARY = "libxrt_coreutil.so.2"
FIRMWARE, DEVICE_TREE, DEVICES = Path("/lib/firmware/xilinx"), Path("/proc/device-tree"), Path("/dev/dri/by-path")
CACHEABLE = 1 << 24  # XRT_BO_FLAGS_CACHEABLE: the ARM reads uncached memory a word at a time
TO_DEVICE, FROM_DEVICE = 0, 1  # xclBOSyncDirection
COMPLETED = 4  # ert_cmd_state
UUID_BYTES = 16
TIMEOUT_MS = 10_000
LOAD = "run `sudo make -C hls install load` in the bundle"


def _handle(result: int | None) -> bool:
    return result is not None


def _zero(result: int) -> bool:
    return result == 0


# The result's type, the fixed arguments' types, and which results mean success.
FUNCTIONS: dict[str, tuple[type | None, list[type], Callable[[int], bool]]] = {
    "xrtDeviceOpen": (c_void_p, [c_uint32], _handle),
    "xrtDeviceLoadXclbinFile": (c_int, [c_void_p, c_char_p], _zero),
    "xrtDeviceGetXclbinUUID": (c_int, [c_void_p, c_char_p], _zero),
    "xrtPLKernelOpen": (c_void_p, [c_void_p, c_char_p, c_char_p], _handle),
    "xrtKernelArgGroupId": (c_int, [c_void_p, c_int], lambda group: group >= 0),
    "xrtBOAlloc": (c_void_p, [c_void_p, c_size_t, c_uint64, c_uint32], _handle),
    "xrtBOMap": (c_void_p, [c_void_p], _handle),
    "xrtBOSync": (c_int, [c_void_p, c_int, c_size_t, c_size_t], _zero),
    "xrtRunOpen": (c_void_p, [c_void_p], _handle),
    "xrtRunSetArg": (c_int, [c_void_p, c_int], _zero),
    "xrtRunStart": (c_int, [c_void_p], _zero),
    "xrtRunWaitFor": (c_int, [c_void_p, c_uint32], lambda state: state == COMPLETED),
}


def present() -> bool:
    """Whether an overlay has brought up XRT's driver. XRT looks for the same link."""
    return any(DEVICES.glob("platform*zyxclmm_drm-render"))


class Board:
    name = "the board"

    def __init__(self, folder: Path, app: str) -> None:
        self.folder, xclbin = folder, FIRMWARE / app / f"{app}.xclbin"
        if not xclbin.is_file():
            raise MotError(f"{xclbin} is missing; build the firmware as README.md says, then {LOAD}; or add --simulate")
        # XRT does not program a flat design: it would start our kernels at addresses that another design owns.
        for path in DEVICE_TREE.glob("fpga*/firmware-name"):
            if app not in (loaded := path.read_text(errors="replace").rstrip("\0")):
                raise MotError(f"the FPGA holds {loaded!r}, and this bundle needs {app}; {LOAD}")
        os.environ.setdefault("XRT_INI_PATH", str((folder / SOURCES / "xrt.ini").resolve()))
        try:
            self.library = ctypes.CDLL(LIBRARY, ctypes.RTLD_GLOBAL)
            for name, (result, arguments, _) in FUNCTIONS.items():
                function = getattr(self.library, name)
                function.restype, function.argtypes = result, arguments
        except (OSError, AttributeError) as error:
            raise MotError(f"XRT 2.13 or later does not load ({error}); get it with `sudo apt install xrt`") from None

        self.handle = self.call("xrtDeviceOpen", 0, doing="open the device, which needs the group `render`")
        weakref.finalize(self, self.library.xrtDeviceClose, c_void_p(self.handle))
        self.uuid = ctypes.create_string_buffer(UUID_BYTES)
        self.call("xrtDeviceLoadXclbinFile", self.handle, os.fsencode(xclbin), doing=f"load {xclbin}")
        self.call("xrtDeviceGetXclbinUUID", self.handle, self.uuid, doing=f"identify {xclbin}")

    def open(self, kernel: Kernel) -> MappedUnit:
        return _Unit(self, kernel)

    def call(self, name: str, *arguments: object, doing: str) -> int:
        result = getattr(self.library, name)(*arguments)
        if not FUNCTIONS[name][-1](result):
            raise MotError(f"XRT could not {doing} ({name} gave {result}); see `dmesg`, or {LOAD} again")
        return result


class _Unit(MappedUnit):
    """Units of one kernel share its compute unit, and XRT queues their launches."""

    def __init__(self, board: Board, kernel: Kernel) -> None:
        self.board, self.handles, arrays = board, {}, {}
        doing, opened = f"open the kernel {kernel.name}", ExitStack()
        weakref.finalize(self, opened.close)

        def held(handle: int, release: str) -> int:
            opened.callback(lambda: getattr(board.library, release)(c_void_p(handle)))
            return handle

        shared = board.call("xrtPLKernelOpen", board.handle, board.uuid, kernel.name.encode(), doing=doing)
        held(shared, "xrtKernelClose")
        self.launch = held(board.call("xrtRunOpen", shared, doing=doing), "xrtRunClose")
        for index, buffer in enumerate(kernel.buffers):
            group = board.call("xrtKernelArgGroupId", shared, index, doing=doing)
            wanted = f"get {buffer.size >> 10} KiB of contiguous memory (CMA) for {kernel.name}'s {buffer.name}"
            handle = held(
                board.call("xrtBOAlloc", board.handle, buffer.size, CACHEABLE, group, doing=wanted), "xrtBOFree"
            )
            memory = (ctypes.c_int8 * buffer.size).from_address(board.call("xrtBOMap", handle, doing=wanted))
            self.handles[buffer.name], arrays[buffer.name] = handle, np.ctypeslib.as_array(memory)
            board.call("xrtRunSetArg", self.launch, index, c_void_p(handle), doing=doing)
        super().__init__(kernel, arrays, board.folder)

    def run(self, *scalars: int) -> None:
        doing = f"run the kernel {self.kernel.name} to its end within {TIMEOUT_MS // 1000} s"
        for index, value in enumerate(scalars, len(self.kernel.buffers)):
            self.board.call("xrtRunSetArg", self.launch, index, c_int(value), doing=doing)
        self.board.call("xrtRunStart", self.launch, doing=doing)
        self.board.call("xrtRunWaitFor", self.launch, TIMEOUT_MS, doing=doing)

    def flush(self, buffer: str, offset: int, size: int) -> None:
        self.board.call("xrtBOSync", self.handles[buffer], TO_DEVICE, size, offset, doing=f"write {buffer}")

    def invalidate(self, buffer: str, offset: int, size: int) -> None:
        self.board.call("xrtBOSync", self.handles[buffer], FROM_DEVICE, size, offset, doing=f"read {buffer}")
