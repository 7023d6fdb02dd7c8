"""The file from which a stopped training goes on."""

import io
import pickle
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import torch

from ..core.files import write_bytes
from ..core.terminal import warn

Saved: TypeAlias = Any
"""Tensors, numbers, lists and dictionaries as they were saved. Each part is known to the class that saved it."""

SAVE_EVERY_SECONDS = 30


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self.path, self._saved_at = path, time.monotonic()

    @property
    def due(self) -> bool:
        return time.monotonic() > self._saved_at + SAVE_EVERY_SECONDS

    def save(self, state: Mapping[str, object]) -> None:
        save(state, self.path)
        self._saved_at = time.monotonic()

    def load(self, device: torch.device) -> dict[str, Saved] | None:
        """None if nothing whole was saved. It may have been saved from another device."""
        if not self.path.exists():
            return None
        try:
            return torch.load(self.path, device, weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError):
            warn(f"the checkpoint {self.path} is damaged, so training starts again")
            return None


def save(state: object, path: Path) -> None:
    stream = io.BytesIO()  # torch's own writer turns a full disk into an error that does not name it
    torch.save(state, stream)
    write_bytes(path, stream.getvalue())
