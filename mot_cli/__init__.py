"""Compress a detector, track with it, measure the cost and ship it. Every command is a function here."""

import os
from importlib import import_module
from typing import Any

from .core.version import __version__ as __version__

# Both engines report usage unless this is set before they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

_HOMES = {
    "Context": "workspace.context",
    "MotError": "core.errors",
    "batch": "pools.batch",
    "bench": "stages.bench",
    "bind": "stages.bind",
    "count": "stages.count",
    "create_binder": "contracts.registry",
    "create_tracker": "contracts.registry",
    "deploy": "stages.deploy",
    "detect": "stages.detect",
    "doctor": "stages.doctor",
    "evaluate": "stages.evaluate",
    "export": "stages.export",
    "import_model": "stages.import_model",
    "init": "stages.init",
    "prune": "stages.compress",
    "pull": "stages.pull",
    "quantize": "stages.compress",
    "report": "stages.report",
    "show": "stages.show",
    "sweep": "stages.sweep",
    "track": "stages.track",
    "train": "stages.train",
    "tune": "stages.tune",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mot_cli' has no attribute {name!r}")
    return getattr(import_module(f"mot_cli.{_HOMES[name]}"), name)
