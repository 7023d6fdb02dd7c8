"""JDE's layout: labels_with_ids/ mirrors images/, with a line of class, id, cx, cy, w, h for each object."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..formats.lines import fields_of, filled_lines
from . import yolo
from .labels import Labels, choose_split

FOLDER = "labels_with_ids"
FACES_AND_PEOPLE = ("face", "person")  # as in Chokepoint_Face_Pedestrian_Track


def find(path: Path, split: str, classes: Sequence[str]) -> Labels | None:
    if (path / FOLDER).is_dir():
        parts = {part.name: part for part in path.glob("images/*") if part.name.startswith(("train", "val", "test"))}
        held_out = "test" if split == "val" and not any(name.startswith("val") for name in parts) else split
        images = choose_split(path, parts, held_out) or path / "images"
    elif path.is_dir() and "images" in path.parts and yolo.labels_of(path, FOLDER).is_dir():
        images = path
    else:
        return None
    labels = yolo.labels_of(images, FOLDER)
    if "cchead" in labels.parts or "Cchead" in labels.parts:
        names: Sequence[str] = ("head",)
    elif any(fields_of(line)[0] in ("1", "1.0") for file in labels.rglob("*.txt") for _, line in filled_lines(file)):
        names = FACES_AND_PEOPLE
    else:
        names = classes if len(classes) == 1 else ("person",)
    numbered = {str(number): name for number, name in enumerate(names)}
    return replace(yolo.read(images, [], numbered, [images], FOLDER), kind="JDE")
