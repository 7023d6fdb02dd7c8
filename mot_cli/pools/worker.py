"""A process that runs calls as the caller would have: in its folder, and with its `MOT_*` variables.

multiprocessing does not serve. It imports the caller's script again, one crash breaks its whole pool, its processes
outlive a killed parent, and a Dask worker may not start any.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..core import terminal
from ..core.errors import reported
from ..core.machine import limit_cores
from ..workspace.cache import Cache
from .outcome import Outcome, attempt

FIRST_PAUSE, LONGEST_PAUSE = 1.0, 60.0  # seconds before a camera's process is started again
# The arguments are the module search path, so that it runs the same code as its parent.
_START = f"import sys; sys.path[:] = sys.argv[3:]; from {__name__} import serve; serve(*map(int, sys.argv[1:3]))"


@dataclass(frozen=True)
class Surroundings:
    """What a call depends on besides its arguments."""

    folder: Path
    variables: Mapping[str, str] = field(repr=False)  # Dask logs arguments, and MOT_SOURCE may hold a password

    @classmethod
    def here(cls, cache: Cache) -> "Surroundings":
        variables = {name: value for name, value in os.environ.items() if name.startswith("MOT_")}
        return cls(Path.cwd(), variables | {"MOT_CACHE_DIR": str(cache.root)})


class Worker:
    """Starts its process at the first call, and again after a crash."""

    def __init__(self, surroundings: Surroundings, cores: int, remote: bool = False) -> None:
        """The warnings of a `remote` one come back with the outcome, since the user does not see its stderr."""
        self.surroundings, self.cores, self.remote = surroundings, cores, remote
        self._process: subprocess.Popen[bytes] | None = None
        self._lock, self.closed = threading.Lock(), False
        self._stopped = threading.Event()

    def run(self, pickled: bytes) -> Outcome:
        """The outcome of a pickled call."""
        with self._lock:
            if self._stopped.is_set():
                return Outcome(error="it was stopped")
            process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        try:
            pickle.dump(pickled, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (EOFError, ValueError, BrokenPipeError, pickle.UnpicklingError):
            status = self._end()
            if self._stopped.is_set():
                return Outcome(error="it was stopped")
            how = f"ended with {'signal' if status < 0 else 'status'} {abs(status)}"
            how = "was killed; it may have run out of memory" if status == -signal.SIGKILL else how
            return Outcome(error=f"its process {how}", died=True)

    def keep_running(self, name: str, pickled: bytes) -> Outcome:
        """As `run`, but a process that dies is started again, for ever."""
        pause = FIRST_PAUSE
        while True:
            start = time.monotonic()
            if not (outcome := self.run(pickled)).died:
                return outcome
            pause = FIRST_PAUSE if time.monotonic() - start > LONGEST_PAUSE else pause
            terminal.warn(f"{name}: {outcome.error}; starting it again in {pause:g} s")
            self._stopped.wait(pause)
            pause = min(2 * pause, LONGEST_PAUSE)

    def interrupt(self) -> None:
        self._stopped.set()
        if process := self._process:
            process.terminate()

    def close(self) -> None:
        """End the process, even in the middle of a call."""
        self.closed = True
        self._stopped.set()
        self._end()

    def _start(self) -> "subprocess.Popen[bytes]":
        variables = {name: value for name, value in os.environ.items() if not name.startswith("MOT_")}
        variables = {"OMP_NUM_THREADS": str(self.cores), **variables, **self.surroundings.variables}
        paths = [str(Path(path).absolute()) for path in sys.path]
        return subprocess.Popen(
            [sys.executable, "-c", _START, str(self.cores), str(int(self.remote)), *paths],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=self.surroundings.folder,
            env=variables,
            start_new_session=True,  # Ctrl-C is for the parent, which then ends it
        )

    def _end(self) -> int:
        with self._lock:
            process, self._process = self._process, None
            if process is None:
                return 0
            assert process.stdin and process.stdout
            with suppress(BrokenPipeError):
                process.stdin.close()
            status = process.wait()
            process.stdout.close()
            return status


def serve(cores: int, remote: int) -> None:
    """Answer the calls on stdin. When that closes, as it does if the parent is killed, stop at once."""
    limit_cores(cores)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what a library prints is no reply
    calls: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    busy = threading.Event()

    def listen() -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                call = pickle.load(requests)
                busy.set()
                calls.put(call)
        calls.put(None)
        if busy.is_set():
            os.kill(os.getpid(), signal.SIGTERM)

    with reported("mot"):
        threading.Thread(target=listen, daemon=True).start()
        while pickled := calls.get():
            with terminal.collected(warnings=bool(remote)) as told:
                outcome = attempt(lambda: pickle.loads(pickled)())
            busy.clear()
            pickle.dump(replace(outcome, told=tuple(told)), replies)
            replies.flush()
