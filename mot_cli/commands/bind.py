from pathlib import Path
from typing import Any

import click

from ..contracts.registry import DEFAULT_BINDER
from ..core.records import Record
from ..stages.bind import bind
from ..workspace.context import Context
from . import piping, shared


@click.command("bind", cls=shared.PluginCommand, kind="binder", default=DEFAULT_BINDER)
@click.argument("source", required=False)
@click.option("--tracks", multiple=True, metavar="[CLASS=]FILE", help="Bind these tracks; may repeat.")
@click.option("--classes", metavar="A,B", help="The names of the classes in one text file of --tracks.")
@shared.run_options("fps")
@click.option("--binder", metavar="NAME", help=f"Its options become flags too. [default: {DEFAULT_BINDER}]")
@shared.run_options("output", "video", "blur")
@shared.stdin_option
@shared.with_context
def command(context: Context, no_stdin: bool, **flags: Any) -> None:
    """Give each person's body and head or face one id, and let each stand in for the other while it is hidden.

    The tracks come from mot track, or from files. For files, SOURCE gives the frame rate and the pictures.
    """
    outputs = {name: flags.pop(name) for name in ("output", "video")}

    def run(record: Record | None, source: Path | str | None, **arguments: Any) -> Record:
        return bind(record, **arguments, **shared.given(flags))

    piping.run_each(run, piping.incoming(no_stdin, flags["tracks"], failed=True), (), context=context, **outputs)
