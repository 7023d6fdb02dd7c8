"""Graphs as torch modules, and the loop that trains them. This imports torch, so it needs the `train` extra."""

from ..core.extras import require_extra

require_extra("train", "mot_cli.api.training")

# ruff: noqa: E402
from ..compression.conditions import UnderConditions
from ..compression.counts import COUNTED_SCORE, HeldOutCounts
from ..contracts.cascade_training import Batch
from ..contracts.cascade_training import CascadeTraining as Course
from ..training.examples import Example as Lesson
from ..training.examples import Mosaics as Lessons
from ..training.halves import few_threads
from ..training.network import Network, check_trainable
from ..training.recovery import BATCH, recover
from ..training.start import adapted
from ..training.teaching import Teaching

__all__ = [
    "BATCH",
    "COUNTED_SCORE",
    "Batch",
    "Course",
    "HeldOutCounts",
    "Lesson",
    "Lessons",
    "Network",
    "Teaching",
    "UnderConditions",
    "adapted",
    "check_trainable",
    "few_threads",
    "recover",
]
