"""Ctrl-C, SIGTERM and a terminal that closes, for work that has a good way to end."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def on_stop(action: Callable[[], None], once: bool = False) -> Iterator[None]:
    """Call `action` in place of ending the program; with `once`, only for the first signal.

    A signal that is being ignored stays so, and outside the main thread nothing changes.
    """

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def stop(*_: object) -> None:
        if once:
            restore()
        action()

    numbers = STOPS if threading.current_thread() is threading.main_thread() else ()
    usual = {number: handler for number in numbers if (handler := signal.getsignal(number)) != signal.SIG_IGN}
    for number in usual:
        signal.signal(number, stop)
    try:
        yield
    finally:
        restore()
