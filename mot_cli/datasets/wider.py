"""WIDER FACE: wider_face_split/wider_face_SPLIT_bbx_gt.txt lists the faces in WIDER_SPLIT/images."""

import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import X1, X2, Y1, Y2, Boxes
from ..core.errors import MotError
from ..core.extras import require_extra
from ..formats.lines import fields_of, filled_lines, is_title
from ..metrics.wider import LEVELS, Faces
from .labels import CORNER_AND_SIZE, IGNORED, SCORED, Labels, as_boxes, check_convention, choose_split, image_set

KIND = "WIDER FACE"
_ALL = "face"
_LEVEL_FOLDERS = ("eval_tools/ground_truth", "ground_truth", "wider_face_split")
_PREFIX, _SUFFIX = "wider_face_", "_bbx_gt.txt"
_INVALID = 7  # after x, y, w, h, blur, expression and illumination


def find(path: Path, split: str) -> Labels | None:
    if path.name.endswith(_SUFFIX):
        return _read(path)
    folder = path.parent if path.name == "images" else path
    named = folder.parent / "wider_face_split" / f"{_PREFIX}{folder.name.removeprefix('WIDER_')}{_SUFFIX}"
    if named.is_file():
        return _read(named)
    lists = {_split_of(file): file for file in sorted(path.glob(f"wider_face_split/*{_SUFFIX}"))}
    chosen = choose_split(path, lists, split)
    return _read(chosen) if chosen else None


def level_files(labels: Labels) -> dict[str, Path]:
    """The four MATLAB files of the makers' evaluation; nothing unless they came with these labels."""
    for folder in _LEVEL_FOLDERS if labels.kind == KIND else ():
        home, split = labels.source.parent.parent / folder, _split_of(labels.source)
        files = {name: home / f"wider_{name}_{split}.mat" for name in (_ALL, *LEVELS)}
        if all(file.is_file() for file in files.values()):
            require_extra("toolkits", f"reading the MATLAB files in {home}")
            return files
    return {}


def read_faces(files: Mapping[str, Path], images: Sequence[Path]) -> list[Faces]:
    """For these images only, though the files list the whole split."""
    cells = {name: _by_image(file, "face_bbx_list" if name == _ALL else "gt_list") for name, file in files.items()}
    found = []
    for image in images:
        if lacking := [files[name] for name in cells if image.stem not in cells[name]]:
            raise MotError(f"{lacking[0]} does not list {image.name}; keep the makers' names for the images")
        corners = cells[_ALL][image.stem].astype(float).reshape(-1, 4)
        corners[:, [X2, Y2]] += corners[:, [X1, Y1]]
        numbers = np.arange(1, len(corners) + 1)
        found.append(Faces(corners, {level: np.isin(numbers, cells[level][image.stem]) for level in LEVELS}))
    return found


def _by_image(file: Path, field: str) -> dict[str, NDArray[np.number]]:
    from scipy.io.matlab import MatReadError, loadmat

    try:
        content = loadmat(file, variable_names=["file_list", field])
        events = zip(content["file_list"].flat, content[field].flat, strict=True)
        return {name.item(): cell for names, cells in events for name, cell in zip(names.flat, cells.flat, strict=True)}
    except (MatReadError, zlib.error, OSError, ValueError, TypeError, LookupError):
        raise MotError(f"{file}: damaged, or not from WIDER FACE's evaluation tools; fetch it again") from None


def _split_of(file: Path) -> str:
    return file.name.removeprefix(_PREFIX).removesuffix(_SUFFIX)


def _read(file: Path) -> Labels:
    folder = file.parent.parent / f"WIDER_{_split_of(file)}" / "images"
    lines = filled_lines(file)
    boxes: dict[Path, Boxes] = {}
    at = 0
    while at + 1 < len(lines) and is_title(lines[at + 1][1]) and not (folder / lines[at][1]).is_file():
        at += 1  # a title: an image's name has its count after it
    try:
        while at < len(lines):
            image, rows = folder / lines[at][1].replace("\\", "/"), []
            at += 1
            count = int(lines[at][1])
            for _ in range(count):
                at += 1
                fields = [float(field) for field in fields_of(lines[at][1])]
                x, y, width, height = fields[:4]
                invalid = len(fields) > _INVALID and fields[_INVALID]
                rows.append((x, y, x + width, y + height, IGNORED if invalid else SCORED, 0))
            boxes[image] = as_boxes(rows, f"{file} line {lines[at][0]}")
            at += 1
            if count == 0 and at < len(lines) and set(fields_of(lines[at][1])) == {"0"}:  # an empty image's filler row
                at += 1
    except IndexError:
        raise MotError(f"{file} ends before the last image's boxes do") from None
    except ValueError:
        number, text = lines[at]
        raise MotError(
            f"{file} line {number}: expected an image, its count of faces, then x y w h for each; found {text[:60]!r}"
        ) from None
    check_convention(file, boxes.values(), CORNER_AND_SIZE)
    return image_set(KIND, file, ["face"], boxes)
