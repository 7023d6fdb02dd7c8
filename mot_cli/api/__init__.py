"""All that a plugin may import, version `API_VERSION`.

This module is light. Heavier parts have modules of their own: `arrays`, `detection`, `engines` and `tracking`, which
every bundle carries; `device` and `install`, which a target may add to its bundles; and `files`, `graph`, `lowering`,
`pruning`, `quantization`, `testing` and `training`.
"""

from ..contracts.accelerator import Accelerator
from ..contracts.compressor import Compressor, Int8Rules, Job, Outcome, Verdict
from ..contracts.plugin import API_VERSION, Plugin, hookimpl
from ..core.errors import MotError
from ..core.model import MAIN, Model, Preprocess
from ..core.options import NoOptions, option
from ..core.terminal import Countdown, columns, countdown, progress, say, warn
from ..runtime.target import Build, Built, Need, Target

__all__ = [
    "API_VERSION",
    "MAIN",
    "Accelerator",
    "Build",
    "Built",
    "Compressor",
    "Countdown",
    "Int8Rules",
    "Job",
    "Model",
    "MotError",
    "Need",
    "NoOptions",
    "Outcome",
    "Plugin",
    "Preprocess",
    "Target",
    "Verdict",
    "columns",
    "countdown",
    "hookimpl",
    "option",
    "progress",
    "say",
    "warn",
]
