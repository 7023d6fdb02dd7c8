"""Copies the runtime and the plugins' torch-free modules into a bundle's `lib`."""

import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from importlib.metadata import requires
from importlib.util import find_spec, resolve_name
from pathlib import Path

from ..contracts.plugin import Plugin
from ..core.errors import MotError
from ..core.options import Value
from ..runtime.target import ARM_ONNXRUNTIME

# `service` and the layers below it. import-linter holds that they import nothing else of mot's.
LAYERS = ("service", "runtime", "counting", "tracking", "media", "engines", "formats", "contracts", "core")
API = ("api.arrays", "api.detection", "api.engines", "api.tracking")
# ONNX Runtime is in every bundle, since it runs the original model for the drift check.
NEEDS = ("av", "numba", "numpy", "onnxruntime", "opencv-python-headless", "platformdirs", "pluggy")
SERVICE_NEEDS = ("paho-mqtt", "prometheus-client", "tomli", "tomlkit", "tzdata", "waitress")


def copy_code(plugins: Iterable[type[Plugin]], folder: Path) -> None:
    names = [f"mot_cli.{name}" for name in (*LAYERS, *API)]
    for plugin in plugins:
        package = sys.modules[plugin.__module__].__package__
        names += [plugin.__module__, *(resolve_name(name, package) for name in plugin.bundle_modules)]
    for name in dict.fromkeys(names):
        parts = name.split(".")
        for depth in range(1, len(parts) + 1):
            _copy_module(parts[:depth], folder / "lib", whole=depth == len(parts))


def requirements(needs: Iterable[str]) -> list[str]:
    """The runtime's and these. A bare name gets the project's own version range, unless another line gives it one."""
    own = {line.partition(">")[0].strip(): line for line in requires("mot-cli") or []}
    wanted = dict.fromkeys([*NEEDS, *SERVICE_NEEDS, *needs])
    ranged = {name for line in wanted if (name := re.split(r"[^\w.-]", line)[0]) != line}
    lines = [own.get(line, line) for line in wanted if line not in ranged]
    arm = f"{ARM_ONNXRUNTIME}; platform_machine == 'aarch64' and python_version < '3.14'"
    return lines if "onnxruntime" in ranged else [*lines, arm]


def describe(
    kind: str, name: str, plugin: type[Plugin], values: Mapping[str, Value], folder: Path
) -> dict[str, object]:
    """A plugin's entry in the manifest. A file that one of its options names is copied in."""
    inside = dict(values)
    for key, value in values.items():
        if isinstance(value, Path):
            inside[key] = copy = f"options/{kind}-{key}{value.suffix}"
            (folder / "options").mkdir(exist_ok=True)
            shutil.copyfile(value, folder / copy)
    return {"name": name, "module": plugin.__module__, "class": plugin.__name__, "options": inside}


def _copy_module(parts: list[str], library: Path, whole: bool) -> None:
    """Of a package that is only on the way to a module, just its `__init__.py`."""
    spec = find_spec(".".join(parts))
    if spec is None:
        raise MotError(f"a plugin names the module {'.'.join(parts)} for bundles, and there is none")
    place = library.joinpath(*parts)
    if spec.submodule_search_locations is None:
        origin = Path(str(spec.origin))
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(origin, place.with_name(origin.name))
    elif whole:
        for origin_folder in spec.submodule_search_locations:
            for path in Path(origin_folder).rglob("*"):
                if path.is_file() and "__pycache__" not in path.parts:
                    copy = place / path.relative_to(origin_folder)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(path, copy)
    elif spec.origin:
        place.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(spec.origin, place / "__init__.py")
