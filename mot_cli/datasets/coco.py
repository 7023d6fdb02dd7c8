"""COCO: annotations/NAME_SPLIT.json describes the images in SPLIT, images/SPLIT or images."""

import json
from pathlib import Path

from ..core.errors import MotError
from ..formats.text import read_text
from .labels import CORNER_AND_SIZE, CROWD, IGNORED, SCORED, Labels, as_boxes, check_convention, choose_split, image_set

_BESIDE_IMAGES = "_annotations.coco.json"  # Roboflow's layout
_WITHOUT_BOXES = ("captions_", "image_info_", "panoptic_", "stuff_")


def find(path: Path, split: str) -> Labels | None:
    file = path if path.suffix.lower() == ".json" else _describing(path) or choose_split(path, _splits(path), split)
    return _read(file) if file else None


def _split_of(file: Path) -> str:
    return file.stem.rpartition("_")[2]


def _splits(root: Path) -> dict[str, Path]:
    files = [file for file in root.glob("annotations/*.json") if not file.name.startswith(_WITHOUT_BOXES)]
    files.sort(key=lambda file: (file.name.startswith("instances_"), file.name))  # of one split's files, the last wins
    return {_split_of(f): f for f in files} | {f.parent.name: f for f in sorted(root.glob(f"*/{_BESIDE_IMAGES}"))}


def _describing(folder: Path) -> Path | None:
    """The annotations of an image folder."""
    splits = _splits(folder.parent.parent if folder.parent.name == "images" else folder.parent)
    if folder.name == "images" and len(splits) == 1:
        return next(iter(splits.values()))
    return splits.get(folder.name)


def _read(file: Path) -> Labels:
    place = "its top level"
    try:
        data = json.loads(read_text(file))
        classes = {category["id"]: str(category["name"]) for category in data["categories"]}
        index = {id_: number for number, id_ in enumerate(classes)}
        names = {image["id"]: image["file_name"].replace("\\", "/") for image in data["images"]}
        rows: dict[object, list[tuple[float, ...]]] = {id_: [] for id_ in names}
        for number, item in enumerate(data["annotations"], 1):
            place = f"annotation {number}"
            x, y, width, height = map(float, item["bbox"])
            state = CROWD if int(item.get("iscrowd") or 0) else IGNORED if int(item.get("ignore") or 0) else SCORED
            rows[item["image_id"]].append((x, y, x + width, y + height, state, index[item["category_id"]]))
    except json.JSONDecodeError as error:
        raise MotError(f"{file} line {error.lineno}: not valid JSON: {error.msg}") from None
    except KeyError as error:
        raise MotError(f"{file} is not in COCO's format: {place} lacks the field, image or category {error}") from None
    except (TypeError, ValueError, AttributeError, RecursionError) as error:
        raise MotError(f"{file} is not in COCO's format at {place}: {error}") from None
    root, split = file.parent.parent, _split_of(file)
    folders = [file.parent, root / split, root / "images" / split, root / "images", file.parent / "images", root]
    sample = list(names.values())[:20]
    folder = max(folders, key=lambda folder: sum((folder / name).is_file() for name in sample))
    boxes = {folder / name: as_boxes(rows[id_], f"{file} image {id_}") for id_, name in names.items()}
    check_convention(file, boxes.values(), CORNER_AND_SIZE)
    return image_set("COCO", file, list(classes.values()), boxes)
