"""YOLO: a YAML file names the classes and splits, and labels/ mirrors images/ with a text file for each image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from ..core.arrays import BOX_COLUMNS, BOX_SCORE, Boxes
from ..core.errors import MotError
from ..core.terminal import warn
from ..formats.class_column import MAX_CLASSES
from ..formats.columns import recognise
from ..formats.lines import fields_of, filled_lines, is_title
from ..formats.text import read_text
from ..media.location import images_in
from .labels import CENTRE_AND_SIZE, MAX_FRACTION, SCORED, Labels, as_boxes, check_convention, image_set

_SPLITS = {"train": "train", "valid": "val", "validation": "val", "val": "val", "test": "test"}  # a later key wins
MIN_POLYGON_VALUES = 6


@dataclass(frozen=True)
class _Description:
    names: dict[str, str]
    """By the class's number."""
    root: str
    splits: dict[str, list[str]]
    keypoints: bool
    """Whether the values after a line's box are keypoints. Otherwise a longer line is a polygon."""


def find(path: Path, split: str, classes: Sequence[str]) -> Labels | None:
    if path.suffix.lower() in (".yaml", ".yml"):
        file: Path | None = path
    elif path.is_dir() and "images" in path.parts[-2:] and labels_of(path).is_dir():
        file = next(filter(None, map(_description_in, path.parents[:2])), None)
        if file is None:
            raise MotError(f"{path} has YOLO labels, but no data.yaml in the folders above it names their classes")
        description = _describe(file, classes)
        return read(path, [file], description.names, [path], keypoints=description.keypoints)
    else:
        file = _description_in(path) if any(path.glob("labels")) or any(path.glob("*/labels")) else None
    if file is None:
        return None
    description = _describe(file, classes)
    order = ("val", "test", "train") if split == "val" else (split, "train", "val")
    taken = next((name for name in order if name in description.splits), None)
    if taken is None:
        raise MotError(f"{file} has no `{split}:` line to say where the images are")
    if split == "val" and taken == "train":
        warn(f"{file} has no `val:` or `test:` line, so its training images are scored")
    roots = [file.parent / description.root, file.parent]
    places = []
    for entry in description.splits[taken]:
        tried = [root / name for name in (entry, entry.removeprefix("../")) for root in roots]  # Roboflow adds ../
        if not (place := next((place for place in tried if place.exists()), None)):
            raise MotError(f"{file} names {entry}, but {tried[0]} does not exist")
        places.append(place)
    return read(places[0], [file], description.names, places, keypoints=description.keypoints)


def _description_in(folder: Path) -> Path | None:
    files = sorted([*folder.glob("*.yaml"), *folder.glob("*.yml")])
    return next((file for file in files if file.stem in ("data", "dataset")), files[0] if len(files) == 1 else None)


def _describe(file: Path, classes: Sequence[str]) -> _Description:
    """A lone class without a name is the one of `classes`, if there is just one."""
    import yaml

    try:
        description = yaml.load(read_text(file), yaml.BaseLoader)  # every value stays text, a class called "no" too
    except (yaml.YAMLError, RecursionError) as error:
        raise MotError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    given = description.items() if isinstance(description, dict) else ()
    stated = {key: value for key, value in given if value and value not in ("null", "~")}
    names, count = stated.get("names"), str(stated.get("nc"))
    if names is None and count.isdecimal() and 0 < int(count) <= MAX_CLASSES:
        names = list(classes) if int(count) == len(classes) == 1 else [f"class_{n}" for n in range(int(count))]
    if not isinstance(names, list | dict):
        raise MotError(f"{file} has no `names:` list of classes, and no `nc:` to count them")
    numbered = names.items() if isinstance(names, dict) else enumerate(names)
    splits = {
        split: list(map(str, stated[key] if isinstance(stated[key], list) else [stated[key]]))
        for key, split in _SPLITS.items()
        if key in stated
    }
    named = {str(number): name for number, name in numbered if isinstance(name, str)}
    return _Description(named, str(stated.get("path", "")), splits, "kpt_shape" in stated)


