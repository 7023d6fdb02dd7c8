from typing import Any

import click

from ..core.detection_settings import OF_THE_INPUT
from ..stages.evaluate import ENGINES, evaluate_batch
from ..workspace.context import Context
from . import piping, shared


@click.command("eval")
@click.option("--gt", multiple=True, metavar="[CLASS=]PATH", help="A file, sequence or folder. [default: the source's]")
@click.option("--tracks", type=shared.PATH, help="Score this file, or this folder's SEQUENCE.txt files.")
@click.option("--rules", metavar="NAME", help="MOT15, MOT16, MOT17, MOT20, HT21 or DanceTrack. [default: by the data]")
@click.option("--engine", type=click.Choice(ENGINES), default=ENGINES[0], help="Whose way of counting. [default: mot]")
@click.option(
    "--pairs",
    is_flag=False,
    flag_value="",
    metavar="[FILE]",
    help="Also score pairs of a body and a head or face. [default FILE: gt/pairs.csv, else equal ids]",
)
@shared.model_option
@click.option("--data", multiple=True, type=shared.PATH, help="Score the model on this labelled data; may repeat.")
@shared.classes_option
@shared.run_options("frames")
@shared.detection_options(OF_THE_INPUT)
@click.option("--min-height", type=click.FloatRange(0), default=0, metavar="PIXELS", help="Ignore smaller objects.")
@shared.corrupt_option
@shared.stdin_option
@shared.with_context
def command(context: Context, no_stdin: bool, pairs: str | None, **flags: Any) -> None:
    """Score tracks (HOTA, MOTA, IDF1), or detections or a model (AP), against ground truth."""
    records = piping.incoming(no_stdin, flags["model"], flags["tracks"])
    for record in evaluate_batch(records, pairs=pairs or pairs is not None, context=context, **flags):
        piping.send(record)
