"""The first run on a machine compiles the tracker on one core while it prepares the detector on another."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ..contracts import registry
from ..core.machine import cores

_COMPILE = "import sys; sys.path[:] = sys.argv[2:]; import mot_cli; mot_cli.create_tracker(sys.argv[1]).update([])"


@contextmanager
def compiling_aside(tracker: str | None) -> Iterator[None]:
    """The block ends when the tracker's code is saved. If that fails, this process compiles it, and tells of errors."""
    from ..core.compiled import Kernel, announce

    step = getattr(registry.load("tracker", tracker), "step_kernel", None) if tracker else None
    if not (tracker and isinstance(step, Kernel) and step.awaits_saving and cores() > 1 and sys.executable):
        yield
        return
    announce()
    line, nothing = [sys.executable, "-c", _COMPILE, tracker, *map(str, sys.path)], subprocess.DEVNULL
    with subprocess.Popen(line, stdin=nothing, stdout=nothing, stderr=nothing) as compiler:
        try:
            yield
            compiler.wait()
        finally:
            compiler.kill()
