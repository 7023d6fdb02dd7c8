"""Calls on a Dask cluster, whose workers share the cache folder."""

import logging
import os
import pickle
import secrets
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..contracts import registry
from ..core.errors import MotError, one_line
from ..core.files import PARTIAL
from ..core.machine import cores
from ..core.terminal import say
from ..core.version import __version__
from ..workspace import fingerprint
from .outcome import Outcome
from .worker import Surroundings, Worker

if TYPE_CHECKING:
    from distributed import Client

    from . import Submit

CONNECT_SECONDS = 10

_idle: "dict[int, tuple[Terms, Worker]]" = {}
"""On a worker: each thread's process between two calls, since starting one takes a second."""


@dataclass(frozen=True)
class Terms:
    """What a worker must have in common with the client, or its results would be lost or be other ones."""

    folder: Path
    markers: Sequence[Path]
    """Files that the client has just made. A folder of the same name on another disk does not hold them."""
    code: Mapping[str, str]

    def broken(self) -> str | None:
        """How this process falls short of them, if it does."""
        for marker in self.markers:
            # Listing the folder makes a network file system look again.
            if not (marker.parent.is_dir() and marker in marker.parent.iterdir()):
                return f"does not see the same {marker.parent}; share that folder under the same path"
        if not self.folder.is_dir():
            return f"has no folder {self.folder}; run the command in one that the workers have too"
        own = _code()
        if other := [name for name in self.code if own.get(name, self.code[name]) != self.code[name]]:
            return f"has another version of {other[0]}; install the same everywhere, and restart the workers"
        return None


@contextmanager
def on_cluster(address: str, surroundings: Surroundings, shared: Sequence[Path]) -> "Iterator[Submit]":
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MotError(f"no Dask scheduler answers at {address}: {one_line(error)}") from None
    with _unlogged(), client, ExitStack() as stack:
        terms = Terms(surroundings.folder, [stack.enter_context(_marker(folder)) for folder in shared], _code())
        threads: Counter[str] = Counter()
        for worker, count in client.nthreads().items():
            threads[_host(worker)] += count
        if not threads:
            say(f"{address} has no workers yet; waiting for some")
        try:
            faults = client.run(terms.broken)
        except Exception as error:  # whatever the worker raised on loading the check
            raise MotError(f"the workers cannot run this mot ({one_line(error)}); install the same there") from None
        for worker, fault in faults.items():
            if fault:
                raise MotError(f"the worker at {worker} {fault}")
        stack.callback(_dismiss_all, client, terms)
        executor = client.get_executor(pure=False)
        stack.callback(executor.shutdown, wait=False)
        yield lambda call: executor.submit(_on_worker, pickle.dumps(call), surroundings, terms, dict(threads))


def _on_worker(pickled: bytes, surroundings: Surroundings, terms: Terms, threads: Mapping[str, int]) -> Outcome:
    """A folder and variables belong to a whole process, which a worker's threads share; so each thread has its own."""
    from distributed import get_worker

    here = get_worker()
    if fault := terms.broken():  # it may have joined since the first check
        return Outcome(error=f"the worker at {here.address} {fault}")
    of_host = (os.cpu_count() or 1) // threads.get(_host(here.address), 1)
    share = max(1, min(of_host, cores() // here.state.nthreads))
    owner, worker = _idle.pop(threading.get_ident(), (None, None))
    if worker and owner != terms:
        worker.close()
    if not worker or worker.closed:
        worker = Worker(surroundings, share, remote=True)
    try:
        return worker.run(pickled)
    finally:
        if terms.markers[0].exists():
            _idle[threading.get_ident()] = terms, worker
        else:  # the client has left
            worker.close()


def _dismiss(terms: Terms) -> None:
    """On a worker: end the processes that wait for more of this client's calls."""
    for thread, (owner, _) in list(_idle.items()):
        if owner == terms and (entry := _idle.pop(thread, None)):
            entry[1].close()


def _dismiss_all(client: "Client", terms: Terms) -> None:
    with suppress(OSError):  # the scheduler may have gone
        if client.status == "running":
            client.run(_dismiss, terms, on_error="ignore")


def _host(address: str) -> str:
    return address.rpartition(":")[0]


def _code() -> dict[str, str]:
    """Digests of the source of mot and of each plugin, as the cache's keys have them."""
    plugins = [(kind, name) for kind in registry.CONFIGURABLE for name in registry.installed(kind)]
    own = {"mot": f"{__version__} {fingerprint.source_digest(fingerprint.CORE)}"}
    return own | {f"the {kind} {name}": fingerprint.code(kind, name) for kind, name in plugins}


@contextmanager
def _unlogged() -> Iterator[None]:
    """Dask logs tracebacks when its scheduler goes, which the pool reports in one line."""
    logger = logging.getLogger("distributed.client")
    usual, logger.disabled = logger.disabled, not os.environ.get("MOT_DEBUG")
    try:
        yield
    finally:
        logger.disabled = usual


@contextmanager
def _marker(folder: Path) -> Iterator[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    marker = folder.absolute() / f"{PARTIAL}{secrets.token_hex(8)}"
    marker.touch()
    try:
        yield marker
    finally:
        marker.unlink(missing_ok=True)
