"""What every stage runs in: the cache, and settings resolved in their order of precedence."""

import copy
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..contracts import registry
from ..core import options
from ..core.detection_settings import SETTINGS as DETECTION
from ..core.detection_settings import DetectionSettings
from ..core.errors import MotError, unknown
from ..core.files import Place
from ..core.options import Value
from ..core.records import Record
from . import config as configuration
from . import fingerprint
from .cache import Cache, Result

if TYPE_CHECKING:
    from ..core.table import Table


class Context:
    """The shared options of the commands, for the Python functions.

    Settings come from arguments, then the record, then `MOT_*` variables, then `mot.toml`, then defaults.
    """

    def __init__(
        self,
        *,
        config: Place | None = None,
        camera: str | None = None,
        sets: Iterable[str] = (),
        seed: int | None = None,
        no_cache: bool = False,
    ) -> None:
        self.cache = Cache()
        self.no_cache, self._bare = no_cache, False
        config = config or os.environ.get("MOT_CONFIG")
        self.config = configuration.read(Path(config) if config else None, camera)
        self.sets = _parse_sets([sets] if isinstance(sets, str) else sets)
        self._given_seed = seed
        self.seed: int = self.setting("seed", seed) or 0

    def of_camera(self, camera: str) -> "Context":
        """The same, with the settings of this camera."""
        return self.read_again(self.config.path, camera)

    def read_again(self, path: Path | None, camera: str | None) -> "Context":
        """The same, with the settings that a file has now."""
        other = copy.copy(self)
        other.config = configuration.read(path, camera)
        other.seed = other.setting("seed", self._given_seed) or 0
        return other

    def bare(self, seed: int) -> "Context":
        """With this cache, but no settings: for work that a file of its own describes."""
        other = copy.copy(self)
        other.config, other.sets, other.seed, other._bare = configuration.Config(), {}, seed, True
        return other

    @property
    def _variables(self) -> Mapping[str, str]:
        return {} if self._bare else os.environ

    def setting(self, name: str, given: object = None, record: Record | None = None, *, configured: bool = True) -> Any:
        """A shared setting, or None if nothing sets it. Without `configured`, mot.toml does not count."""
        variable = f"MOT_{name.upper()}"
        for owner, value in (
            ("arguments", str(given) if isinstance(given, Path) else given),
            ("record", (record or {}).get(name)),
            (variable, self._variables.get(variable) or None),
        ):
            if value is not None and not (isinstance(value, tuple) and not value):
                if owner == "record" and name in ("source", "zones"):
                    self._check_camera(record or {})
                return configuration.convert(name, value, owner)
        return self.config.settings.get(name) if configured else None

    def detection(self, given: Mapping[str, object], record: Record | None = None) -> DetectionSettings:
        """The detection settings. `given` are a function's keywords."""
        if strays := sorted(given.keys() - DETECTION.keys()):
            raise unknown("keyword", strays[0], DETECTION)
        return DetectionSettings.read({name: self.setting(name, given.get(name), record) for name in DETECTION})

    def _check_camera(self, record: Record) -> None:
        """Else one camera's footage or zones would pass under another's name."""
        if self.config.camera and record.get("camera", self.config.camera) != self.config.camera:
            raise MotError(
                f"the record is of camera {record['camera']}, not {self.config.camera}; "
                "to use only its model, name the SOURCE to mot track"
            )

    def values(
        self, kind: str, name: str, given: Mapping[str, object] | None = None, record: Record | None = None
    ) -> dict[str, Value]:
        """The options of a plugin that something sets. If nothing does, the plugin is not imported."""
        prefix = re.sub(r"\W", "_", f"MOT_{name}_").upper()
        variables = {key: value for key, value in self._variables.items() if key.startswith(prefix) and value}
        layers = (record or {}).get("options", {}).get(name), self.sets.get(name), given
        if not (name in self.config.plugins or variables or any(layers)):
            return {}
        declared = registry.load(kind, name).Options
        fields = options.declared(declared)
        values = configuration.plugin_values(self.config, name, declared)
        for key, field in fields.items():
            if (variable := prefix + key.upper()) in variables:
                values[key] = field.convert(variables[variable], variable)
        for layer in layers:
            values |= options.checked(declared, layer or {}, name)
        return values

    def options(
        self, kind: str, name: str, given: Mapping[str, object] | None = None, record: Record | None = None
    ) -> object:
        """A plugin's filled options."""
        return registry.load(kind, name).Options(**self.values(kind, name, given, record))

    def table(self, digest: str) -> "Table":
        """The detections or tracks that a record names."""
        from ..core.table import Table

        return Table.joined(self.chunks(digest))

    def chunks(self, digest: str) -> "Iterator[Table]":
        """The same as successive ranges of frames, for work that must not hold a long recording in memory."""
        from ..core.chunks import read_chunks

        with self.cache.checked(digest).open("rb") as stream:
            yield from read_chunks(stream)

    def put_chunks(self, tables: "Iterable[Table]") -> str:
        """Store successive tables as one object."""
        from ..core.chunks import write_chunks

        return self.cache.put_file(lambda path: write_chunks(tables, path))

    def work_file(self, name: str, key: Mapping[str, object]) -> Path:
        """For the step of this name and key: what a killed run of it has left, unless `no_cache` is set."""
        path = self.cache.work_file(name, {**key, "core": fingerprint.source_digest(fingerprint.CORE)})
        if self.no_cache:
            path.unlink(missing_ok=True)
        return path

    def step(self, name: str, key: Mapping[str, object], compute: Callable[[], Result]) -> Result:
        """`Cache.step`, keyed by the core's source too, and computed afresh under `no_cache`."""
        return self.cache.step(
            name, {**key, "core": fingerprint.source_digest(fingerprint.CORE)}, compute, self.no_cache
        )


def carry(record: Record | None, name: str, values: Mapping[str, Value]) -> dict[str, dict[str, Value]] | None:
    """A record's `options`, with one plugin's replaced."""
    carried = {**(record or {}).get("options", {}), name: options.plain(values)}
    return {plugin: changed for plugin, changed in carried.items() if changed} or None


def _parse_sets(sets: Iterable[str]) -> dict[str, dict[str, str]]:
    parsed: dict[str, dict[str, str]] = {}
    for text in sets:
        match = re.fullmatch(r"([^=]+)\.([^=.]+)=(.*)", text)
        if not match:
            raise MotError(f"--set takes PLUGIN.OPTION=VALUE, not {text!r}")
        if match[1] not in configuration.plugin_names():
            raise unknown("plugin", match[1], configuration.plugin_names())
        parsed.setdefault(match[1], {})[match[2]] = match[3]
    for kind in registry.CONFIGURABLE:
        for name in parsed.keys() & registry.installed(kind).keys():
            options.checked(registry.load(kind, name).Options, parsed[name], name)
    return parsed
