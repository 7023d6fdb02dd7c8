"""Finds plugins by entry point, and imports only the one that is asked for."""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import pluggy

from ..core import options
from ..core.errors import MotError, unknown
from ..core.terminal import warn
from .plugin import API_VERSION, Hooks

CONFIGURABLE = ("detector", "compressor", "tracker", "binder", "target")
KINDS = (*CONFIGURABLE, "command")
DEFAULT_TRACKER = "stride"
DEFAULT_BINDER = "tether"


@cache
def installed(kind: str) -> dict[str, EntryPoint]:
    """The entry points of one kind, by name. Nothing is imported."""
    return {entry.name: entry for entry in sorted(entry_points(group=f"mot.{kind}s"), key=lambda entry: entry.name)}


@cache
def load(kind: str, name: str) -> Any:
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


def working(kind: str) -> Iterator[tuple[str, Any]]:
    """Every plugin of a kind that loads. A broken one is named in a warning."""
    for name in installed(kind):
        try:
            plugin = load(kind, name)
        except MotError as error:
            warn(str(error))
        else:
            yield name, plugin


def create_tracker(name: str = DEFAULT_TRACKER, fps: float = 30, **values: Any) -> Any:
    """A new tracker, with its options as keywords. Call its `update` once a frame."""
    tracker = load("tracker", name)
    return tracker(options.build(tracker.Options, values, name), fps)


def create_binder(
    name: str = DEFAULT_BINDER, fps: float = 30, classes: Sequence[str] = ("person", "head"), **values: Any
) -> Any:
    """A new binder for tracks whose class indices stand for `classes`. Give its `update` the tracker's rows."""
    binder = load("binder", name)
    return binder(options.build(binder.Options, values, name), classes, fps)
