from pathlib import Path
from typing import Any

import click

from ..stages.report import DEFAULT_OUTPUT, report
from ..workspace.context import Context
from . import piping, shared


@click.command("report")
@click.argument("files", metavar="[FILE]...", nargs=-1, type=shared.PATH)
@click.option("-o", "--output", type=shared.PATH, help=f"The page; CSV files go beside it. [default: {DEFAULT_OUTPUT}]")
@click.option("--reveal", is_flag=True, help="Show faces and full paths. Faces stay hidden after an earlier --blur.")
@click.option("--since", metavar="DAY", help="The first day of the counts, such as 2026-05-01.")
@click.option("--until", metavar="DAY", help="Their last day.")
@shared.stdin_option
@shared.with_context
def command(context: Context, files: tuple[Path, ...], no_stdin: bool, **flags: Any) -> None:
    """Write one self-contained HTML page for the piped records, or for each FILE.

    A FILE is the event store of mot serve, a counts.csv, or saved records.
    """
    piped = filter(None, piping.incoming(no_stdin, files, failed=True))
    reported = report(piped, files=files, context=context, **flags)
    for record in reported if isinstance(reported, list) else [reported]:
        piping.send(record)
