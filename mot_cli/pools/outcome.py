"""What came of one call: its value or its error, which stops nothing else."""

import os
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from ..core.address import redacted
from ..core.errors import MotError, one_line
from ..core.records import Record
from ..core.terminal import Told

Call: TypeAlias = Callable[[], Record]
"""It may be sent to another process, so it is a `functools.partial` of a module's function."""


@dataclass(frozen=True)
class Outcome:
    value: Record | None = None
    error: str | None = None
    told: Told = ()
    """The summaries and warnings of a call that ran in another process."""
    died: bool = False
    """Whether the error is that its process ended."""


@dataclass(frozen=True)
class Endless:
    """A call that follows a camera. It is made again whenever its process dies."""

    name: str
    call: Call

    def __call__(self) -> Record:
        return self.call()


def attempt(call: Call) -> Outcome:
    try:
        return Outcome(call())
    except BrokenPipeError:
        raise
    except Exception as error:  # a plugin's own fault too
        if os.environ.get("MOT_DEBUG"):
            traceback.print_exc()
        if isinstance(error, MotError | OSError):
            return Outcome(error=one_line(error))
        return Outcome(error=f"{type(error).__name__}: {redacted(one_line(error))}")
