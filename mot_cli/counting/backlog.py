"""A live run's rows on their way into a file, so that neither a failing file nor a killed process loses them."""

import fcntl
import glob
import json
import os
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO

from ..core.errors import MotError, one_line
from ..core.terminal import say, warn
from .row_file import Row, RowFile, number, plain

MAX_ROWS = 20_000  # two weeks of one zone's counts
ROWS_A_SECOND = 2000  # a longer backlog is saved less often, so that it does not hold up the frames
RETRY_SECONDS = 1.0
PATIENCE_SECONDS = 3.0  # other writers' turns are shorter than this
PENDING = ".pending-"


class Backlog:
    """What is not in the file yet is kept in a journal beside it, which the run holds a lock on.

    The next run that writes to the file finds the journal of a run that has died, and adds its rows.
    """

    def __init__(self, file: RowFile, durable: bool) -> None:
        self.file, self._durable = file, durable
        self._journal = file.path.with_name(f"{file.path.name}{PENDING}{secrets.token_hex(6)}")
        self._held: BinaryIO | None = None
        self._rows: list[Row] = []
        self._saved: list[Row] = []
        self._saved_at = self._retry_at = 0.0
        self._busy_since: float | None = None
        self._recovered = self._warned = self._overflowed = False

    def write(self, rows: Sequence[Row], unfinished: Sequence[Row]) -> None:
        """Add `rows` to the file. `unfinished` are those that it should get too if the process were killed now."""
        self._rows += rows
        if len(self._rows) > MAX_ROWS:
            del self._rows[:-MAX_ROWS]
            if not self._overflowed:
                warn(f"{self.file.path}: more than {MAX_ROWS} rows are waiting, so the oldest are dropped")
            self._overflowed = True
        now = time.monotonic()
        # The journal comes first. Were it older than the file, it could hold an early form of a row that is there.
        if not self._warned or now - self._saved_at >= len(self._rows) / ROWS_A_SECOND:
            self._save(unfinished)
        if (self._rows or not self._recovered) and now >= self._retry_at:
            self._append(unfinished)

    def close(self, rows: Sequence[Row]) -> None:
        self._rows += rows
        self._save(())
        self._append(())
        while self._busy_since is not None and not self._warned:
            time.sleep(0.02)
            self._append(())
        if self._save(()) and self._rows:
            warn(f"{len(self._rows)} rows are kept in {self._journal}; the next run adds them to {self.file.path}")
        elif self._rows:
            warn(f"these rows could not be written to {self.file.path}:\n" + "\n".join(map(json.dumps, self._rows)))
        if self._held:
            self._held.close()

    def _append(self, unfinished: Sequence[Row]) -> None:
        try:
            with self.file.turn(wait=False):
                self._busy_since = None
                if not self._recovered:
                    recover(self.file)
                    self._recovered = True
                if self._rows:
                    if self._warned:
                        self._save(unfinished)
                    self.file.append(self._rows, self._durable)
        except (MotError, OSError) as error:
            reason = str(error) if isinstance(error, MotError) else one_line(error)
            if isinstance(error, BlockingIOError):
                self._busy_since = self._busy_since or time.monotonic()
                if time.monotonic() - self._busy_since < PATIENCE_SECONDS:
                    return
                reason = f"another program has locked the folder of {self.file.path}"
            if not self._warned:
                warn(f"{reason}; the run goes on, and keeps its {self.file.form.title} until they can be written")
            self._warned, self._retry_at = True, time.monotonic() + RETRY_SECONDS
            return
        if self._warned:
            say(f"{self.file.path} can be written again, and has the rows that were kept")
        self._rows, self._warned, self._overflowed = [], False, False

    def _save(self, unfinished: Sequence[Row]) -> bool:
        rows, self._saved_at = [*self._rows, *unfinished], time.monotonic()
        if rows == self._saved:
            return True
        partial, stream = self._journal.with_name(f".{self._journal.name}"), None
        try:
            if rows:
                partial.parent.mkdir(parents=True, exist_ok=True)
                stream = partial.open("wb")
                fcntl.flock(stream, fcntl.LOCK_EX)
                stream.write(json.dumps(rows).encode())
                stream.flush()
                partial.replace(self._journal)
            else:
                self._journal.unlink(missing_ok=True)
        except OSError:
            with suppress(OSError):
                partial.unlink(missing_ok=True)
                if stream:
                    stream.close()
            return False
        if self._held:
            self._held.close()
        self._held, self._saved = stream, rows
        return True


def recover(file: RowFile) -> None:
    """Add the rows that dead runs have left, except those that they had already written. Call it within a turn."""

    def identity(row: Row) -> tuple[object, ...]:
        form = file.form
        return tuple((number if name in form.figures else plain)(row.get(name)) for name in form.identity)

    for journal in sorted(file.path.parent.glob(f"{glob.escape(file.path.name)}{PENDING}*")):
        try:
            stream = journal.open("rb")
        except OSError:
            continue
        with stream:
            try:
                fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
                rows = json.load(stream)
                missing = set(map(identity, rows))
            except (BlockingIOError, ValueError, TypeError, AttributeError):  # its run is alive, or it is damaged
                continue
            if os.fstat(stream.fileno()).st_nlink:  # else its run has just put a newer one in its place
                missing.difference_update(identity(row) for _, row in file.read())
                file.append(row for row in rows if identity(row) in missing)
                journal.unlink()
