"""Graphs as torch modules, and the loop that trains them. Importing this imports torch."""

from ..contracts.course import Batch, Course
from ..training.examples import Lesson, Lessons
from ..training.network import Network
from ..training.recovery import BATCH, recover

__all__ = ["BATCH", "Batch", "Course", "Lesson", "Lessons", "Network", "recover"]
