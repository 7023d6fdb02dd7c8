"""What the service reads in `mot.toml`. Which model and tracker a camera has is left to whoever starts the service."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import time, tzinfo
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ..core import options, zones
from ..core.address import is_live
from ..core.errors import MotError, unknown
from ..core.files import expanded
from ..core.options import Option, option
from ..core.records import Json
from ..core.zones import FEET, Zones

HOST, PORT = "127.0.0.1", 8080
HOST_HELP = "The address to listen on. Any but a loopback one needs a token."
TABLES = ("serve", "space", "mqtt", "webhook")
"""The tables that only the service reads."""
POINT = Option("point", str, zones.POINTS, None)
TIMEZONE = Option("timezone", str, (), None)
KINDS = ("cross", "enter", "exit", "limit")
TOKEN_VARIABLE, MIN_TOKEN_LENGTH = "MOT_TOKEN", 16
MAX_CAMERAS = 256
_FPS = Option("fps", float, (), None, low=0.001, high=100_000)
_LIMIT = Option("limit", int, (), None, low=0)
_OF_A_CAMERA = ("source", "certificate", "fps", "zones", "in", "point")


@dataclass(frozen=True)
class CameraSettings:
    name: str
    source: str = field(repr=False)
    zones: Zones = field(default_factory=dict)
    inward: Mapping[str, str] = field(default_factory=dict)
    """For some lines, the direction in the picture that is named `in`."""
    point: str = FEET
    certificate: Path | None = None
    fps: float | None = None
    has_table: bool = True
    """False for the one camera of a file that names none, whose settings are at the top."""
    others: Mapping[str, Json] = field(default_factory=dict)
    """Its settings that are not the service's, such as the model."""

    def figures(self, zone: str) -> tuple[str, ...]:
        """The names of the two things that are counted in a zone."""
        if len(self.zones[zone]) > 2:
            return "entries", "exits"
        return ("in", "out") if zone in self.inward else tuple(sorted(zones.directions(self.zones[zone])))


@dataclass(frozen=True)
class Space:
    name: str
    doors: tuple[tuple[str, str], ...]
    """Each one's camera and line."""
    reset: time = time(4)
    limit: int | None = None


@dataclass(frozen=True)
class Endpoint:
    """A broker's or a webhook's address, taken apart."""

    encrypted: bool
    host: str
    port: int
    path: str = field(repr=False)
    user: str | None = field(repr=False)
    password: str | None = field(repr=False)
    certificate: Path | None


@dataclass(frozen=True)
class Mqtt:
    endpoint: Endpoint
    topic: str
    discovery: str | None
    """Home Assistant's prefix."""


@dataclass(frozen=True)
class Webhook:
    endpoint: Endpoint
    token: str | None = field(repr=False)
    kinds: tuple[str, ...]


@dataclass(frozen=True)
class ServeOptions:
    store: Path = option(Path("events.db"), "The SQLite file.")  # noqa: RUF009 (it makes a field)
    keep_days: int = option(400, "The days of counts and events to keep.", low=1)
    max_megabytes: float = option(256.0, "Past this size, the oldest events go.", low=1)
    show_faces: bool = option(False, "Show the pictures as they are.")


@dataclass(frozen=True)
class Settings:
    cameras: Mapping[str, CameraSettings]
    spaces: Mapping[str, Space]
    destinations: Mapping[str, Mqtt | Webhook]
    """By their tables' names: `mqtt` and `webhook.NAME`."""
    timezone: tzinfo | None
    """None is the machine's."""
    serve: ServeOptions
    token: str | None = field(repr=False)


