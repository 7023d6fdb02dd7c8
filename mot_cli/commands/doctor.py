import click

from ..stages.doctor import as_text, doctor
from ..workspace.context import Context
from . import shared


@click.command("doctor")
@shared.with_context
def command(context: Context) -> None:
    """Say what this machine can do, and how to set up the rest."""
    click.echo(as_text(doctor(context=context)))
