"""What all plugins share, and the hooks by which a module offers one."""

from typing import ClassVar

import pluggy

from ..core.options import NoOptions

API_VERSION = 1

hookimpl = pluggy.HookimplMarker("mot")
hookspec = pluggy.HookspecMarker("mot")


class Plugin:
    """The first line of a subclass's docstring is its summary in `mot plugins`."""

    api_version: ClassVar[int] = 1
    """The version of `mot_cli.api` that the plugin needs."""
    Options: ClassVar[type] = NoOptions
    """A frozen dataclass of `option(...)` fields."""
    bundle_modules: ClassVar[tuple[str, ...]] = ()
    """Torch-free modules or packages that it needs in a bundle, besides its own; `.name` is a sibling."""
    bundle_requirements: ClassVar[tuple[str, ...]] = ()
    """pip requirements of those modules, beyond the runtime's."""


class Hooks:
    """The module that an entry point names implements the hook of its group."""

    @hookspec(firstresult=True)
    def mot_detector(self) -> object:
        """Group `mot.detectors`: return a Detector subclass."""

    @hookspec(firstresult=True)
    def mot_compressor(self) -> object:
        """Group `mot.compressors`: return a Compressor subclass."""

    @hookspec(firstresult=True)
    def mot_tracker(self) -> object:
        """Group `mot.trackers`: return a Tracker subclass."""

    @hookspec(firstresult=True)
    def mot_binder(self) -> object:
        """Group `mot.binders`: return a Binder subclass."""

    @hookspec(firstresult=True)
    def mot_target(self) -> object:
        """Group `mot.targets`: return a Target subclass."""

    @hookspec(firstresult=True)
    def mot_engine(self) -> object:
        """Group `mot.engines`: return an EnginePlugin subclass."""

    @hookspec(firstresult=True)
    def mot_command(self) -> object:
        """Group `mot.commands`: return a click command."""
