"""A picture of where people spent their time, with the zones drawn on it."""

from pathlib import Path

import cv2
import numpy as np

from ..core.arrays import Image
from ..core.errors import MotError
from ..core.files import write_bytes
from ..core.zones import Zones
from .rules import Floats

SUFFIXES = (".png", ".jpg", ".jpeg")
MAX_WIDTH = 1280
SPREAD_CELLS = 1.5
OPACITY = 0.8
FONT = cv2.FONT_HERSHEY_SIMPLEX


def check_heatmap(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise MotError(f"{path}: a heat map's extension is one of {', '.join(SUFFIXES)}")


def shrunk(image: Image, size: tuple[int, int]) -> Image:
    """A frame at the size of the heat map of a source of `size`."""
    scale = min(1, MAX_WIDTH / size[0])
    shape = max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
    return np.asarray(cv2.resize(image, shape, interpolation=cv2.INTER_AREA), np.uint8)


def write_heatmap(path: Path, seconds: Floats, zones: Zones, views: list[Image], size: tuple[int, int]) -> None:
    write_bytes(path, cv2.imencode(path.suffix, heatmap(seconds, zones, views, size))[1].tobytes())


def heatmap(seconds: Floats, zones: Zones, views: list[Image], size: tuple[int, int]) -> Image:
    """`views` are `shrunk` frames from different times; their median leaves out whoever was passing."""
    ground = np.median(views or [shrunk(np.full((1, 1, 3), 64, np.uint8), size)], axis=0)
    height, width = ground.shape[:2]
    heat = cv2.resize(cv2.GaussianBlur(seconds, (0, 0), SPREAD_CELLS), (width, height))
    level = np.sqrt(heat / (heat.max() or 1))  # so that paths still show beside a spot where someone stood
    colours = cv2.applyColorMap((level * 255).astype(np.uint8), cv2.COLORMAP_TURBO)
    cover = OPACITY * np.minimum(4 * level, 1)[..., None]
    picture = (ground * (1 - cover) + colours * cover).astype(np.uint8)
    draw_zones(picture, zones)
    return picture


def draw_zones(image: Image, zones: Zones) -> None:
    height, width = image.shape[:2]
    for name, corners in zones.items():
        points = (np.array(corners) * (width - 1, height - 1)).round().astype(np.int32)
        (text_width, _), _ = cv2.getTextSize(name, FONT, 0.55, 1)
        place = max(0, min(int(points[0, 0]) + 6, width - text_width)), max(int(points[0, 1]) - 6, 16)
        for colour, extra in (((0, 0, 0), 2), ((255, 255, 255), 0)):
            cv2.polylines(image, [points], len(points) > 2, colour, 2 + extra, cv2.LINE_AA)
        cv2.rectangle(image, (place[0] - 2, place[1] - 15), (place[0] + text_width + 2, place[1] + 4), (0, 0, 0), -1)
        cv2.putText(image, name, place, FONT, 0.55, (255, 255, 255), 1, cv2.LINE_AA)
