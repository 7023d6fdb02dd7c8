from pathlib import Path
from typing import Any

import click

from ..core.errors import MotError
from ..pools.batch import SUFFIXES
from ..pools.items import items
from ..stages.count import count
from ..workspace.context import Context
from . import piping, shared


@click.command("count")
@click.argument("source", required=False)
@click.option("--tracks", multiple=True, metavar="[CLASS=]FILE", help="Count these tracks; may repeat.")
@click.option("--classes", metavar="A,B", help="Count these classes only.")
@shared.run_options("fps")
@click.option("--size", metavar="WIDTHxHEIGHT", help="The picture's size, for --tracks without a SOURCE.")
@shared.run_options("zones")
@click.option("--every", type=float, metavar="SECONDS", help="The time that a row covers. [default: 60]")
@click.option("--start", metavar="TIME", help="When frame 1 was taken, as 2026-05-04T09:30:00Z. [default: the video's]")
@click.option("-o", "--output", type=shared.PATH, help="A .csv file. Rows of other recordings in it stay.")
@click.option("--heatmap", type=shared.PATH, help="Write a heat map (.png or .jpg); for a batch, a folder.")
@click.option(
    "--events", type=shared.PATH, help="Write each crossing, entry and exit to a .csv or .jsonl file, or to -."
)
@shared.stdin_option
@shared.with_context
def command(context: Context, heatmap: Path | None, no_stdin: bool, **flags: Any) -> None:
    """Count line crossings by direction, and occupancy and dwell time in areas.

    The tracks come from mot track, or from files. A zone of two points is a line, and one of more an area.
    """
    taken: set[Path] = set()
    cameras: set[str | None] = set()
    for record in piping.incoming(no_stdin, flags["tracks"]):
        # One time fits several cameras, but not two recordings of one camera.
        camera, batch = (record or {}).get("camera"), (record or {}).get("count", 1) > 1
        if flags["start"] and (camera in cameras or (batch and not camera)):
            raise MotError("--start is the time of one recording, and this is a batch; count each with its own --start")
        cameras.add(camera)
        picture = next(items(record, [])).output(heatmap, SUFFIXES["heatmap"], taken)
        counted = count(record, heatmap=picture, context=context, **flags)
        if str(flags["events"]) != "-":
            piping.send(counted)
