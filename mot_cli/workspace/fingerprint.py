"""What a step's result depends on besides its inputs: code, options and, for timings, the machine."""

import inspect
import os
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path

from ..contracts import registry
from ..core.errors import unknown
from ..core.files import digest_file, digest_of
from ..core.machine import all_cores, engine_versions, processor

CORE = Path(__file__).parents[1]  # all of mot_cli


@cache
def source_digest(place: Path) -> str:
    """Of one file, or of every source and template file below a folder."""
    if place.is_file():
        return digest_file(place)
    return digest_of("".join(_listing(str(place), "")).encode())


def _listing(folder: str, prefix: str) -> Iterator[str]:
    """Every command reads some 600 files here, which takes much longer through pathlib."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.is_file():
            with open(entry, "rb", buffering=0) as stream:  # noqa: PTH123
                yield f"{prefix}{entry.name} {digest_of(stream.read())}\n"
        elif entry.is_dir(follow_symlinks=False) and entry.name != "__pycache__":
            yield from _listing(entry.path, f"{prefix}{entry.name}/")


def code(kind: str, name: str) -> str:
    """A digest of the outermost package that holds a plugin, any part of which it may import."""
    if name not in registry.installed(kind):
        raise unknown(kind, name, registry.installed(kind))
    for module in accumulate(registry.installed(kind)[name].module.split("."), "{}.{}".format):
        if (spec := find_spec(module)) is None:
            break
        if spec.origin:  # a namespace package has none, and holds others' code too
            origin = Path(spec.origin)
            return source_digest(origin.parent if origin.name == "__init__.py" else origin)
    return source_digest(Path(inspect.getfile(registry.load(kind, name))))


def plugin(kind: str, name: str, values: Mapping[str, object]) -> dict[str, object]:
    """A plugin's part of a cache key, from `Context.values`. An option that names a file counts by its content."""
    contents = {key: digest_file(value) if isinstance(value, Path) else value for key, value in values.items()}
    return {"name": name, "code": code(kind, name), "options": contents}


def machine() -> dict[str, object]:
    """For a step that relies on timings."""
    return {"processor": processor(), "threads": all_cores(), "engines": engine_versions()}
