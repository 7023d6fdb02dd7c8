"""YOLO: a YAML file names the classes and splits, and labels/ mirrors images/ with a text file for each image."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from ..core.arrays import BOX_COLUMNS, BOX_SCORE, Boxes
from ..core.errors import MotError
from ..formats.columns import recognise
from ..formats.lines import fields_of, filled_lines, is_title
from ..formats.text import read_text
from ..media.location import images_in
from .labels import CENTRE_AND_SIZE, MAX_FRACTION, SCORED, Labels, as_boxes, check_convention, image_set


def find(path: Path, split: str) -> Labels | None:
    if path.suffix.lower() in (".yaml", ".yml"):
        file: Path | None = path
    elif path.is_dir() and "images" in path.parts[-2:] and labels_of(path).is_dir():
        file = next(filter(None, map(_description_in, path.parents[:2])), None)
        if file is None:
            raise MotError(f"{path} has YOLO labels, but no data.yaml in the folders above it names their classes")
        return read(path, [file], _describe(file)["names"], [path])
    else:
        file = _description_in(path) if any(path.glob("labels")) or any(path.glob("*/labels")) else None
    if file is None:
        return None
    description = _describe(file)
    others = ("test", "train") if split == "val" else ("train", "val")
    entries = next(filter(None, map(description.get, (split, *others))), None)
    if not entries:
        raise MotError(f"{file} has no `{split}:` line to say where the images are")
    roots = [file.parent / str(description.get("path") or ""), file.parent]
    places = []
    for entry in map(str, entries if isinstance(entries, list) else [entries]):
        tried = [root / name for name in (entry, entry.removeprefix("../")) for root in roots]  # Roboflow adds ../
        if not (place := next((place for place in tried if place.exists()), None)):
            raise MotError(f"{file} names {entry}, but {tried[0]} does not exist")
        places.append(place)
    return read(places[0], [file], description["names"], places)


def _description_in(folder: Path) -> Path | None:
    files = sorted([*folder.glob("*.yaml"), *folder.glob("*.yml")])
    return next((file for file in files if file.stem in ("data", "dataset")), files[0] if len(files) == 1 else None)


def _describe(file: Path) -> dict[str, Any]:
    import yaml

    try:
        description = yaml.load(read_text(file), yaml.BaseLoader)  # every value stays text, a class called "no" too
    except (yaml.YAMLError, RecursionError) as error:
        raise MotError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    names = description.get("names") if isinstance(description, dict) else None
    if not isinstance(names, list | dict):
        raise MotError(f"{file} has no `names:` list of classes")
    numbered = names.items() if isinstance(names, dict) else enumerate(names)
    return description | {"names": {str(number): name for number, name in numbered if isinstance(name, str)}}


def labels_of(path: Path, folder: str = "labels") -> Path:
    """The same path with its last `images` as `folder`."""
    parts = list(path.parts)
    if "images" in parts:
        parts[len(parts) - 1 - parts[::-1].index("images")] = folder
    return Path(*parts)


def read(
    source: Path, described: list[Path], names: dict[str, str], places: list[Path], folder: str = "labels"
) -> Labels:
    """Under any other `folder` than `labels`, each line has an id after its class."""
    images: list[Path] = []
    for place in places:
        if place.is_dir():
            images += images_in(place, "**/*")
        else:
            images += [place.parent / line.strip() for line in read_text(place).split("\n") if line.strip()]
    index = {number: position for position, number in enumerate(names)}
    files = {image: text for image in images if (text := labels_of(image, folder).with_suffix(".txt")).is_file()}
    ids = folder != "labels"
    boxes = {image: _objects(files[image], index, ids) if image in files else as_boxes([], image) for image in images}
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


def _objects(file: Path, index: dict[str, int], ids: bool) -> Boxes:
    rows = []
    for number, line in _below_titles(file, ids):
        try:
            kind, *values = map(float, fields_of(line))
            x, y, width, height = values[ids:]
        except ValueError:
            raise MotError(
                f"{file} line {number}: expected class, {'id, ' * ids}cx, cy, w, h; found {line[:60]!r}"
            ) from None
        if f"{kind:g}" not in index:
            raise MotError(f"{file} line {number}: class {kind:g} is not among the data set's names")
        if max(x, y, width, height) > MAX_FRACTION:
            raise MotError(f"{file} line {number}: the box is in pixels; YOLO labels are fractions of the image")
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        rows.append((*corners, SCORED, index[f"{kind:g}"], *values[:ids]))
    return as_boxes(rows, file, BOX_COLUMNS + ids)
