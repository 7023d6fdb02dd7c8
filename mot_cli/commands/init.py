from pathlib import Path

import click

from ..core.terminal import say
from ..stages.init import init
from . import shared


@click.command("init")
@click.argument("folder", type=shared.PATH, default=".")
def command(folder: Path) -> None:
    """Write a commented mot.toml, and a short rendered scene with ground truth, into FOLDER."""
    init(folder)
    say(f"init: wrote {folder / 'mot.toml'} and {folder / 'scene'}. In that folder, try:")
    say("  mot track --video tracks.mp4 | mot eval")
    say("  mot distill | mot quantize | mot track | mot deploy --target kv260")
