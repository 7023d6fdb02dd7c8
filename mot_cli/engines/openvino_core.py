"""The one OpenVINO `Core` of a process.

Each `Core` that uses the processor gives its thread a new stack for signal handlers, and unmaps that stack when it is
freed. If another thread frees it, or two are freed in the order of their making, the first thread is left with a
stack that is gone, and the next Ctrl-C or SIGTERM is a segmentation fault. So there is one, and it is never freed.
"""

import sys
import threading
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import openvino

_CONVERTER = "openvino.tools.ovc"
_MAKING = threading.Lock()
_core: "openvino.Core | None" = None


def openvino_core() -> "openvino.Core":
    global _core
    with _MAKING:
        if _core is None:
            _import_without_converter()
            import openvino

            _core = openvino.Core()
        return _core


def _import_without_converter() -> None:
    """Two thirds of OpenVINO's import go to its converter of models, which it can do without until that is used."""
    if "openvino" in sys.modules:
        return

    def late(name: str) -> object:
        if name != "convert_model":
            raise AttributeError(f"module 'openvino' has no attribute {name!r}")
        return import_module(_CONVERTER).convert_model

    sys.modules[_CONVERTER] = None  # type: ignore[assignment]  # its import then fails at once
    try:
        vars(import_module("openvino")).setdefault("__getattr__", late)
    finally:
        del sys.modules[_CONVERTER]