def settings_of(content: Mapping[str, Json], path: Path, fallback: CameraSettings | None) -> Settings:
    """From a parsed file. `fallback` is the camera if the file has no source, and lends its namesake its zones."""
    top = {name.replace("-", "_"): value for name, value in content.items() if name not in (*TABLES, "camera")}
    local = timezone_named(top.pop("timezone", None), str(path))
    tables = _tables(content, "camera", path)
    if len(tables) > MAX_CAMERAS:
        raise MotError(f"{path}: {len(tables)} cameras are past the limit of {MAX_CAMERAS}")
    cameras = {name: _camera(name, top, own, path, fallback) for name, own in tables.items()}
    if not cameras:
        if source := os.environ.get("MOT_SOURCE") or top.get("source"):
            name = "camera" if is_live(source) else Path(str(source)).stem or "camera"
            name = fallback.name if fallback and not fallback.source else name
        elif fallback and fallback.source:
            name, source = fallback.name, fallback.source
        else:
            raise MotError(f"no camera is set: give {path} a [camera.NAME] table with a source, or set MOT_SOURCE")
        cameras[name] = _camera(name, top | {"source": source}, None, path, fallback)
    spaces = {name: _space(name, table, cameras, path) for name, table in _tables(content, "space", path).items()}
    destinations: dict[str, Mqtt | Webhook] = {
        f"webhook.{name}": _webhook(table, path, f"{path}: webhook {name!r}")
        for name, table in _tables(content, "webhook", path).items()
    }
    if "mqtt" in content:
        destinations["mqtt"] = _mqtt(content["mqtt"], path)

    owner = f"{path}: [serve]"
    serve = _table(content.get("serve", {}), [*options.declared(ServeOptions), "token"], owner)
    token = os.environ.get(TOKEN_VARIABLE) or _secret(serve, "token", owner)
    if token is not None and not re.fullmatch(rf"[!-~]{{{MIN_TOKEN_LENGTH},}}", token):
        raise MotError(f"a token is {MIN_TOKEN_LENGTH} or more ASCII characters without spaces; openssl rand -hex 16")
    values = options.checked(ServeOptions, {name: serve[name] for name in serve.keys() - {"token"}}, owner)
    values["store"] = path.parent / expanded(str(values.get("store", ServeOptions.store)))
    return Settings(cameras, spaces, destinations, local, options.build(ServeOptions, values, owner), token)


def timezone_named(name: object, owner: str) -> tzinfo | None:
    if name is None:
        return None
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(str(TIMEZONE.convert(name, owner)))
    except (KeyError, ValueError, OSError):
        raise MotError(f"{owner}: no time zone is named {name!r}; the names look like Europe/Berlin") from None


def inward(table: object, owner: str) -> dict[str, str]:
    """The setting `in`."""
    if not isinstance(table, Mapping) or any(way not in ("left", "right", "up", "down") for way in table.values()):
        raise MotError(f'{owner}: in gives lines a direction of left, right, up or down, as in.entrance = "down" does')
    return dict(table)


def _camera(
    name: str, top: Mapping[str, Json], own: Mapping[str, Json] | None, path: Path, fallback: CameraSettings | None
) -> CameraSettings:
    owner, table = f"{path}: camera {name!r}", dict(top)
    if fallback and fallback.name == name and "zones" not in table:
        table = {"zones": fallback.zones} | table
    if fallback:
        table = {"point": fallback.point} | table
    if own and "zones" in own:  # what stands at the top is about other lines, and below about another source
        table.pop("in", None)
    if own and "source" in own and "source" in top:
        table.pop("fps", None)
    table |= {key.replace("-", "_"): value for key, value in (own or {}).items()}

    if type(source := table.get("source")) not in (str, int) or source == "":
        raise MotError(f"{owner} needs a source: an address such as rtsp://..., a camera's number or a video")
    beside = path.parent / expanded(str(source))
    shapes, ways = zones.checked(table.get("zones", {}), owner), inward(table.get("in", {}), owner)
    try:
        zones.check_outlines(shapes)
    except MotError as error:
        raise MotError(f"{owner}: {error}") from None
    for line, way in ways.items():
        if len(shapes.get(line, ())) != 2:
            raise MotError(f"{owner}: in: {unknown('line', line, (key for key in shapes if len(shapes[key]) == 2))}")
        if way not in (possible := sorted(zones.directions(shapes[line]))):
            raise MotError(f"{owner}: the line {line!r} is crossed {' or '.join(possible)}, so in cannot be {way}")
    fps = _FPS.convert(table.get("fps"), owner)
    return CameraSettings(
        name,
        str(source) if is_live(source) and not os.path.lexists(beside) else str(beside),
        shapes,
        ways,
        str(POINT.convert(table.get("point", FEET), owner)),
        _file(table, "certificate", path, owner) or (fallback.certificate if fallback else None),
        fps if isinstance(fps, float) else None,
        own is not None,
        {key: value for key, value in table.items() if key not in _OF_A_CAMERA},
    )


def _space(name: str, table: Json, cameras: Mapping[str, CameraSettings], path: Path) -> Space:
    owner = f"{path}: space {name!r}"
    table = _table(table, ("doors", "reset", "limit"), owner)
    lines = {
        f"{camera.name}.{zone}": (camera.name, zone)
        for camera in cameras.values()
        for zone in camera.zones
        if len(camera.zones[zone]) == 2
    }
    doors = table.get("doors")
    if not (doors and isinstance(doors, list) and all(isinstance(door, str) for door in doors)):
        raise MotError(f'{owner} needs doors, a list of lines such as ["CAMERA.LINE"]')
    for door in doors:
        if door not in lines:
            raise MotError(f"{owner}: {unknown('door', door, lines)}")
        camera, line = lines[door]
        if line not in cameras[camera].inward:
            way = zones.directions(cameras[camera].zones[line])[0]
            raise MotError(f'{owner}: which way is in at {door!r}? Give its camera, for example, in.{line} = "{way}"')
    try:
        reset = time.fromisoformat(re.sub(r"^(?=\d:)", "0", str(table.get("reset", Space.reset))))
    except ValueError:
        reset = None
    if reset is None or reset.tzinfo:
        raise MotError(f'{owner}: reset is a time of day such as "04:00", not {table["reset"]!r}')
    limit = _LIMIT.convert(table.get("limit"), owner)
    unique = tuple(dict.fromkeys(lines[door] for door in doors))
    return Space(name, unique, reset, limit if isinstance(limit, int) else None)


