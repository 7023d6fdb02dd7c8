from typing import Any

import click

from ..contracts.registry import DEFAULT_BINDER, DEFAULT_TRACKER
from ..stages.track import track
from ..workspace.context import Context
from . import piping, shared


@click.command("track", cls=shared.PluginCommand, kind="tracker", default=DEFAULT_TRACKER)
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@shared.model_option
@click.option("--part-model", metavar="MODEL", help="A second model, for the heads or faces.")
@click.option("--detections", multiple=True, metavar="[CLASS=]FILE", help="Track these boxes; may repeat.")
@shared.classes_option
@shared.run_options("frames", "fps")
@click.option("--tracker", metavar="NAME", help=f"Its options become flags too. [default: {DEFAULT_TRACKER}]")
@shared.appearance_option
@click.option("--binder", metavar="NAME", help=f"Also do what mot bind does, by {DEFAULT_BINDER} or another; or none.")
@click.option("--camera-motion", metavar="frames|gmc|FILE", help="Follow the camera, by the frames or a gmc.txt.")
@click.option("--offline/--online", default=None, help="Settle ids and fill gaps afterwards. [default: online]")
@shared.detection_options()
@shared.corrupt_option
@shared.run_options("certificate", "output", "video", "blur", "counts", "events", "heatmap", "zones", "every")
@shared.pool_options
@shared.stdin_option
@shared.with_cameras
def command(context: Context, cameras: list[Context], sources: tuple[str, ...], no_stdin: bool, **flags: Any) -> None:
    """Track objects in a video, an image folder, a MOTChallenge sequence, a folder of those, a camera or a stream.

    A camera is 0 or /dev/video0, and a stream an address such as rtsp://...; Ctrl-C ends the run.
    Without a model the starter runs, but det/det.txt is tracked for a folder of sequences or one without pictures.
    """
    records = piping.incoming(no_stdin, flags["model"], flags["detections"], failed=True)
    piping.run_each(track, records, sources, context=context, cameras=cameras, **shared.given(flags))
