from typing import Any

import click

from ..contracts.registry import DEFAULT_TRACKER
from ..core.terminal import say
from ..stages.tune import TRIALS, tune
from ..workspace.context import Context
from . import piping, shared


@click.command("tune", cls=shared.PluginCommand, kind="tracker", default=DEFAULT_TRACKER)
@click.argument("sources", metavar="[SEQUENCES]...", nargs=-1)
@click.option("--tracker", metavar="NAME", help=f"Its options become flags, to fix them. [default: {DEFAULT_TRACKER}]")
@click.option("--trials", type=int, metavar="N", help=f"Settings to try. [default: {TRIALS}]")
@click.option("--rules", metavar="NAME", help="MOT15, MOT16, MOT17, MOT20, HT21 or DanceTrack. [default: by the data]")
@shared.stdin_option
@shared.with_context
def command(context: Context, sources: tuple[str, ...], no_stdin: bool, **flags: Any) -> None:
    """Search a tracker's options, score them on held-out sequences, and print them as mot.toml lines.

    SEQUENCES are folders with det/det.txt and gt/gt.txt, or folders of those. For a model, pipe `mot detect` in.
    """
    tuned = tune(piping.incoming(no_stdin, sources), sources=sources, context=context, **shared.given(flags))
    say(tuned.summary())
    click.echo(tuned.toml(), nl=False)
