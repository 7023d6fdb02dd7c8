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
    """Fetch the published COCO weights of an architecture, such as yolox-s. Then --model takes its name."""
    piping.send(pull(name, mirror=mirror, classes=classes, context=context))
