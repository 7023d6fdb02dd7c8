from pathlib import Path

import click

from ..core import records, terminal
from ..stages.sweep import as_text, sweep
from ..workspace.context import Context
from . import piping, shared


@click.command("sweep")
@click.argument("study", type=shared.PATH)
@shared.pool_options
@shared.no_cache_option
def command(study: Path, jobs: int | None, scheduler: str | None, no_cache: bool) -> None:
    """Run the grid of detectors, compressors, trackers and noise levels in a STUDY file (TOML).

    Steps go through the cache, so the same command resumes a sweep that was stopped. Pipe it into mot report.
    """
    cells = sweep(study, jobs=jobs, scheduler=scheduler, context=Context(no_cache=no_cache))
    terminal.show_summaries()
    terminal.summarise(as_text(cells))
    for record in cells:
        piping.send(record)
    records.check_none_failed([record for record in cells if "error" in record])
