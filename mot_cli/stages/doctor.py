"""`doctor`: what this machine can do, and how to set up the rest. It loads no model and contacts nothing."""

import platform
import shutil
from collections.abc import Iterator, Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from ..contracts import registry
from ..core.errors import MotError
from ..core.extras import install_line
from ..core.machine import cores, processor
from ..core.version import __version__
from ..runtime.target import Need
from ..steps.stage import stage
from ..workspace.context import Context

MIN_FREE_BYTES = 2**30
INT8_INSTRUCTIONS = ("avx512_vnni", "avx_vnni", "asimddp")
NVIDIA_GPUS = Path("/proc/driver/nvidia/gpus")
PACKAGES = (
    ("video and streams", "av", "pip install av"),
    ("training and pruning", "torch", install_line("train")),
    ("motmetrics, and WIDER FACE's levels", "motmetrics", install_line("toolkits")),
    ("Paddle models", "paddlepaddle", install_line("paddle")),
    ("sweeps on a cluster", "distributed", install_line("cluster")),
)


@stage
def doctor(*, context: Context | None = None) -> dict[str, list[Need]]:
    """What is needed for each job, and whether it is here: under "this machine", and under each target's name."""
    context = context or Context()
    found = {"this machine": [*_machine(context), *_engines(), *_packages(), _plugins()]}
    for name in registry.installed("target"):
        try:
            needs = list(registry.load("target", name)(context.options("target", name)).needs())
        except MotError as error:
            needs = [Need("deploying", None, str(error))]
        found[f"target {name}"] = needs or [Need("deploying", "needs nothing more on this machine", "")]
    return found


def as_text(found: dict[str, list[Need]]) -> str:
    lines = []
    for title, needs in found.items():
        lines.append(title)
        lines += [f"  {'yes' if need.found else 'no ':3}  {need.job}: {need.found or need.setup}" for need in needs]
    return "\n".join(lines)


def _machine(context: Context) -> Iterator[Need]:
    yield Need("mot", f"{__version__}, Python {platform.python_version()}, {platform.machine()}, {cores()} cores", "")
    free = shutil.disk_usage(context.cache.root).free
    where = f"{context.cache.root}, {free / 2**30:.1f} GiB free"
    yield Need("cache", where if free >= MIN_FREE_BYTES else None, f"{where}; run `mot cache gc`, or set MOT_CACHE_DIR")
    instructions = ", ".join(name for name in INT8_INSTRUCTIONS if name in processor().split())
    yield Need("fast INT8", instructions or None, "this processor has no INT8 dot product, so float may be faster here")
    yield Need("cameras", _listed(sorted(Path("/dev").glob("video*"))), "plug one in; files and streams need none")
    gpus = _listed([Path(path.name) for path in NVIDIA_GPUS.glob("*")])
    yield Need("NVIDIA GPU", gpus, "training runs on the processor; a GPU needs NVIDIA's driver and a CUDA torch")


def _listed(paths: Sequence[Path]) -> str | None:
    return ", ".join(map(str, paths)) or None


def _engines() -> Iterator[Need]:
    for name, _ in registry.working("engine"):
        missing = registry.load("engine", name).missing()
        yield Need(f"the {name} engine", None if missing else "installed", missing or "")


def _packages() -> Iterator[Need]:
    for job, name, setup in PACKAGES:
        try:
            yield Need(job, f"{name} {version(name)}", setup)
        except PackageNotFoundError:
            yield Need(job, None, setup)


def _plugins() -> Need:
    names, faults = [(kind, name) for kind in registry.KINDS for name in registry.installed(kind)], []
    for kind, name in names:
        try:
            registry.load(kind, name)
        except MotError as error:
            faults.append(str(error))
    return Need("plugins", None if faults else f"all {len(names)} load", "; ".join([*faults, "reinstall or remove"]))
