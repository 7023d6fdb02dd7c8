"""What a detector plugin is built from. Numba is loaded only when something compiled is asked for."""

from importlib import import_module
from typing import TYPE_CHECKING

from ..contracts.detector import CAUTION, INPUT_KNOWN, MIN_SCORE, Cascade, Detector, Engine
from ..core.errors import unknown
from ..core.model import CANDIDATES, KEEPS_ASPECT

if TYPE_CHECKING:
    from ..core.compiled import inlined, kernel
    from ..engines.pixels import PixelEngine, run_on_pixels
    from ..runtime.suppress import suppress

__all__ = [
    "CANDIDATES",
    "CAUTION",
    "INPUT_KNOWN",
    "KEEPS_ASPECT",
    "MIN_SCORE",
    "Cascade",
    "Detector",
    "Engine",
    "PixelEngine",
    "inlined",
    "kernel",
    "load_detector",
    "run_on_pixels",
    "suppress",
    "unknown",
]
_COMPILED = {
    "PixelEngine": "..engines.pixels",
    "run_on_pixels": "..engines.pixels",
    "inlined": "..core.compiled",
    "kernel": "..core.compiled",
    "suppress": "..runtime.suppress",
}


def load_detector(name: str) -> type[Detector]:
    """Another installed detector plugin."""
    from ..contracts.registry import load

    return load("detector", name)


def __getattr__(name: str) -> object:
    if name not in _COMPILED:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_COMPILED[name], __package__), name)
