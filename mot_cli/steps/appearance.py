"""The setting `appearance`: what tells people apart by their looks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.errors import MotError
from ..core.files import Place, digest_file, expanded
from ..core.records import Record
from ..workspace.context import Context

if TYPE_CHECKING:
    from ..runtime.identities import Identities

AUTO, NONE = "auto", "none"


@dataclass(frozen=True)
class AppearanceChoice:
    used: bool = True
    model: Path | None = None
    """An ONNX embedder of the user's."""

    @classmethod
    def of(cls, given: Place | None, record: Record | None, context: Context) -> "AppearanceChoice":
        value = str(context.setting("appearance", given, record) or AUTO)
        if value.lower() in (AUTO, NONE):
            return cls(value.lower() == AUTO)
        if not (path := expanded(value)).is_file():
            raise MotError(f"{value}: no such file; --appearance takes {AUTO}, {NONE} or an ONNX embedder")
        return cls(True, path.absolute())

    @property
    def key(self) -> object:
        return digest_file(self.model) if self.model else self.used

    @property
    def field(self) -> str | None:
        """As a record has it, which leaves out the default."""
        return str(self.model) if self.model else None if self.used else NONE

    def create(self, classes: Sequence[str], offline: bool = False, live: bool = False) -> "Identities | None":
        if not self.used:
            return None
        from ..runtime.identities import Identities
        from ..tracking.identity import Identity

        return Identities(Identity(classes, self.model, offline), live)
