"""Pascal VOC: ImageSets/Main/SPLIT.txt lists images in JPEGImages, each with its XML file in Annotations."""

from pathlib import Path

from ..core.arrays import Boxes
from ..core.errors import MotError
from ..formats.text import read_text, read_xml
from .labels import CORNERS, IGNORED, SCORED, Labels, as_boxes, check_convention, choose_split, image_set


def find(path: Path, split: str) -> Labels | None:
    if path.suffix == ".txt" and path.parent.parent.name == "ImageSets":
        return _read(path.parents[2], path)
    root = path.parent if path.name == "JPEGImages" else path
    if not (root / "Annotations").is_dir() or not (root / "JPEGImages").is_dir():
        return None
    lists = {file.stem: file for file in sorted(path.glob("ImageSets/Main/*.txt"))}
    return _read(root, choose_split(root, lists, split))


def _read(root: Path, listing: Path | None) -> Labels:
    if listing:
        stems = [line.strip() for line in read_text(listing).split("\n") if line.strip()]
    else:
        stems = sorted(file.stem for file in (root / "Annotations").glob("*.xml"))
    present = {image.stem: image for image in sorted(root.glob("JPEGImages/*"))}
    files = [root / "Annotations" / f"{stem}.xml" for stem in stems]
    classes: dict[str, int] = {}
    boxes = {present.get(f.stem, root / "JPEGImages" / f"{f.stem}.jpg"): _objects(f, classes) for f in files}
    check_convention(root, boxes.values(), CORNERS)
    return image_set("Pascal VOC", listing or root, list(classes), boxes, files)


def _objects(file: Path, classes: dict[str, int]) -> Boxes:
    rows = []
    for number, item in enumerate(read_xml(file).findall("object"), 1):
        try:
            x1, y1, x2, y2 = (float(item.findtext(f"bndbox/{key}", "")) for key in ("xmin", "ymin", "xmax", "ymax"))
        except ValueError:
            raise MotError(f"{file} object {number}: its bndbox needs numbers in xmin, ymin, xmax and ymax") from None
        kind = classes.setdefault(item.findtext("name", "").strip(), len(classes))
        difficult = item.findtext("difficult", "").strip().lower() in ("1", "true")
        rows.append((x1 - 1, y1 - 1, x2, y2, IGNORED if difficult else SCORED, kind))  # pixels from 1, ends included
    return as_boxes(rows, file)
