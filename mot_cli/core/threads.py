"""Work on several threads, with the results in order."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import cv2

from .machine import cores

T = TypeVar("T")
R = TypeVar("R")
MAX_WORKERS = 8  # past this, decoding is the limit
AHEAD_PER_WORKER = 4


@contextmanager
def pool_of(workers: int) -> Iterator[ThreadPoolExecutor]:
    """Work that has not begun when the block ends is dropped."""
    cv2.setNumThreads(1)  # its own pool would only compete with the workers
    pool = ThreadPoolExecutor(workers)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def in_order(
    work: Callable[[T], R], items: Iterable[T], workers: int | None = None
) -> Generator[tuple[T, R], None, None]:
    """Each item with its result. Only a few items are ahead at any time, so memory stays flat."""
    workers = workers or min(cores(), MAX_WORKERS)
    ahead: queue.Queue[tuple[T, Future[R]] | BaseException | None] = queue.Queue(AHEAD_PER_WORKER * workers)
    stopped = threading.Event()

    def read(pool: ThreadPoolExecutor) -> None:
        try:
            for item in items:
                if stopped.is_set():
                    break
                ahead.put((item, pool.submit(work, item)))
        except BaseException as error:  # raised again in the caller's thread
            ahead.put(error)
        else:
            ahead.put(None)

    with pool_of(workers) as pool:
        reader = threading.Thread(target=read, args=[pool], daemon=True)
        reader.start()
        try:
            while (entry := ahead.get()) is not None:
                if isinstance(entry, BaseException):
                    raise entry
                yield entry[0], entry[1].result()
        finally:
            stopped.set()
            while reader.is_alive():
                while not ahead.empty():
                    ahead.get()
                reader.join(0.01)
