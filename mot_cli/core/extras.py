"""The optional parts of an install, and the one check that a job's part is there."""

from importlib.util import find_spec

from .errors import MotError

EXTRAS = {
    "train": ("torch", "scipy"),
    "toolkits": ("motmetrics", "scipy"),
    "paddle": ("paddle",),
    "cluster": ("distributed",),
}
"""The modules that each extra of pyproject.toml brings."""


def has_extra(extra: str) -> bool:
    """Whether its modules are installed. None is imported, so this takes no time."""
    specs = map(find_spec, EXTRAS[extra])
    return all(spec and spec.origin for spec in specs)  # a mere folder of that name has no origin


def install_line(extra: str) -> str:
    return f'pip install ".[{extra}]"'


def require_extra(extra: str, job: str) -> None:
    """Call this before any work is done. `job` is the subject of the error's sentence."""
    if not has_extra(extra):
        raise MotError(f"{job} needs the {extra} extra; in your clone of mot, run: {install_line(extra)}")
