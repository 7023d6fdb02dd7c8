"""A MOTChallenge sequence folder. Bundles carry this module, so it needs only the standard library."""

import configparser
import math
import re
from dataclasses import dataclass
from pathlib import Path, PurePath

from ..core.errors import MotError

MAX_INFO_BYTES = 1 << 20
_INFO_LIMITS = {"frameRate": 100_000, "seqLength": 100_000_000, "imWidth": 100_000, "imHeight": 100_000}


@dataclass(frozen=True)
class Sequence:
    """What the folder holds. `fps`, `length` and `size` are seqinfo.ini's, and None where it does not say."""

    name: str
    """The folder's name, which is unique among its neighbours and safe as a file name."""
    folder: Path
    fps: float | None
    length: int | None
    size: tuple[int, int] | None
    pixels: Path | None
    """The image folder, or else a `video.*` file."""
    detections: Path | None
    truth: Path | None


def read_sequence(folder: Path) -> Sequence | None:
    """The sequence in a folder with a seqinfo.ini, img1/, det/det.txt or gt/gt.txt; None for any other path."""
    info_file, detections, truth = folder / "seqinfo.ini", folder / "det" / "det.txt", folder / "gt" / "gt.txt"
    if not is_sequence(folder):
        return None
    info = _read_info(info_file) if info_file.is_file() else {}
    fps, length, width, height = (_number(info, key, info_file) for key in _INFO_LIMITS)
    images = folder / (info.get("imdir") or "img1")
    return Sequence(
        name=folder.resolve().name,
        folder=folder,
        fps=fps,
        length=int(length) if length else None,
        size=(int(width), int(height)) if width and height else None,
        pixels=images if images.is_dir() and any(images.iterdir()) else min(folder.glob("video.*"), default=None),
        detections=detections if detections.is_file() else None,
        truth=truth if truth.is_file() else None,
    )


def find_sequences(folder: Path) -> list[Sequence]:
    """The folder itself if it is a sequence, else those of its children that are, by name."""
    return [sequence for each in sequence_folders(folder) if (sequence := read_sequence(each))]


def sequence_folders(folder: Path) -> list[Path]:
    """Those of `find_sequences`. No file is read, so one that is damaged hides no other sequence."""
    if not folder.is_dir():
        return []
    if is_sequence(folder):
        return [folder]
    return sorted(child for child in folder.iterdir() if not child.name.startswith(".") and is_sequence(child))


def is_sequence(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("seqinfo.ini", "det/det.txt", "gt/gt.txt", "img1"))


def sequence_around(path: Path) -> Sequence | None:
    """The sequence that `path` is, or whose video or image folder it is."""
    if sequence := read_sequence(path):
        return sequence
    around = read_sequence(path.absolute().parent)
    return around if around and (path.stem == "video" or path.absolute() == around.pixels) else None


def label_names_file(boxes: Path) -> Path | None:
    """The labels.txt that CVAT's MOT export puts beside its gt.txt."""
    file = boxes.with_name("labels.txt")
    return file if boxes.name.lower() == "gt.txt" and file.is_file() else None


def files_read_for(boxes: Path) -> list[Path]:
    """All that a cache key must cover for a file of boxes."""
    return [boxes, *filter(None, [label_names_file(boxes)])]


def natural_order(path: PurePath) -> list[str | int]:
    """A key that sorts images as a source's frames, with 2.jpg before 10.jpg."""
    parts = re.split(r"([0-9]+)", str(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _read_info(path: Path) -> dict[str, str]:
    if path.stat().st_size > MAX_INFO_BYTES:
        raise MotError(f"{path} is larger than {MAX_INFO_BYTES >> 20} MiB, the limit for a seqinfo.ini")
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=(";", "#"))
    try:
        parser.read_string(path.read_text(encoding="utf-8-sig"), path.name)
    except (configparser.Error, UnicodeDecodeError) as error:
        cause = " ".join(str(error).split())
        raise MotError(f"{path}: {cause}; it should be UTF-8 text with key=value lines under [Sequence]") from None
    return {key: value.strip("\"';") for section in parser.values() for key, value in section.items()}


def _number(info: dict[str, str], key: str, path: Path) -> float | None:
    if not (text := info.get(key.lower())):
        return None
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 < number <= _INFO_LIMITS[key]:
        raise MotError(f"{path}: {key} must be a number above 0 and up to {_INFO_LIMITS[key]:,}, not {text!r}")
    return number
