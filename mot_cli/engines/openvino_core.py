"""The one OpenVINO `Core` of a process.

Each `Core` that uses the processor gives its thread a new stack for signal handlers, and unmaps that stack when it is
freed. If another thread frees it, or two are freed in the order of their making, the first thread is left with a
stack that is gone, and the next Ctrl-C or SIGTERM is a segmentation fault. So there is one, and it is never freed.
"""

import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import openvino

_MAKING = threading.Lock()
_core: "openvino.Core | None" = None


def openvino_core() -> "openvino.Core":
    import openvino

    global _core
    with _MAKING:
        if _core is None:
            _core = openvino.Core()
        return _core