def labels_of(path: Path, folder: str = "labels") -> Path:
    """The same path with its last `images` as `folder`."""
    parts = list(path.parts)
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = folder
    return Path(*parts)


def read(
    source: Path,
    described: list[Path],
    names: dict[str, str],
    places: list[Path],
    folder: str = "labels",
    keypoints: bool = False,
) -> Labels:
    """Under any other `folder` than `labels`, each line has an id after its class."""
    images: list[Path] = []
    for place in places:
        if place.is_dir():
            images += images_in(place, "**/*")
        else:
            for line in filter(None, map(str.strip, read_text(place).split("\n"))):
                image = place.parent / line
                # CVAT starts each line with a folder that its export does not have.
                images.append(image if image.is_file() else place.parent / line.removeprefix("data/"))
    index = {number: position for position, number in enumerate(names)}
    files = {}
    for image in images:
        spellings = map(labels_of(image, folder).with_suffix, (".txt", ".TXT", ".Txt"))
        if text := next(filter(Path.is_file, spellings), None):
            files[image] = text
    ids = folder != "labels"
    boxes = {
        image: _objects(files[image], index, ids, keypoints) if image in files else as_boxes([], image)
        for image in images
    }
    check_convention(source, boxes.values(), CENTRE_AND_SIZE)
    labels = image_set("YOLO", source, list(names.values()), boxes, [*described, *files.values()])

    ordered = list(boxes)

    @cache
    def size(number: int) -> tuple[int, ...]:
        from ..media.frames import read_image

        return read_image(ordered[number - 1]).shape[:2]

    def in_pixels(number: int) -> Boxes:
        scaled = labels.read(number).copy()
        if len(scaled):
            height, width = size(number)
            scaled[:, :BOX_SCORE] *= width, height, width, height
        return scaled

    return replace(labels, read=in_pixels)


def _below_titles(file: Path, ids: bool) -> list[tuple[int, str]]:
    """A header that names other columns or another order stays, and so is refused; as is a file of nothing but text."""
    lines = filled_lines(file)
    start = next((at for at, (_, line) in enumerate(lines) if not is_title(line)), len(lines))
    headers = [(at, found) for at in range(start) if len(found := recognise(fields_of(lines[at][1]))) >= 3]
    for at, found in headers:
        order = [{"x1": "cx", "y1": "cy"}.get(name, name) for name in sorted(found, key=found.__getitem__)]
        cornered = "x1" in found and fields_of(lines[at][1])[found["x1"]].lower() != "x"
        if cornered or order[-4:] != ["cx", "cy", "width", "height"] or found["height"] != 4 + ids:
            return lines[at:]
    return lines[start:] if headers or start < len(lines) else lines


def _objects(file: Path, index: dict[str, int], ids: bool, keypoints: bool) -> Boxes:
    rows = []
    for number, line in _below_titles(file, ids):
        try:
            kind, *values = map(float, fields_of(line))
            if len(values) >= MIN_POLYGON_VALUES and len(values) % 2 == 0 and not (ids or keypoints):
                (x, width), (y, height) = (
                    ((min(v) + max(v)) / 2, max(v) - min(v)) for v in (values[::2], values[1::2])
                )
            else:
                x, y, width, height = values[:4] if keypoints else values[ids:]
        except ValueError:
            expected = "class, id, cx, cy, w, h" if ids else "class, cx, cy, w, h, or a class and a polygon"
            raise MotError(f"{file} line {number}: expected {expected}; found {line[:60]!r}") from None
        if f"{kind:g}" not in index:
            raise MotError(f"{file} line {number}: class {kind:g} is not among the data set's names")
        if max(x, y, width, height) > MAX_FRACTION:
            raise MotError(f"{file} line {number}: the box is in pixels; YOLO labels are fractions of the image")
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        rows.append((*corners, SCORED, index[f"{kind:g}"], *values[:ids]))
    # A line that is repeated is one object.
    return as_boxes(list(dict.fromkeys(rows)), file, BOX_COLUMNS + ids)
