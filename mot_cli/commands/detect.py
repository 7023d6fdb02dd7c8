from typing import Any

import click

from ..core.detection_settings import OF_A_FRAME
from ..stages.detect import detect
from ..workspace.context import Context
from . import piping, shared


@click.command("detect")
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@shared.model_option
@shared.classes_option
@shared.run_options("frames", "fps")
@shared.detection_options(OF_A_FRAME)
@shared.corrupt_option
@shared.run_options("output")
@click.option("--crops", type=shared.PATH, metavar="DIR", help="Save each confident box as a picture, with an index.")
@shared.run_options("blur")
@shared.pool_options
@shared.stdin_option
@shared.with_cameras
def command(context: Context, cameras: list[Context], sources: tuple[str, ...], no_stdin: bool, **flags: Any) -> None:
    """Detect objects in a video, an image folder or a MOTChallenge sequence."""
    records = piping.incoming(no_stdin, flags["model"], failed=True)
    piping.run_each(detect, records, sources, context=context, cameras=cameras, **shared.given(flags))
