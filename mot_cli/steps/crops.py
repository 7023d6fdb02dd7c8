"""`--crops`: each confident box as a picture of its own, cut from the source at full resolution."""

import json
import math
import shutil
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING

from ..core.errors import MotError
from ..core.files import PARTIAL, write_bytes
from ..core.terminal import progress
from ..formats.cells import as_cell
from ..workspace.context import Context
from .clips import Clip

if TYPE_CHECKING:
    from ..core.arrays import TrackRows
    from ..core.table import Table
    from ..media.frames import Frame

MIN_SCORE = 0.4
JPEG_QUALITY = 95
INDEX = "index.csv"
LISTING = ".mot-crops"  # names the files that were written, so that a later run removes no others
_HEADER = ("file", "source", "frame", "class", "score", "x1", "y1", "x2", "y2")


def check_crops(folder: Path, clip: Clip) -> set[str]:
    """The files that an earlier run put in a folder. Any other folder must be empty or absent."""
    if any(path.parent.resolve() == folder.resolve() for path in clip.location.files[:1]):
        raise MotError(f"{folder} holds the source; name another folder for the crops")
    if not folder.exists() or (folder.is_dir() and all(path.name.startswith(PARTIAL) for path in folder.iterdir())):
        return set()
    with suppress(OSError, ValueError, TypeError):
        return {Path(name).name for name in json.loads((folder / LISTING).read_bytes())}
    raise MotError(f"{folder} exists and is not a folder of crops; name a new or empty folder")


def save_crops(detections: str, clip: Clip, folder: Path, context: Context, blur: bool = False) -> int:
    """Returns how many. Nothing changes until all are on the disk, and files that the user has added stay."""
    from ..formats.delimited import write_csv

    earlier = check_crops(folder, clip)
    folder.mkdir(parents=True, exist_ok=True)
    partial = Path(mkdtemp(prefix=PARTIAL, dir=folder))
    try:
        write_csv(partial / INDEX, _HEADER, _cut(context.chunks(detections), clip, partial, blur))
        names = {path.name for path in partial.iterdir()}
        if taken := [name for name in sorted(names - earlier) if (folder / name).exists()]:
            raise MotError(f"{folder / taken[0]} is not one of the earlier crops, and would be overwritten; move it")
        write_bytes(folder / LISTING, json.dumps(sorted(names | earlier)).encode())  # cut off now, it can be rerun
        for name in sorted(names):  # the index comes last
            (partial / name).replace(folder / name)
        for name in earlier - names:
            (folder / name).unlink(missing_ok=True)
        write_bytes(folder / LISTING, json.dumps(sorted(names)).encode())
    except OSError as error:
        error.filename = error.filename or str(folder)
        raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return len(names) - 1


def _cut(tables: "Iterator[Table]", clip: Clip, folder: Path, blur: bool) -> Iterator[tuple[object, ...]]:
    """Writes the pictures, and yields the index's rows. Their corners are those of the pixels that were cut."""
    import cv2

    from ..core.arrays import CLASS, ID, SCORE
    from ..core.threads import in_order
    from ..media.privacy import check_hides, veiled

    opening, frames = next(tables), clip.open()
    if blur:
        check_hides(opening.classes)

    def save(pair: "tuple[Frame, TrackRows]") -> list[tuple[object, ...]]:
        frame, found = pair
        if not len(rows := found[found[:, SCORE] >= MIN_SCORE]):
            return []
        image = veiled(frame.image(), opening.classes, found) if blur else frame.image()
        number, saved = frame.number, list[tuple[object, ...]]()
        source = clip.location.images[number - 1].name if clip.location.images else clip.location.name
        for row in rows:
            corners = row[:ID].clip(0, image.shape[1::-1] * 2)
            x1, y1, x2, y2 = *map(math.floor, corners[:2]), *map(math.ceil, corners[2:])
            if x1 < x2 and y1 < y2:
                name = f"{number:06d}-{len(saved) + 1:02d}.jpg"
                jpeg = cv2.imencode(".jpg", image[y1:y2, x1:x2], [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
                (folder / name).write_bytes(jpeg.tobytes())
                kind = as_cell(opening.classes[int(row[CLASS])])
                saved.append((name, as_cell(source), number, kind, round(row[SCORE], 4), x1, y1, x2, y2))
        return saved

    pairs = frames.with_rows(chain([opening], tables))
    with progress("crops", frames.length(clip.span)) as step, closing(in_order(save, pairs)) as saved:
        for _, rows in saved:
            yield from rows
            step()
