"""Channel groups, their removal, and the repairs that follow. This imports torch, so it needs the `train` extra."""

from ..core.extras import require_extra

require_extra("train", "mot_cli.api.pruning")

# ruff: noqa: E402
from ..compression.conditions import Robustness, UnderConditions
from ..compression.pruning.channels import Channels, Group
from ..compression.pruning.cost import LANES, Cost
from ..compression.pruning.norms import with_batch_norm
from ..compression.pruning.refit import refit
from ..compression.pruning.rewrites import ready_to_refit, trim_kernels, use_relu
from ..compression.pruning.survey import Ranking, Survey
from ..training.cascade_examples import CascadeExamples as Drills

__all__ = [
    "LANES",
    "Channels",
    "Cost",
    "Drills",
    "Group",
    "Ranking",
    "Robustness",
    "Survey",
    "UnderConditions",
    "ready_to_refit",
    "refit",
    "trim_kernels",
    "use_relu",
    "with_batch_norm",
]
