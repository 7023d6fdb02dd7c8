"""What the shell offers for an option's value."""

import click

from ..contracts import registry

_PLUGINS = {"tracker": "tracker", "binder": "binder", "target": "target", "architecture": "detector"}
_PLACES = ("FILE", "MODEL", "PATH", "SEQUENCES", "SOURCE")


def add_hints(command: click.Command) -> None:
    """Only for completion: when a command runs, these values are text, which its stage checks."""
    for param in command.params:
        shown = param.metavar or param.human_readable_name
        if param.name in _PLUGINS:
            param.type = click.Choice(list(registry.installed(_PLUGINS[param.name])))
        elif any(word in shown for word in _PLACES):
            param.type = click.Path()
        elif "|" in shown:
            param.type = click.Choice(shown.split("|"))
