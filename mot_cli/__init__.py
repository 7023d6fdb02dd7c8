"""Compress a detector, track with it, measure the cost and ship it. Every command is a function here."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from .core.version import __version__ as __version__

# Both engines report usage unless this is set before they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

# The same names as below, for editors and type checkers. At run time each is imported when it is first used.
if TYPE_CHECKING:
    from .contracts.registry import create_binder as create_binder
    from .contracts.registry import create_tracker as create_tracker
    from .core.errors import MotError as MotError
    from .core.records import Record as Record
    from .counting.events import Event as Event
    from .pipeline import Pipeline as Pipeline
    from .pools.batch import batch as batch
    from .read import read_boxes as read_boxes
    from .runtime.pipeline import Result as Result
    from .stages.bench import bench as bench
    from .stages.bind import bind as bind
    from .stages.compress import distill as distill
    from .stages.compress import prune as prune
    from .stages.compress import quantize as quantize
    from .stages.count import count as count
    from .stages.deploy import deploy as deploy
    from .stages.detect import detect as detect
    from .stages.doctor import doctor as doctor
    from .stages.evaluate import evaluate as evaluate
    from .stages.export import export as export
    from .stages.import_model import import_model as import_model
    from .stages.init import init as init
    from .stages.pull import pull as pull
    from .stages.report import report as report
    from .stages.serve import serve as serve
    from .stages.show import show as show
    from .stages.sweep import sweep as sweep
    from .stages.track import track as track
    from .stages.train import train as train
    from .stages.tune import tune as tune
    from .workspace.context import Context as Context

_HOMES = {
    "Context": "workspace.context",
    "Event": "counting.events",
    "MotError": "core.errors",
    "Pipeline": "pipeline",
    "Record": "core.records",
    "Result": "runtime.pipeline",
    "batch": "pools.batch",
    "bench": "stages.bench",
    "bind": "stages.bind",
    "count": "stages.count",
    "create_binder": "contracts.registry",
    "create_tracker": "contracts.registry",
    "deploy": "stages.deploy",
    "detect": "stages.detect",
    "distill": "stages.compress",
    "doctor": "stages.doctor",
    "evaluate": "stages.evaluate",
    "export": "stages.export",
    "import_model": "stages.import_model",
    "init": "stages.init",
    "prune": "stages.compress",
    "pull": "stages.pull",
    "quantize": "stages.compress",
    "read_boxes": "read",
    "report": "stages.report",
    "serve": "stages.serve",
    "show": "stages.show",
    "sweep": "stages.sweep",
    "track": "stages.track",
    "train": "stages.train",
    "tune": "stages.tune",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'mot_cli' has no attribute {name!r}")
    return getattr(import_module(f"mot_cli.{_HOMES[name]}"), name)
