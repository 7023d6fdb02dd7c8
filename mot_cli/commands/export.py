from functools import partial
from pathlib import Path

import click

from ..core.errors import MotError
from ..core.files import STDOUT
from ..pools.items import items
from ..stages.export import LABELS_SUFFIX, export
from ..workspace.config import MODEL_SUFFIXES
from ..workspace.context import Context
from . import piping, shared


@click.command("export")
@click.option("-o", "--output", type=shared.PATH, required=True, help="The file to write; for a batch, a folder.")
@click.option("--class", "class_name", metavar="NAME", help="Keep this class only.")
@shared.model_option
@click.option("--tracks", type=shared.PATH, help="Convert this file of tracks or detections.")
@shared.stdin_option
@shared.with_context
def command(
    context: Context, output: Path, class_name: str | None, model: str | None, tracks: Path | None, no_stdin: bool
) -> None:
    """Write tracks, detections or a model, in the format that the extension names.

    Boxes: .txt (MOTChallenge), .csv, .parquet, .jsonl or .xml (CVAT). A model: .mot or .onnx.
    The frames and labels that mot distill made, for correction in CVAT: .zip.
    `-o -` prints the boxes as MOTChallenge text, in place of the record.
    """
    taken: set[Path] = set()
    records = list(piping.incoming(no_stdin, model, tracks))  # a cut-off batch writes nothing
    write = partial(export, class_name=class_name, model=model, tracks=tracks, context=context)
    if output == STDOUT:
        if len(records) > 1:
            raise MotError(f"-o - takes the boxes of one source, and there are {len(records)}; name a folder")
        write(records[0], output=output)
        return
    if (
        output.suffix.lower() in (*MODEL_SUFFIXES, LABELS_SUFFIX)
        and len({(record or {}).get("model") for record in records}) == 1
    ):
        paths = [output] * len(records)
    else:
        paths = [item.output(output, ".txt", taken) or output for record in records for item in items(record, [])]
    for record, path in zip(records, paths, strict=True):
        piping.send(write(record, output=path))
