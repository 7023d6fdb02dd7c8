import click

from ..stages.pull import pull
from ..workspace.context import Context
from . import piping, shared


@click.command("pull")
@click.argument("name")
@click.option("--mirror", metavar="URL", help="A folder on a web server that holds the makers' files.")
@shared.classes_option
@shared.with_context
def command(context: Context, name: str, mirror: str | None, classes: str | None) -> None:
    """Fetch a published model: yolox-s, detr-resnet-50, or OWNER/NAME on Hugging Face. Then --model takes its name."""
    piping.send(pull(name, mirror=mirror, classes=classes, context=context))
