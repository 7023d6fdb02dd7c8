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
@click.option(
    "--data",
    type=shared.PATH,
    multiple=True,
    help="Footage with people, to try the model on where the built-in pictures cannot tell how to read it.",
)
@shared.classes_option
@shared.with_context
def command(context: Context, file: Path, format: str | None, data: tuple[Path, ...], classes: str | None) -> None:
    """Turn an ONNX file, a checkpoint, or an OpenVINO, Paddle or Hugging Face export into a model, and prove it."""
    piping.send(import_model(file, format=format, classes=classes, data=data, context=context))
