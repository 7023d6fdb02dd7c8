"""`mot train`."""

from typing import Any

import click

from ..core.extras import require_extra
from ..core.options import declared
from ..stages.train import train
from ..training.plan import Plan
from ..workspace.context import Context
from . import piping, shared


@click.command("train")
@click.argument("architecture", required=False)
@shared.model_option
@click.option("--classes", metavar="A,B", help="The classes to learn. [default: those of people that the data labels]")
@click.option("--data", multiple=True, type=shared.PATH, help="A data set, a sequence or footage; may repeat.")
@shared.run_options("frames")
@click.option("--val", type=shared.PATH, help="Data to choose the best weights by. [default: a tenth of --data]")
@click.option("--teacher", metavar="MODEL", help="Learn from this model's boxes where there is no ground truth.")
@shared.stdin_option
@shared.with_context
def command(context: Context, no_stdin: bool, **flags: Any) -> None:
    """Train an ARCHITECTURE from the start, or fine-tune a model.

    `mot plugins` lists the architectures among the detectors. A run that was stopped goes on when it is started again.
    """
    require_extra("train", "training")  # now, and not once the stage before has finished
    for record in piping.incoming(no_stdin, flags["model"], flags["architecture"]):
        piping.send(train(record, context=context, **shared.given(flags)))


command.params[7:7] = map(shared.flag, declared(Plan).values())
