import json

import click

from ..stages.show import as_text, show
from ..workspace.context import Context
from . import piping, shared


@click.command("show")
@click.argument("name", metavar="[MODEL]", required=False)
@shared.model_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every detail of each stage.")
@shared.stdin_option
@shared.with_context
def command(context: Context, name: str | None, model: str | None, as_json: bool, no_stdin: bool) -> None:
    """Show a model's lineage, size and MACs, and what each stage cost in time and accuracy."""
    for record in piping.incoming(no_stdin, name, model):
        about = show(record, model=name or model, context=context)
        click.echo(json.dumps(about) if as_json else as_text(about))
