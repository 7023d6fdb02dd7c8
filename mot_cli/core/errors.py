"""The error that users are meant to read."""

import os
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from .address import redacted


class MotError(Exception):
    """Says in one line what is wrong, where, and what to do. Commands print it without a traceback."""

    def __init__(self, message: object = "") -> None:
        super().__init__(redacted(message))  # whichever option a stream's address was given to


def unknown(kind: str, name: str, known: Iterable[str]) -> MotError:
    """The error for a mistyped name, with the nearest right one or else the whole choice."""
    from difflib import get_close_matches

    choices = sorted(known)
    nearest = get_close_matches(name, choices, n=1)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from: {', '.join(choices) or '(none)'}"
    return MotError(f"unknown {kind} {name!r}; {hint}")


def one_line(error: Exception) -> str:
    """An error as a command prints it."""
    if isinstance(error, OSError) and error.strerror:
        return redacted(f"{error.filename}: {error.strerror}" if error.filename else error.strerror)
    return redacted(" ".join(str(error).split("\n")))


@contextmanager
def reported(program: str) -> Iterator[None]:
    """Around a program's work: its errors become one line and exit status 1. MOT_DEBUG=1 keeps the traceback."""
    stops: list[int] = []

    def stop(number: int, _: object) -> None:
        stops.append(128 + number)
        sys.exit(stops[0])  # as an exception, it removes partial files on its way out

    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)
    try:
        yield
    except BrokenPipeError:
        os._exit(1)  # the reader has gone; a normal exit would complain while flushing
    except Exception as error:
        if stops:  # inside a library's callback, the exit can come out as some other error
            sys.exit(stops[0])
        if os.environ.get("MOT_DEBUG") or not isinstance(error, MotError | OSError):
            raise
        sys.exit(f"{redacted(program)}: error: {one_line(error)}")
