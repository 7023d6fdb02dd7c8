from typing import Any

import click

from ..service.settings import HOST, HOST_HELP, PORT
from ..stages.serve import serve
from ..workspace.context import Context
from . import shared


@click.command("serve")
@click.option("--port", type=int, metavar="N", help=f"The port of the page and the API. [default: {PORT}]")
@click.option("--host", metavar="ADDRESS", help=f"{HOST_HELP} [default: {HOST}]")
@shared.model_option
@shared.appearance_option
@shared.detection_options()
@shared.with_context
def command(context: Context, **flags: Any) -> None:
    """Run every camera of mot.toml in one process: store its events, deliver them, and show them on a page.

    Edits to mot.toml apply at once. With no camera set, the sample scene plays. Ctrl-C ends it.
    """
    serve(context=context, **shared.given(flags))
