"""Writes commands.md from the commands' own help: `python docs/write_commands.py`."""

from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

import click

from mot_cli.cli import BUILT_IN, mot

PAGE = Path(__file__).with_name("commands.md")
GENERAL = ("config", "camera", "sets", "seed", "no_cache", "no_stdin")
HEAD = """\
# Commands

`python docs/write_commands.py` generates this page from `--help`. `mot plugins` lists each plugin's options, and those
of the chosen tracker, binder or target are flags too.
"""

Help = tuple[str, str]
"""An option's flags, and what they mean."""


def leaves(name: str, command: click.Command) -> Iterator[click.Context]:
    if isinstance(command, click.Group):
        for word, each in command.commands.items():
            yield from leaves(f"{name} {word}", each)
    else:
        yield click.Context(command, info_name=name)


def options(context: click.Context, general: bool = False) -> list[Help]:
    params = [param for param in context.command.params if (param.name in GENERAL) == general]
    return list(filter(None, (param.get_help_record(context) for param in params if isinstance(param, click.Option))))


def listed(helps: list[Help]) -> str:
    return "\n".join(f"- `{flags}`: {' '.join(text.split())}" for flags, text in helps)


def section(context: click.Context, shared: Collection[Help]) -> list[str]:
    command, helps = context.command, options(context)
    arguments = [piece for piece in command.collect_usage_pieces(context) if piece != command.options_metavar]
    text = " ".join((command.help or "").replace("\b", "").split())
    names = ", ".join(f"`{flags.split()[0].rstrip(',')}`" for flags, meaning in helps if (flags, meaning) in shared)
    own = listed([each for each in helps if each not in shared])
    return [f"## {' '.join([context.command_path, *arguments])}", text, own, names and f"Shared: {names}."]


def page() -> str:
    commands = {name: mot.get_command(click.Context(mot), name) for name in BUILT_IN}
    contexts = [leaf for name, command in commands.items() for leaf in leaves(f"mot {name}", command)]
    # A flag may mean different things in different commands. Only its commonest meaning is listed as shared.
    shared: dict[str, Help] = {}
    for each, uses in Counter(each for context in contexts for each in options(context)).most_common():
        if uses > 1:
            shared.setdefault(each[0].split()[0], each)
    parts = [
        HEAD.strip(),
        "## Shared options",
        "Most commands take these:",
        listed(options(click.Context(commands["track"]), general=True)),
        "A command takes these where its section names them:",
        listed(sorted(shared.values())),
        *(part for context in contexts for part in section(context, shared.values())),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
