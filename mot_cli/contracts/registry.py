"""Finds plugins by entry point, and imports only the one that is asked for."""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import EntryPoint
from typing import TYPE_CHECKING, Literal, overload

import pluggy

from ..core import options
from ..core.errors import MotError, unknown
from ..core.machine import plugin_entries
from ..core.terminal import warn
from .plugin import API_VERSION, Hooks, Plugin

if TYPE_CHECKING:
    import click

    from ..runtime.target import Target
    from ..tracking.binder import Binder
    from ..tracking.tracker import Tracker
    from .compressor import Compressor
    from .detector import Detector
    from .engine import EnginePlugin

CONFIGURABLE = ("detector", "compressor", "tracker", "binder", "target")
KINDS = (*CONFIGURABLE, "engine", "command")
DEFAULT_TRACKER = "stride"
DEFAULT_BINDER = "tether"


@cache
def installed(kind: str) -> dict[str, EntryPoint]:
    """The entry points of one kind, by name. Nothing is imported."""
    return {entry.name: entry for entry in plugin_entries() if entry.group == f"mot.{kind}s"}


@overload
def load(kind: Literal["detector"], name: str) -> "type[Detector]": ...
@overload
def load(kind: Literal["compressor"], name: str) -> "type[Compressor]": ...
@overload
def load(kind: Literal["tracker"], name: str) -> "type[Tracker]": ...
@overload
def load(kind: Literal["binder"], name: str) -> "type[Binder]": ...
@overload
def load(kind: Literal["target"], name: str) -> "type[Target]": ...
@overload
def load(kind: Literal["engine"], name: str) -> "type[EnginePlugin]": ...
@overload
def load(kind: Literal["command"], name: str) -> "click.Command": ...  # type: ignore[overload-overlap]
@overload
def load(kind: str, name: str) -> type[Plugin]: ...
@cache
def load(kind: str, name: str) -> object:
    """The class (or click command) that a plugin offers."""
    if name not in installed(kind):
        raise unknown(kind, name, installed(kind))
    entry = installed(kind)[name]
    manager = pluggy.PluginManager("mot")
    manager.add_hookspecs(Hooks)
    try:
        manager.register(entry.load())
        manager.check_pending()
        plugin = getattr(manager.hook, f"mot_{kind}")()
        if plugin is None:
            raise TypeError(f"it has no mot_{kind} hook")
        if kind != "command":
            options.declared(plugin.Options)
            if plugin.api_version > API_VERSION:
                raise TypeError(f"it needs plugin API {plugin.api_version}, and this mot has {API_VERSION}")
    except (Exception, SystemExit) as error:
        raise MotError(f"the {kind} plugin {name!r} ({entry.value}) is broken: {error}") from error
    return plugin


@overload
def working(kind: Literal["detector"]) -> "Iterator[tuple[str, type[Detector]]]": ...
@overload
def working(kind: Literal["tracker"]) -> "Iterator[tuple[str, type[Tracker]]]": ...
@overload
def working(kind: str) -> Iterator[tuple[str, type[Plugin]]]: ...
def working(kind: str) -> Iterator[tuple[str, object]]:
    """Every plugin of a kind that loads. A broken one is named in a warning."""
    for name in installed(kind):
        try:
            plugin = load(kind, name)
        except MotError as error:
            warn(str(error))
        else:
            yield name, plugin


def create_tracker(name: str = DEFAULT_TRACKER, fps: float = 30, **values: object) -> "Tracker":
    """A new tracker, with its options as keywords. Call its `update` once a frame."""
    tracker = load("tracker", name)
    return tracker(options.build(tracker.Options, values, name), fps)


def create_binder(
    name: str = DEFAULT_BINDER, fps: float = 30, classes: Sequence[str] = ("person", "head"), **values: object
) -> "Binder":
    """A new binder for tracks whose class indices stand for `classes`. Give its `update` the tracker's rows."""
    binder = load("binder", name)
    return binder(options.build(binder.Options, values, name), classes, fps)
