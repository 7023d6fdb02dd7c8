from pathlib import Path

import click

from ..stages.report import DEFAULT_OUTPUT, report
from ..workspace.context import Context
from . import piping, shared


@click.command("report")
@click.argument("files", metavar="[RECORDS]...", nargs=-1, type=shared.PATH)
@click.option("-o", "--output", type=shared.PATH, help=f"The page; CSV files go beside it. [default: {DEFAULT_OUTPUT}]")
@click.option("--reveal", is_flag=True, help="Show faces and full paths. Faces stay hidden after an earlier --blur.")
@shared.stdin_option
@shared.with_context
def command(context: Context, files: tuple[Path, ...], output: Path | None, reveal: bool, no_stdin: bool) -> None:
    """Write one self-contained HTML page for the piped records, or for files of saved RECORDS."""
    piped = filter(None, piping.incoming(no_stdin, files, failed=True))
    reported = report(piped, files=files, output=output, reveal=reveal, context=context)
    for record in reported if isinstance(reported, list) else [reported]:
        piping.send(record)
