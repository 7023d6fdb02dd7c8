"""The engine process. Like its backend, it runs under Python 3.6 and imports nothing of mot's.

A backend is a file with a class `Device(settings)`, which has a `description` and a method `load(path)`. That returns
a function, called once for each lane with the graph's buffers, input first. It returns the function that runs the graph
on them. A buffer has a `name`, a `shape`, and its float32 `memory`. The text of a RuntimeError is shown to the user.
"""

import importlib.util
import json
import mmap
import platform
import signal
import socket
import sys
import threading
from types import ModuleType, SimpleNamespace


def main(plan: dict) -> None:
    # Ctrl-C and systemd signal both processes. This one serves the frames in flight, and ends when its sockets close.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    channels = [socket.socket(socket.AF_UNIX, fileno=number) for number in plan["sockets"]]
    memory = memoryview(mmap.mmap(plan["memory"], 0))
    try:
        device = imported(plan["backend"]).Device(plan["settings"])
        graphs = {name: device.load(path) for name, path in plan["files"].items()}
        lanes = [{name: graphs[name](buffers(memory, lane[name])) for name in graphs} for lane in plan["places"]]
    except Exception as error:  # the vendors' errors share no narrower base
        send(channels[0], error=described(error))
        return
    send(channels[0], result=f"{device.description} under Python {platform.python_version()}")
    for index in range(1, len(lanes)):
        threading.Thread(target=serve, args=(channels[index], lanes[index]), daemon=True).start()
    serve(channels[0], lanes[0])


def serve(channel: socket.socket, runners: dict) -> None:
    for line in channel.makefile("rb"):
        try:
            runners[json.loads(line)]()
        except Exception as error:
            send(channel, error=described(error))
        else:
            send(channel, result=None)


def imported(path: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location("backend", path)
    if spec is None or spec.loader is None:
        raise RuntimeError(f"{path} is not a Python file")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def buffers(memory: memoryview, places: list) -> list:
    return [SimpleNamespace(name=name, shape=tuple(shape), memory=memory[a:b]) for name, shape, a, b in places]


def described(error: Exception) -> str:
    if isinstance(error, ImportError):
        return f"{error} in {sys.executable}; see the bundle's README, or name another Python with MOT_ENGINE_PYTHON"
    return str(error) if isinstance(error, RuntimeError) else f"the engine process: {type(error).__name__}: {error}"


def send(channel: socket.socket, **reply: object) -> None:
    channel.sendall(json.dumps(reply).encode() + b"\n")


if __name__ == "__main__":
    try:
        main(json.loads(sys.argv[1]))
    except ConnectionError:  # the runtime has gone, and has said why
        sys.exit(1)
