"""`mot prune`, `mot quantize`, and a command of the same form for each other compressor."""

from typing import Any

import click

from ..contracts import registry
from ..core.options import declared
from ..stages.compress import compress, create_compressor
from ..workspace.context import Context
from . import piping, shared


def command_for(name: str) -> click.Command:
    plugin = registry.load("compressor", name)

    @click.command(name, help=plugin.__doc__)
    @shared.model_option
    @shared.classes_option
    @click.option("--data", multiple=True, type=shared.PATH, help="Footage or images to learn from; may repeat.")
    @shared.run_options("frames")
    @click.option("--labels/--no-labels", default=None, help="Learn from and judge by the data's ground truth.")
    @click.option("--teacher", multiple=True, metavar="MODEL", help="One more model to label the data; may repeat.")
    @click.option("--max-drop", type=float, help="Accuracy budget. [default: 0.03 agreement; with labels, 0.02 AP50]")
    @click.option("--target", metavar="NAME", help="Follow this target's INT8 rules; for kv260, save its cycles.")
    @shared.stdin_option
    @shared.with_context
    def command(context: Context, no_stdin: bool, **flags: Any) -> None:
        # A wrong option or a missing extra is reported now, and not once the stage before has finished.
        own = {key: value for key, value in shared.given(flags).items() if key in declared(plugin.Options)}
        create_compressor(name, context.values("compressor", name, own))
        for record in piping.incoming(no_stdin, flags["model"]):
            piping.send(compress(name, record, context=context, **shared.given(flags)))

    command.params[4:4] = map(shared.flag, declared(plugin.Options).values())
    return command
