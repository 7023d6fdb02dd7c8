"""`mot.toml`: shared settings at the top, a table for each plugin's options, and a table for each camera."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from ..contracts import registry
from ..core import options, zones
from ..core.address import is_live
from ..core.detection_settings import SETTINGS as DETECTION
from ..core.errors import MotError, unknown
from ..core.files import Use, expanded
from ..core.options import Option, Value
from ..core.records import Json
from ..core.toml import read_toml as read_toml
from ..service import settings as service

NAME = "mot.toml"
SETTINGS = {
    setting.name: setting
    for setting in (
        Option("model", str, (), None),
        Option("classes", str, (), None),
        Option("data", Path, (), None),
        Option("data_frames", str, (), None),
        Option("labels", bool, (), None),
        Option("max_drop", float, (), None, low=0, high=1),
        Option("source", str, (), None),
        Option("frames", str, (), None),
        Option("fps", float, (), None, low=0.001, high=100_000),
        Option("certificate", Path, (), None),
        *DETECTION.values(),
        service.POINT,
        service.TIMEZONE,
        Option("tracker", str, (), None),
        Option("appearance", str, (), None),
        Option("binder", str, (), None),
        Option("target", str, (), None),
        Option("seed", int, (), None, low=0, high=2**32 - 1),
    )
}
FILE_SETTINGS = {"model": Use.MODEL, "source": Use.INPUT, "appearance": Use.INPUT} | {
    name: Use.INPUT for name, setting in SETTINGS.items() if setting.kind is Path
}
"""Those that name files, which no output may replace."""
MODEL_SUFFIXES = (".mot", ".onnx")
_BESIDE = {"frames": "source", "fps": "source", "data_frames": "data"}  # they describe that footage, and no other
_OF_LINES = ("zones", "in")  # the settings that are tables
_LISTS = ("classes", "data")


@dataclass(frozen=True)
class Config:
    settings: dict[str, Json] = field(default_factory=dict)
    plugins: dict[str, dict[str, object]] = field(default_factory=dict)
    path: Path | None = None
    camera: str | None = None
    cameras: tuple[str, ...] = ()

    def camera_hint(self) -> str:
        """For the end of an error about a missing setting, which a camera's table may hold."""
        return f"; or choose a --camera: {', '.join(self.cameras)}" if self.cameras and not self.camera else ""


def convert(name: str, value: object, owner: str) -> Json:
    """A shared setting's checked value. `classes` and `data` become lists."""
    if name == "zones":
        return zones.checked(value, owner)
    if name == "in":
        return service.inward(value, owner)
    if name not in SETTINGS:
        raise MotError(f"{owner}: {unknown('setting', name, [*SETTINGS, *_OF_LINES])}")
    if value == "":
        raise MotError(f"{owner}: {name} is empty")
    if name == "source" and type(value) is int:  # a camera's number
        value = str(value)
    if name not in _LISTS:
        return SETTINGS[name].convert(value, owner)
    items = [SETTINGS[name].convert(item, owner) for item in (value if isinstance(value, list | tuple) else [value])]
    if name == "classes":
        items = list(dict.fromkeys(part.strip() for item in items for part in str(item).split(",") if part.strip()))
    if not items:
        raise MotError(f"{owner}: {name} is empty")
    return items


def plugin_names() -> set[str]:
    return {name for kind in registry.CONFIGURABLE for name in registry.installed(kind)}


def read(path: Path | None, camera: str | None = None) -> Config:
    """The named file, else the working folder's if it has one. A camera's table overrides the top level."""
    if path is None and not Path(NAME).is_file():
        if camera:
            raise MotError(f"--camera {camera} needs a {NAME} with a [camera.{camera}] table")
        return Config()
    path = path or Path(NAME)
    content = {name: value for name, value in read_toml(path).items() if name not in service.TABLES}
    tables = content.pop("camera", {})
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise MotError(f"{path}: cameras are tables named [camera.NAME]")
    cameras = {name: _settings(table, path) for name, table in tables.items()}
    if camera and camera not in cameras:
        raise MotError(f"{path}: {unknown('camera', camera, cameras)}")
    plugins = {name: value for name, value in content.items() if isinstance(value, dict) and name not in _OF_LINES}
    if strays := sorted(plugins.keys() - plugin_names()):
        raise MotError(f"{path}: {unknown('plugin table', strays[0], {*plugin_names(), *_OF_LINES, *service.TABLES})}")
    settings = _settings({name: value for name, value in content.items() if name not in plugins}, path)
    own = cameras.get(camera, {})
    for name, owner in _BESIDE.items():
        if owner in own and owner in settings:
            settings.pop(name, None)
    return Config(settings | own, plugins, path, camera, tuple(cameras))


def plugin_values(config: Config, name: str, declared: type) -> dict[str, Value]:
    """A plugin's table, checked, with paths taken from the file's folder."""
    if config.path is None or name not in config.plugins:
        return {}
    table = {key.replace("-", "_"): value for key, value in config.plugins[name].items()}
    try:
        values = options.checked(declared, table, name)
    except MotError as error:
        raise MotError(f"{config.path}: {error}") from None
    return {key: config.path.parent / value if isinstance(value, Path) else value for key, value in values.items()}


def _settings(table: dict[str, object], path: Path) -> dict[str, Json]:
    settings = {key.replace("-", "_"): convert(key.replace("-", "_"), value, str(path)) for key, value in table.items()}
    if "data" in settings:
        settings["data"] = [path.parent / expanded(item) for item in settings["data"]]
    if "certificate" in settings:
        settings["certificate"] = path.parent / expanded(settings["certificate"])
    for name in settings.keys() & {"model", "source", "appearance"}:
        beside = path.parent / expanded(settings[name])
        # A model may also be a tag or a digest, and a source an address or a camera's number.
        if is_live(settings[name]) and not os.path.lexists(beside):
            continue
        if name == "source" or beside.suffix in MODEL_SUFFIXES or beside.exists():
            settings[name] = str(beside)
    return settings
