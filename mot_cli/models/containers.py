"""Models that come as several files: an OpenVINO IR, or a Hugging Face folder. Each is read as one ONNX graph."""

from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from .hub import hub_tag, pull_hint
from .hugging_face import find_hugging_face
from .ir_files import find_ir

if TYPE_CHECKING:
    import onnx

__all__ = ["Container", "find_container", "hub_tag", "pull_hint"]


class Container(Protocol):
    @property
    def path(self) -> Path:
        """What messages and the model's lineage call it."""

    @property
    def files(self) -> list[Path]:
        """All that `read` opens."""

    def read(self) -> "onnx.ModelProto":
        """The graph. Its metadata holds what the files state, such as `names`, `imgsz` and `preprocess`."""


def find_container(path: Path) -> Container | None:
    """The container, given its folder or one of its files. No library is loaded, since a cached run asks too."""
    return find_hugging_face(path) or find_ir(path)
