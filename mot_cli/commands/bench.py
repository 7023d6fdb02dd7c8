from typing import Any

import click

from ..core.detection_settings import OF_THE_INPUT
from ..stages.bench import bench
from ..workspace.context import Context
from . import piping, shared


@click.command("bench")
@click.argument("source", required=False)
@shared.model_option
@shared.classes_option
@click.option("--frames", metavar="FIRST:LAST", help="Frames to time. [default: the first 200]")
@click.option("--tracker", metavar="NAME", help="The tracker to time.")
@click.option("--engine", metavar="NAME", help="Time only this engine.")
@shared.detection_options(OF_THE_INPUT)
@shared.stdin_option
@shared.with_context
def command(context: Context, no_stdin: bool, **flags: Any) -> None:
    """Time a model on each engine: each stage's latency with percentiles, the overlapped frame rate, and memory."""
    for record in piping.incoming(no_stdin, flags["model"]):
        piping.send(bench(record, context=context, **flags))
