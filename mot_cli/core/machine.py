"""The processor and the engines at hand."""

import os
import platform
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

_share: int | None = None


def cores() -> int:
    """How many this process should keep busy."""
    return _share or all_cores()


def limit_cores(share: int) -> None:
    """For one of several processes that work side by side."""
    global _share
    _share = share


def all_cores() -> int:
    """How many the system lets it use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def processor() -> str:
    """Its name and instruction sets: a virtual machine's name alone can stand for several generations."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().partition("\n\n")[0].splitlines() if info.exists() else []
    facts = [line.partition(":")[2].strip() for line in lines if line.startswith(("model", "flags", "Features"))]
    return " ".join([platform.machine(), *(facts or [platform.processor()])])


@cache
def engine_versions() -> dict[str, str]:
    """Of those that are installed."""
    found = {}
    for name in ("onnxruntime", "openvino"):
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found
