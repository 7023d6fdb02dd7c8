"""Parts of a bundle's installation that several boards need."""

from pathlib import Path

from ..runtime.target import ARM_ONNXRUNTIME

__all__ = ["ARM_ONNXRUNTIME", "provide_python"]


def provide_python() -> str:
    """For `Built.before_install`: finds Python 3.10, or puts one into the bundle."""
    return (Path(__file__).parents[1] / "bundling/templates/python310.sh").read_text()