def _mqtt(table: Json, path: Path) -> Mqtt:
    owner = f"{path}: [mqtt]"
    table = _table(table, ("url", "username", "password", "certificate", "topic", "discovery"), owner)
    topic, discovery = table.get("topic", "mot"), table.get("discovery", True)
    discovery = "homeassistant" if discovery is True else discovery
    for prefix in [topic] if discovery is False else [topic, discovery]:
        if not (isinstance(prefix, str) and prefix.isprintable() and re.fullmatch(r"[^+#$/][^+#]{,200}(?<!/)", prefix)):
            raise MotError(f"{owner}: {prefix!r} cannot start a topic; give a name without + or #, such as mot/shop")
    return Mqtt(_endpoint(table, {"mqtt": 1883, "mqtts": 8883}, path, owner), topic, discovery or None)


def _webhook(table: Json, path: Path, owner: str) -> Webhook:
    table = _table(table, ("url", "token", "certificate", "kinds"), owner)
    kinds, token = table.get("kinds", list(KINDS)), _secret(table, "token", owner)
    if not (kinds and isinstance(kinds, list) and all(kind in KINDS for kind in kinds)):
        raise MotError(f"{owner}: kinds is a list of some of {', '.join(KINDS)}")
    if token and not re.fullmatch(r"[!-~]+", token):
        raise MotError(f"{owner}: a token is ASCII text without spaces")
    return Webhook(_endpoint(table, {"http": 80, "https": 443}, path, owner), token, tuple(kinds))


def _endpoint(table: Mapping[str, Json], ports: Mapping[str, int], path: Path, owner: str) -> Endpoint:
    try:
        url = urlsplit((_secret(table, "url", owner) or "").strip())
        host, port = (url.hostname or "").encode("idna").decode(), url.port or ports[url.scheme]
        # A password that is not escaped would be cut in two, and its start would pass for a port.
        cut = "@" in url.fragment or ("mqtt" in ports and (url.path.strip("/") or url.query))
        if cut or not re.fullmatch(r"[\w.:%-]+", host):
            raise ValueError
    except (KeyError, ValueError):
        forms = " or ".join(f"{scheme}://HOST" for scheme in ports)
        raise MotError(f"{owner} needs a url such as {forms}; in a password, write / ? # as %2F %3F %23") from None
    return Endpoint(
        url.scheme.endswith("s"),
        host,
        port,
        (url.path or "/") + (url.query and f"?{url.query}"),
        _secret(table, "username", owner) or (url.username and unquote(url.username)),
        _secret(table, "password", owner) or (url.password and unquote(url.password)),
        _file(table, "certificate", path, owner),
    )


def _tables(content: Mapping[str, Json], kind: str, path: Path) -> dict[str, dict[str, Json]]:
    tables = content.get(kind, {})
    if not isinstance(tables, dict) or not all(name and isinstance(table, dict) for name, table in tables.items()):
        raise MotError(f"{path}: {kind}s are tables named [{kind}.NAME]")
    return tables


def _table(table: Json, known: Iterable[str], owner: str) -> dict[str, Json]:
    if not isinstance(table, dict):
        raise MotError(f"{owner} is a table")
    table = {name.replace("-", "_"): value for name, value in table.items()}
    if strays := sorted(table.keys() - set(known)):
        raise MotError(f"{owner}: {unknown('setting', strays[0], known)}")
    return table


def _secret(table: Mapping[str, Json], name: str, owner: str) -> str | None:
    """A text that no error may quote."""
    if not isinstance(value := table.get(name), str | None):
        raise MotError(f"{owner}: {name} is text, in quotes")
    return value


def _file(table: Mapping[str, Json], name: str, path: Path, owner: str) -> Path | None:
    value = Option(name, str, (), None).convert(table.get(name), owner)
    if value and not (path.parent / expanded(str(value))).is_file():
        raise MotError(f"{owner}: {name}: no such file as {value}")
    return path.parent / expanded(str(value)) if value else None
