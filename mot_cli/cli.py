"""The `mot` command. A subcommand is imported only when it is called."""

import atexit
import gc
import os
import sys
from importlib import import_module

import click

from . import __version__
from .core.errors import reported, unknown

# The summaries stand here so that `mot --help` imports no subcommand.
STAGES = {
    "import": "Turn an ONNX file, a checkpoint or a Paddle export into a model.",
    "pull": "Fetch an architecture's published weights from their makers.",
    "train": "Train a detector, or fine-tune one.",
    "distill": "Teach a small model to outdo yours on this footage.",
    "prune": "Make a model faster by removing channels.",
    "quantize": "Convert a model to INT8.",
    "detect": "Detect objects in a video or in images.",
    "track": "Track objects in a video, in images or in a file of detections.",
    "bind": "Give each person's body and head or face one id.",
    "eval": "Score tracks, detections or a model against ground truth.",
    "count": "Count line crossings, zone occupancy and dwell time.",
    "export": "Write tracks, detections or a model to a file.",
    "deploy": "Build a bundle that runs on a target.",
    "report": "Write an HTML page and CSV tables for a pipe or a sweep.",
}
TOOLS = {
    "init": "Write a mot.toml and a sample scene to try things on.",
    "serve": "Run every camera of mot.toml, with events, health and a page.",
    "bench": "Time a model's stages on each engine.",
    "tune": "Search a tracker's options on your sequences.",
    "sweep": "Run a grid of detectors, compressors, trackers and noise levels.",
    "show": "Show a model's lineage, and what each stage cost.",
    "plugins": "List the installed plugins and their options.",
    "cache": "List, tag, verify and empty the cache.",
    "doctor": "Say what this machine can do, and how to set up the rest.",
}
BUILT_IN = STAGES | TOOLS


class Commands(click.Group):
    """The built-in commands, one for each compressor, and those of `mot.commands` plugins."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        from .contracts.registry import installed

        return list({**BUILT_IN, **installed("compressor"), **installed("command")})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        from .contracts import registry

        if cmd_name in registry.installed("compressor"):
            from .commands.compress import command_for

            return command_for(cmd_name)
        if cmd_name in BUILT_IN:
            return import_module(f"mot_cli.commands.{'import_' if cmd_name == 'import' else cmd_name}").command
        if cmd_name in registry.installed("command"):
            return registry.load("command", cmd_name)
        if ctx.resilient_parsing:
            return None
        raise click.UsageError(str(unknown("command", cmd_name, self.list_commands(ctx))), ctx)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command and ctx.resilient_parsing:
            from .commands.completion import add_hints

            add_hints(command)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except click.ClickException as error:  # it may quote a stream's address
            from .core.address import redacted

            error.message = redacted(error.message)  # type: ignore[misc]
            raise

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        added = {name: f"See mot {name} --help." for name in self.list_commands(ctx) if name not in BUILT_IN}
        for title, commands in (("Stages of a pipe", STAGES), ("Tools", TOOLS), ("From plugins", added)):
            if commands:
                with formatter.section(title):
                    formatter.write_dl(list(commands.items()))


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="mot")
def mot() -> None:
    """Make a detector faster on your own footage, track with it, measure the cost and ship it.

    \b
      mot prune --model yolox.onnx --classes person --data clip.mp4 \\
        | mot quantize | mot track clip.mp4 -o tracks.txt | mot deploy --target kv260 -o bundle
    """


def main() -> None:
    # By default torch's threads spin so long for each other that training crawls when a core is shared.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # so do NumPy's, which gain nothing on matrices as small as ours
    for side in ("WIDTH", "HEIGHT"):  # an image past the limit is then refused by its header, before it is decoded
        os.environ.setdefault(f"OPENCV_IO_MAX_IMAGE_{side}", "16384")
    # Imports make many objects and free few, so collecting as often as usual, and at exit, only costs time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    with reported(" ".join(["mot", *sys.argv[1:2]])):
        mot(prog_name="mot")
