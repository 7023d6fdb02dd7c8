import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

import mot_cli
from mot_cli.api import Compressor, Outcome
from mot_cli.contracts import registry
from mot_cli.core.errors import MotError
from mot_cli.core.samples import Sample
from mot_cli.media.location import locate
from mot_cli.media.sources import open_source
from mot_cli.models.importing import import_onnx
from mot_cli.models.lossless import rewritten
from mot_cli.training import footage
from mot_cli.training.data import find_data


@pytest.fixture(scope="module")
def person(yolox):
    return rewritten(import_onnx(yolox, None), ["person"], [])


def test_held_out_frames_never_neighbour_learnt_ones():
    for learn, held_out in footage._stretches([Sample(None, number=3 * at) for at in range(100)], fps=21):
        assert len(held_out) == 20
        assert min(abs(a.number - b.number) for a in learn for b in held_out) == 24


def test_a_folder_of_frames_is_split_in_time_and_one_of_photos_is_not(person, shared):
    frames = find_data(shared / "data/mot15/train/TUD-Campus/img1", (1, 50), person.classes, False)
    photos = find_data(shared / "data/coco-crowd/images", (1, 60), person.classes, False)
    assert [footage.load_footage(data, person, "x").one_scene for data in (frames, photos)] == [True, False]


def test_footage_without_enough_objects_is_refused(person):
    Path("wall").mkdir()
    for number in range(10):
        cv2.imwrite(f"wall/{number}.png", np.full((60, 80), number, np.uint8))
    with pytest.raises(MotError, match="too few objects"):
        footage.load_footage(find_data(Path("wall"), (1, None), person.classes, False), person, "wall")


@pytest.fixture
def compress(monkeypatch, yolox, pets):
    """The stage, around a compressor that applies `change`."""

    def run(change, record=None, enforces=True, **arguments):
        class Plain(Compressor):
            enforces_budget = enforces

            def run(self, job):
                return Outcome(change(job.model))

        load = registry.load
        monkeypatch.setattr(registry, "load", lambda kind, name: Plain if name == "prune" else load(kind, name))
        given = {} if record else {"model": yolox, "data": pets, "frames": "1:60"}
        return mot_cli.prune(record, **given | arguments)

    return run


def blinded(model):
    return replace(model, preprocess=replace(model.preprocess, std=(255, 255, 255)))


def test_a_model_over_the_budget_is_refused_unless_the_loss_is_only_reported(compress):
    with pytest.raises(MotError, match=r"loses 1.000 agreement .* budget is 0.03"):
        compress(blinded)
    stage = mot_cli.show(compress(blinded, enforces=False))["stages"][-1]
    assert (stage["drop"], stage["enforced"]) == (1, False)


def test_the_budget_is_cumulative_and_the_data_travels(compress):
    first = compress(blinded, max_drop=1)
    assert [item["frames"] for item in first["data"]] == [[1, 60]]
    with pytest.raises(MotError, match=r"loses 1\.000"):
        compress(lambda model: model, first, max_drop=0.5)


def test_with_labels_the_budget_is_on_ap50(compress):
    stage = mot_cli.show(compress(lambda model: model, labels=True))["stages"][-1]
    (scores,) = stage["accuracy"].values()
    assert (stage["budget"], stage["input"][:7]) == (0.02, "416x320")
    assert scores["AP50"] == scores["original AP50"] > 0.6


def test_data_that_has_changed_since_the_record_is_refused(compress, pets):
    shutil.copy(pets / "video.avi", "clip.avi")
    record = compress(lambda model: model, data="clip.avi")
    with Path("clip.avi").open("ab") as clip:
        clip.write(b"more")
    assert open_source(locate("clip.avi")).count == 795
    with pytest.raises(MotError, match="has changed"):
        compress(lambda model: model, record)


def test_a_model_reshaped_for_one_aspect_keeps_its_scale_on_another(person):
    wide = rewritten(person, person.classes, [(1920, 1080)])
    tall = rewritten(replace(wide, original=wide), person.classes, [(1080, 1920)])
    for model in (tall, tall.original):
        assert (model.preprocess.width, model.preprocess.height) == (256, 416)
