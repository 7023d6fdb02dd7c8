"""The contract of an engine plugin: something that runs a model's graphs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from .plugin import Plugin

if TYPE_CHECKING:
    from ..core.arrays import Tensor


class EnginePlugin(Plugin, ABC):
    """One graph, opened for one thread. An instance is the `Engine` that a detector calls.

    Each installed engine is timed on each model, and the fastest is used if its results agree with ONNX Runtime's.
    Import the library that does the work inside `__init__`, since the module is loaded even where another engine wins.
    """

    on_processor: ClassVar[bool] = True
    """False if a device does the work. It is then timed by the clock alone, and tried again after a failure."""
    shape: tuple[int, ...]
    """The shape of the graph's input, with 1 for a CANDIDATES axis."""
    batched: bool = False
    """Whether the input's first axis is CANDIDATES, so that a call may bring any number of them."""

    def __init__(self, graph: bytes) -> None:
        """Open this serialized ONNX graph and set `shape`, or raise any error that says why it cannot be run."""
        self.graph = graph

    @classmethod
    def missing(cls) -> str | None:
        """What this machine lacks for the engine, and how to get it; None if nothing. Be quick, and import nothing."""
        return None

    @abstractmethod
    def __call__(self, tensor: "Tensor") -> "Sequence[Tensor]":
        """The outputs in the graph's order, once they are computed. The next call may overwrite them."""

    def another(self) -> "EnginePlugin":
        """An engine for the same graph, to be called from another thread at the same time."""
        return type(self)(self.graph)
