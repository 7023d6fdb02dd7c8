"""Where the calls of a batch or a sweep run: in this process, in several, or on a Dask cluster."""

import pickle
import queue
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

from ..core.errors import MotError, one_line
from ..core.extras import require_extra
from ..core.machine import cores
from ..core.signals import on_stop
from ..core.terminal import retell, say
from ..workspace.cache import Cache
from .outcome import Call, Endless, Outcome, attempt
from .worker import Surroundings, Worker

MAX_JOBS = 1024

Submit: TypeAlias = Callable[[Call], Future[Outcome]]


def _here(call: Call) -> Future[Outcome]:
    future: Future[Outcome] = Future()
    future.set_result(attempt(call))
    return future


@dataclass(frozen=True)
class Pool:
    submit: Submit = _here
    workers: Sequence[Worker] = ()
    """Those on this machine."""

    def each(self, calls: Iterable[tuple[str, Call]]) -> Iterator[Outcome]:
        """The outcomes of named calls, in the calls' order. A failure is told when it happens."""
        pending: deque[Future[Outcome]] = deque()
        for name, call in calls:
            pending.append(self.submit(call))
            pending[-1].add_done_callback(partial(self._announce, name))
            while pending and pending[0].done():
                yield _retold(pending.popleft())
        yield from map(_retold, pending)

    def passing_stops_on(self) -> AbstractContextManager[None]:
        """For calls that end well on SIGTERM, as live sources do: the first Ctrl-C or SIGTERM is theirs alone."""

        def interrupt() -> None:
            for worker in self.workers:
                worker.interrupt()

        return on_stop(interrupt, once=True)

    def _announce(self, name: str, future: Future[Outcome]) -> None:
        stopped = future.cancelled() or any(worker.closed for worker in self.workers)
        if not stopped and (error := _outcome(future).error) is not None:
            say(f"failed: {error}" if error.partition(": ")[0].endswith(name) else f"failed: {name}: {error}")


def check_request(jobs: int | None, scheduler: str | None) -> None:
    if jobs is not None and scheduler:
        raise MotError("give --jobs for this machine or --scheduler for a cluster, not both")
    if scheduler:
        require_extra("cluster", "--scheduler")
    if jobs is not None and not (isinstance(jobs, int) and 1 <= jobs <= MAX_JOBS):
        raise MotError(f"--jobs must be a whole number from 1 to {MAX_JOBS}, not {jobs!r}")


@contextmanager
def open_pool(jobs: int | None, scheduler: str | None, cache: Cache, written: Sequence[Path] = ()) -> Iterator[Pool]:
    """`written` are the folders, besides the cache, that the calls write to."""
    if scheduler:
        from .cluster import on_cluster

        with on_cluster(scheduler, Surroundings.here(cache), [cache.root, *written]) as submit:
            yield Pool(submit)
    elif jobs and jobs > 1:
        with _in_processes(jobs, Surroundings.here(cache)) as pool:
            yield pool
    else:
        yield Pool()


@contextmanager
def _in_processes(jobs: int, surroundings: Surroundings) -> Iterator[Pool]:
    idle: queue.LifoQueue[Worker] = queue.LifoQueue()

    def run(call: Call, pickled: bytes) -> Outcome:
        worker = idle.get()
        try:
            return worker.keep_running(call.name, pickled) if isinstance(call, Endless) else worker.run(pickled)
        finally:
            idle.put(worker)

    with ExitStack() as stack:
        threads = ThreadPoolExecutor(jobs)
        stack.callback(threads.shutdown, cancel_futures=True)
        workers = [Worker(surroundings, max(1, (cores() + number) // jobs)) for number in range(jobs)]
        for worker in workers:
            stack.callback(worker.close)
            idle.put(worker)
        yield Pool(lambda call: threads.submit(run, call, pickle.dumps(call)), workers)


def _retold(future: Future[Outcome]) -> Outcome:
    outcome = _outcome(future)
    retell(outcome.told)
    return outcome


def _outcome(future: Future[Outcome]) -> Outcome:
    try:
        return future.result()
    except CancelledError:
        raise MotError("the scheduler has gone; what was finished is in the cache, so run the command again") from None
    except Exception as error:  # such as Dask's, for a call that was on several workers when they died
        return Outcome(error=f"its worker failed: {one_line(error)}")
