"""Sends the stored events to one destination, in order and at least once."""

import threading
from collections.abc import Sequence
from contextlib import closing
from typing import Protocol

from ..core.errors import one_line
from ..core.terminal import say, warn
from .history import Stored
from .recorder import Recorder

FIRST_PAUSE, LONGEST_PAUSE = 0.25, 10.0
IDLE_SECONDS = 1.0


class Destination(Protocol):
    at_once: int
    """How many events one `send` may have."""

    def send(self, events: Sequence[Stored]) -> None:
        """Returns once the other side has taken them all, and else raises. It gets none when there is nothing new."""

    def close(self) -> None:
        """Drop the connection. The next `send` makes another."""


class Delivery:
    """A destination that is new starts with the events from now on. One that was known goes on where it stopped."""

    def __init__(self, name: str, destination: Destination, recorder: Recorder) -> None:
        self.name, self._destination, self._recorder = name, destination, recorder
        self.fault: str | None = None
        self._news, self._stopped = threading.Event(), threading.Event()
        if name not in recorder.delivered:
            recorder.note_delivered(name, recorder.newest)
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)
        self._thread.start()

    @property
    def backlog(self) -> int:
        return self._recorder.newest - self._recorder.delivered[self.name]

    def wake(self) -> None:
        self._news.set()

    def stop(self) -> None:
        self._stopped.set()
        self._news.set()

    def join(self, seconds: float) -> None:
        self._thread.join(seconds)

    def _work(self) -> None:
        recorder, pause = self._recorder, FIRST_PAUSE
        with closing(self._destination) as destination:
            while not self._stopped.is_set():
                self._news.clear()
                try:
                    taken, newest = recorder.delivered[self.name], recorder.newest
                    due = recorder.history.after(taken, destination.at_once) if newest > taken else []
                    destination.send([event for _, event in due])
                except Exception as error:  # the libraries' own errors share no narrower base
                    if not self.fault:
                        warn(f"{self.name}: {one_line(error)}; its events wait in the store")
                    self.fault = one_line(error) or type(error).__name__
                    destination.close()
                    self._stopped.wait(pause)
                    pause = min(2 * pause, LONGEST_PAUSE)
                    continue
                if self.fault:
                    say(f"{self.name}: is delivered to again")
                self.fault, pause = None, FIRST_PAUSE
                if newest > taken:  # events that have been deleted are passed over
                    recorder.note_delivered(self.name, due[-1][0] if due else newest)
                else:
                    self._news.wait(IDLE_SECONDS)
