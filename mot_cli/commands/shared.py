"""The flags that subcommands share, and those that plugins add."""

import functools
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import click

from ..contracts import registry
from ..core import terminal
from ..core.detection_settings import SETTINGS
from ..core.options import Option, declared
from ..core.run_flags import RUN_FLAGS
from ..workspace.context import Context
from . import piping

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., None])
PATH = click.Path(path_type=Path)

model_option = click.option(
    "--model",
    metavar="MODEL",
    help="A file that mot import takes, a .mot file, a bundle, a tag or a digest. [default: starter]",
)
appearance_option = click.option(
    "--appearance", metavar="auto|none|MODEL", help="What tells people apart by their looks. [default: auto]"
)
classes_option = click.option("--classes", metavar="A,B", help="Keep these classes. [default: person, head and face]")
corrupt_option = click.option(
    "--corrupt",
    multiple=True,
    metavar="KIND=LEVEL",
    help="Damage the frames first: noise, darkness or compression (0-1), or blur (pixels); may repeat.",
)
no_cache_option = click.option("--no-cache", is_flag=True, help="Compute afresh, whatever is cached.")
stdin_option = click.option("--no-stdin", is_flag=True, help="Do not read a record from stdin.")

_CONTEXT_OPTIONS = (
    click.option("--config", type=PATH, help="Settings file. [default: ./mot.toml]"),
    click.option(
        "--camera",
        multiple=True,
        metavar="NAME",
        help="Use the settings in [camera.NAME]; detect and track take several.",
    ),
    click.option("--set", "sets", multiple=True, metavar="PLUGIN.OPTION=VALUE", help="Set a plugin's option."),
    click.option("--seed", type=int, help="Seed for all that is random. [default: 0]"),
    no_cache_option,
)


def run_options(*names: str) -> Callable[[F], F]:
    """Add these of the flags that a bundle's `run` has too."""

    def add(function: F) -> F:
        for name in reversed(names):
            each = RUN_FLAGS[name]
            kind = {"is_flag": True} if each.kind is bool else {"type": PATH if each.kind is Path else each.kind}
            click.option(*each.spellings, name, metavar=each.metavar, multiple=each.repeats, help=each.help, **kind)(
                function
            )
        return function

    return add


def detection_options(names: Iterable[str] = SETTINGS) -> Callable[[F], F]:
    """Add a flag for each of these detection settings."""

    def add(function: F) -> F:
        for field in reversed([SETTINGS[name] for name in names]):
            kind = {"is_flag": True} if field.kind is bool else {"type": field.kind}
            metavar = field.metavar or {int: "N", float: "X", str: "NAME"}.get(field.kind)
            click.option("--" + field.name.replace("_", "-"), default=None, metavar=metavar, help=field.help, **kind)(
                function
            )
        return function

    return add


def with_context(function: Callable[..., None]) -> Callable[..., None]:
    """Add the options that every stage has, and pass them as a Context in the first argument."""

    @functools.wraps(function)
    def wrapper(context: Context, cameras: Sequence[Context], **values: object) -> None:
        if cameras:
            raise click.UsageError("this command takes one --camera; only detect and track take several")
        function(context, **values)

    return with_cameras(wrapper)


def with_cameras(function: Callable[..., None]) -> Callable[..., None]:
    """As `with_context`. If `--camera` is repeated, the second argument has the Context of each; else it is empty."""

    @functools.wraps(function)
    def wrapper(**values: Any) -> None:
        common = {name: values.pop(name) for name in ("config", "sets", "seed", "no_cache")}
        contexts = [Context(camera=name, **common) for name in dict.fromkeys(values.pop("camera") or [None])]
        terminal.show_summaries()
        with contexts[0].cache.in_use():
            function(contexts[0], contexts if len(contexts) > 1 else [], **values)
        piping.finish()

    for option in reversed(_CONTEXT_OPTIONS):
        option(wrapper)
    return wrapper


def pool_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add `jobs` and `scheduler`, which say where a batch or a sweep runs."""
    jobs = click.option(
        "--jobs", type=int, metavar="N", help="Work in N processes, which share the cores. [default: 1]"
    )
    scheduler = click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster, over a shared cache.")
    return jobs(scheduler(function))


def flag(field: Option) -> click.Option:
    """A plugin's option as a flag. It is None unless given, so that the other sources of settings count."""
    name = "--" + field.name.replace("_", "-")
    text = field.help + ("" if field.default is None else f" [default: {field.default}]")
    if field.kind is bool:
        return click.Option([f"{name}/--no-{name[2:]}"], default=None, help=text)
    metavar = "|".join(field.choices) or {int: "N", float: "X", Path: "FILE"}.get(field.kind, "TEXT")
    return click.Option([name], metavar=metavar, help=text)


def given(flags: dict[str, T]) -> dict[str, T]:
    return {name: value for name, value in flags.items() if value is not None}


class PluginCommand(click.Command):
    """A command that also takes the flags of the plugin that `--KIND NAME` chooses, or of the default one."""

    def __init__(self, *args: Any, kind: str, default: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.kind, self.default = kind, default

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        chooser = f"--{self.kind}"
        names = [value for key, value in pairwise(args) if key == chooser]
        names += [word.partition("=")[2] for word in args if word.startswith(chooser + "=")]
        taken = {param.name for param in self.params}
        taken |= {opt for param in self.params for opt in param.opts + param.secondary_opts}
        # Importing a plugin takes time, so it is done only if a flag may be one of its own.
        wanted = any(word == "-h" or (word.startswith("--") and word.partition("=")[0] not in taken) for word in args)
        if (wanted or ctx.resilient_parsing) and (name := names[-1] if names else self.default):
            flags = map(flag, declared(registry.load(self.kind, name).Options).values())
            self.params += [new for new in flags if not taken & {new.name, *new.opts}]
        return super().parse_args(ctx, args)
