"""Engines in a process of their own, for a device whose library needs another Python than the runtime does.

Tensors pass through shared memory. A lane is one set of buffers and a socket, over which graphs are called by name.
"""

import json
import mmap
import os
import queue
import signal
import socket
import subprocess
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from math import prod
from pathlib import Path
from typing import TypedDict

import numpy as np

from ...contracts.detector import Engine
from ...core.arrays import Tensor
from ...core.errors import MotError
from ..batching import in_chunks

IN_MEMORY = Path("/dev/shm")
FLOAT_BYTES = 4
EXIT_SECONDS = 5
Place = tuple[str, Sequence[int], int, int]  # a tensor's name and shape, and its first byte and end in the memory
Lane = tuple[socket.socket, dict[str, list[Tensor]]]  # the arrays are each graph's input and outputs


class GraphFile(TypedDict):
    """One of `Lowered.graphs`: its file in the bundle, and the name and shape of each tensor."""

    file: str
    inputs: Sequence[tuple[str, Sequence[int]]]
    outputs: Sequence[tuple[str, Sequence[int]]]


def engine_python(default: str) -> str:
    return os.environ.get("MOT_ENGINE_PYTHON") or default


class EngineProcess:
    """Runs `Lowered.graphs` through `backend`, a file that `serve.py` describes.

    `python` is the command that starts Python 3.6 or newer. As many calls as there are lanes may run at once.
    """

    def __init__(
        self,
        python: Sequence[str],
        backend: Path,
        folder: Path,
        graphs: Mapping[str, GraphFile],
        settings: Mapping[str, object],
        lanes: int = 1,
    ) -> None:
        self.graphs = graphs
        places, size = _places(graphs, lanes)
        ours, theirs = zip(*(socket.socketpair() for _ in range(lanes)), strict=True)
        with tempfile.TemporaryFile(dir=IN_MEMORY if os.access(IN_MEMORY, os.W_OK) else None) as file:
            file.write(bytes(size))  # a full disk shows now, and not as a bus error later
            file.flush()
            memory = mmap.mmap(file.fileno(), size)
            files = {name: str(folder.absolute() / graph["file"]) for name, graph in graphs.items()}
            sockets = [each.fileno() for each in theirs]
            plan: dict[str, object] = {"backend": str(backend), "settings": settings, "files": files}
            plan |= {"places": places, "memory": file.fileno(), "sockets": sockets}
            command = [*python, str(Path(__file__).with_name("serve.py")), json.dumps(plan)]
            variables = os.environ | {"LC_ALL": "C.UTF-8"}  # else Python 3.6, as a service, opens only ASCII paths
            try:
                # Its libraries print to stdout, where our tracks may be going.
                self.process = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=2, env=variables, pass_fds=[file.fileno(), *sockets]
                )
            except OSError as error:
                raise MotError(f"cannot start {python[0]}: {error.strerror}; set MOT_ENGINE_PYTHON") from None
            finally:
                for each in theirs:
                    each.close()
        self.close = weakref.finalize(self, _stop, self.process, ours)
        self._free: queue.SimpleQueue[Lane] = queue.SimpleQueue()
        for channel, lane in zip(ours, places, strict=True):
            arrays = {
                name: [np.ndarray(shape, np.float32, memory, start) for _, shape, start, _ in tensors]
                for name, tensors in lane.items()
            }
            self._free.put((channel, arrays))
        self.description = self._ask(ours[0], None)
        """What the backend says that it runs on, and under which Python."""

    def engines(self) -> Mapping[str, Engine]:
        """One for each graph. Threads may share them, and one with a batch takes any number of candidates."""
        engines: dict[str, Engine] = {}
        for name, graph in self.graphs.items():
            ((_, (batch, *_)),) = graph["inputs"]
            engines[name] = partial(self._run, name) if batch == 1 else in_chunks(partial(self._run, name), batch)
        return engines

    def _run(self, name: str, tensor: Tensor) -> list[Tensor]:
        channel, arrays = lane = self._free.get()
        try:
            source, *outputs = arrays[name]
            source[...] = tensor
            self._ask(channel, name)
            return [output.copy() for output in outputs]
        finally:
            self._free.put(lane)

    def _ask(self, channel: socket.socket, graph: str | None) -> str:
        line = b""
        with suppress(ConnectionError), channel.makefile("rb") as replies:
            if graph is not None:
                channel.sendall(json.dumps(graph).encode() + b"\n")
            line = replies.readline()
        if not line:
            raise MotError(f"the engine process {_ending(self.process.wait())}")
        reply = json.loads(line)
        if "error" in reply:
            raise MotError(reply["error"])
        return reply["result"] or ""


def _places(graphs: Mapping[str, GraphFile], lanes: int) -> tuple[list[dict[str, list[Place]]], int]:
    """By lane and graph, the name, shape, first byte and end of the input and each output; and the size of them all."""
    places: list[dict[str, list[Place]]] = [{name: [] for name in graphs} for _ in range(lanes)]
    size = 0
    for lane in places:
        for name, graph in graphs.items():
            for tensor, shape in (*graph["inputs"], *graph["outputs"]):
                lane[name].append((tensor, shape, size, size + FLOAT_BYTES * prod(shape)))
                size += -(-FLOAT_BYTES * prod(shape) // mmap.PAGESIZE) * mmap.PAGESIZE
    return places, size


def _ending(status: int) -> str:
    if status == -signal.SIGKILL:
        return "was killed, as happens when memory runs out; stop other programs, add swap or deploy a smaller model"
    how = f"died ({signal.strsignal(-status)})" if status < 0 else f"ended with status {status}"
    return f"{how}; see its messages above, check the device, and run selftest"


def _stop(process: "subprocess.Popen[bytes]", channels: Sequence[socket.socket]) -> None:
    for channel in channels:
        channel.close()
    try:
        process.wait(EXIT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
