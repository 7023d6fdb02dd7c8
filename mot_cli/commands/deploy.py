from pathlib import Path
from typing import Any

import click

from ..core.detection_settings import SHIPPED
from ..stages.deploy import check_alike, check_request, deploy
from ..workspace.context import Context
from . import piping, shared


@click.command("deploy", cls=shared.PluginCommand, kind="target")
@click.option("--target", metavar="NAME", help="The hardware; its options become flags too. See mot plugins.")
@click.option("-o", "--output", type=shared.PATH, default="bundle", show_default=True, help="The bundle's folder.")
@shared.model_option
@shared.classes_option
@shared.detection_options(SHIPPED)
@shared.run_options("blur", "certificate")
@click.option("--source", help="Footage for the input's aspect and for selftest. [default: what was tracked]")
@shared.appearance_option
@click.option("--binder", metavar="NAME", help="The binder to ship, or none. [default: the pipe's]")
@click.option("--tracker", metavar="NAME", help="The tracker to ship. [default: the pipe's]")
@shared.stdin_option
@shared.with_context
def command(context: Context, output: Path, no_stdin: bool, **flags: Any) -> None:
    """Build a bundle: the model, the tracker and a runtime, with install, selftest and run scripts."""
    if flags["target"]:
        check_request(flags["target"], output)  # before the wait for the stages upstream
    records = list(piping.incoming(no_stdin, flags["model"]))
    check_alike(records)
    first = deploy(records[0], output=output, context=context, **shared.given(flags))
    piping.send(first)
    for record in filter(None, records[1:]):
        piping.send(record | {"target": first["target"], "bundle": first["bundle"]})
