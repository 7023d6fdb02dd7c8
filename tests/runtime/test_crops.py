import csv
from pathlib import Path

import cv2
import numpy as np
import pytest

import mot_cli
from mot_cli.core.errors import MotError
from mot_cli.media.location import locate
from mot_cli.media.sources import open_source


@pytest.fixture
def detect(pets, yolox):
    return lambda frames, folder: mot_cli.detect(
        source=pets, model=yolox, engine="onnxruntime", frames=frames, crops=folder
    )


def index(folder):
    return list(csv.DictReader(Path(folder, "index.csv").read_text().splitlines()))


def test_crops_are_the_sources_own_pixels_and_a_rerun_removes_only_its_own(detect, pets):
    detect("40:41", "people")
    images = {frame.number: frame.image() for frame in open_source(locate(pets)).frames((40, 41))}
    assert {int(row["frame"]) for row in index("people")} == {40, 41}
    for row in index("people"):
        x1, y1, x2, y2 = (int(row[name]) for name in ("x1", "y1", "x2", "y2"))
        expected = images[int(row["frame"])][y1:y2, x1:x2]
        assert np.abs(cv2.imread(f"people/{row['file']}").astype(int) - expected).mean() < 6
    Path("people/mine.jpg").write_text("the user's")
    detect("1:1", "people")
    assert {path.name for path in Path("people").glob("*.jpg")} == {"mine.jpg", *(r["file"] for r in index("people"))}


def test_a_folder_that_the_product_did_not_make_is_refused(detect):
    Path("photos").mkdir()
    Path("photos/index.csv").write_text("the user's")
    with pytest.raises(MotError, match="not a folder of crops"):
        detect("1:1", "photos")
    assert [path.read_text() for path in Path("photos").iterdir()] == ["the user's"]
