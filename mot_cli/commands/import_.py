from pathlib import Path

import click

from ..stages.import_model import import_model
from ..workspace.context import Context
from . import piping, shared


@click.command("import")
@click.argument("file", type=shared.PATH)
@click.option(
    "--format", metavar="FAMILY|FILE", help="A detector's name or a TOML description, if the graph is unclear."
)
@shared.classes_option
@shared.with_context
def command(context: Context, file: Path, format: str | None, classes: str | None) -> None:
    """Turn an ONNX file, a .pth or .pdparams checkpoint or a Paddle export into a model. Its family is recognised."""
    piping.send(import_model(file, format=format, classes=classes, context=context))
