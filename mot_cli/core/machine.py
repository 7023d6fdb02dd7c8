"""The processor, the plugins and the engines at hand."""

import os
import platform
import re
from contextlib import suppress
from functools import cache
from importlib.metadata import Distribution, EntryPoint, PackageNotFoundError, distributions, version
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
def plugin_entries() -> list[EntryPoint]:
    """The entry points of all of mot's groups, by name. Finding them reads every package, so it is done once."""
    ours: list[EntryPoint] = []
    seen = set()
    for package in distributions():
        if "[mot." in (package.read_text("entry_points.txt") or "") and (name := _name_of(package)) not in seen:
            seen.add(name)  # of two copies on the path, the first is the one that is imported
            ours += [entry for entry in package.entry_points if entry.group.startswith("mot.")]
    return sorted(ours, key=lambda entry: entry.name)


def _name_of(package: Distribution) -> str:
    return re.sub(r"[-_.]+", "_", package.name or "").lower()


@cache
def engine_versions() -> dict[str, str]:
    """By engine, the version of the installed package that brings it. Nothing is imported, since cache keys hold it."""
    found = {}
    for name in ("onnxruntime", "openvino"):
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    with suppress(PackageNotFoundError):  # the build for CUDA takes the plain one's place, under another name
        found["onnxruntime"] = f"{version('onnxruntime-gpu')}+gpu"
    for entry in plugin_entries():
        if entry.group == "mot.engines" and entry.dist and not entry.module.startswith("mot_cli."):
            found[entry.name] = entry.dist.version
    return found
