"""Refuses an output that would overwrite an input, or become part of a sequence or data set that is read."""

import os
from collections.abc import Iterable
from pathlib import Path

from ..core.errors import MotError
from ..core.files import STDOUT, Place
from .sequence import is_sequence

TABLE_SUFFIXES = (".txt", ".csv", ".parquet", ".jsonl", ".xml")
IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp")
_IMAGE_FOLDERS = {"img1", "images", "JPEGImages"}
_LABEL_FOLDERS = {"gt", "labels", "labels_with_ids", "Annotations", "ImageSets", "wider_face_split"}


def is_part(path: Path, folder: Path) -> bool:
    """Whether a file is read with a folder. A new picture among its pictures would be, as one more frame."""
    spelt = Path(os.path.abspath(path)), Path(os.path.abspath(folder))  # noqa: PTH100 (gt/ or img1/ may be a link)
    return _within(*spelt) or _within(path.resolve(), folder.resolve())


def _within(path: Path, folder: Path) -> bool:
    if not path.is_relative_to(folder):
        return False
    below = {folder.name, *path.parent.relative_to(folder).parts}
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return bool(below & _IMAGE_FOLDERS) or (path.parent == folder and not is_sequence(folder))
    of_sequence = is_sequence(path.parent) and (path.stem == "video" or path.name == "gmc.txt")
    return path.exists() and (bool(below & _LABEL_FOLDERS) or of_sequence or path.match("det/det.txt"))


def check_outputs(outputs: Iterable[Place | None], inputs: Iterable[Place | None]) -> None:
    """Refuse, before any work is done, an output that is a folder, an input, part of one, or another output."""
    named = [Path(path) for path in inputs if path]
    read, folders = [path for path in named if path.is_file()], [path for path in named if path.is_dir()]
    written: set[Path] = set()
    for path in (Path(output) for output in outputs if output and Path(output) != STDOUT):
        if path.is_dir():
            raise MotError(f"{path} is a folder; name a file to write")
        if path.exists() and any(path.samefile(other) for other in read):
            raise MotError(f"{path} is an input, and would be overwritten; choose another name")
        for folder in (folder for folder in folders if is_part(path, folder)):
            fate = "and would be overwritten" if path.exists() else "once it is written"
            raise MotError(f"{path} is an input in {folder}, {fate}; choose another name")
        if path.resolve() in written:
            raise MotError(f"two outputs would be written to {path}; give each its own name")
        written.add(path.resolve())
