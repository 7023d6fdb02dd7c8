"""Any other detector, from a TOML description of its input and outputs."""

from pathlib import Path
from typing import TYPE_CHECKING

from mot_cli.api import Model, hookimpl

from .dense.detector import DenseDetector

if TYPE_CHECKING:
    import onnx

    from .dense.description import Description


class Described(DenseDetector):
    """Any detector that a TOML file describes: `mot import model.onnx --format model.toml`."""

    @staticmethod
    def read(path: Path) -> "Description":
        from .dense.description import read_description

        return read_description(path)

    @staticmethod
    def decoded(graph: "onnx.ModelProto") -> Model | None:
        """A graph of no known family that ends in corners and scores, with its decoding left in it."""
        from .dense.distances import read_decoded
        from .dense.export import Export

        return read_decoded(Export(graph), "described", {})


@hookimpl
def mot_detector() -> type[Described]:
    return Described
