import json
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import torch
from common import model_of
from torch.nn import functional

import mot_cli
from mot_cli.contracts import registry
from mot_cli.core.errors import MotError
from mot_cli.core.model import MAIN, Preprocess
from mot_cli.core.samples import Sample
from mot_cli.core.spans import WHOLE
from mot_cli.graph.edit import Graph
from mot_cli.media.sources import open_source
from mot_cli.models.predictions import detections
from mot_cli.training import checkpoints, single_graph
from mot_cli.training.augment import Collage
from mot_cli.training.corpus import Corpus, resampled
from mot_cli.training.data import find_data
from mot_cli.training.depthwise import Depthwise
from mot_cli.training.loop import Trainer
from mot_cli.workspace.cache import Cache

QUICK = {"size": 64, "batch": 4, "zoom": 1.2}
NONE = np.zeros((0, 6))


def blocks(folder, name="head", count=30):
    """A COCO set of white blocks on dark noise."""
    random, notes = np.random.default_rng(0), []
    folder.mkdir()
    for index in range(count):
        image = cv2.resize(random.integers(0, 110, (16, 16, 3), np.uint8), (64, 64))
        x, y, width, height = map(int, (*random.integers(2, 40, 2), *random.integers(14, 22, 2)))
        image[y : y + height, x : x + width] = 255
        cv2.imwrite(str(folder / f"{index}.png"), image)
        notes.append({"image_id": index, "category_id": 1, "bbox": [x, y, width, height]})
    images = [{"id": index, "file_name": f"{index}.png"} for index in range(count)]
    content = {"images": images, "annotations": notes, "categories": [{"id": 1, "name": name}]}
    (folder / "set.json").write_text(json.dumps(content))
    return folder / "set.json"


def video(path, rate, count):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate, width=64, height=48)
        for index in range(count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((48, 64, 3), index, np.uint8), "bgr24")))
        container.mux(stream.encode())
    return find_data(path, WHOLE, [], False)


@pytest.fixture
def data(tmp_path):
    return blocks(tmp_path / "blocks")


def test_an_architecture_learns_and_then_teaches_from_bare_images(data, tmp_path):
    record = mot_cli.train(architecture="starter", data=data, steps=150, rate=0.03, **QUICK)
    model = model_of(record)
    assert record["classes"] == ["head"] and record["labels"]
    assert model.lineage[-1]["accuracy"]["held out"]["AP50"] > 0.8
    assert not any(node.op_type == "BatchNormalization" for node in Graph(model.graphs[MAIN]).nodes)

    bare = blocks(tmp_path / "bare")
    bare.unlink()
    with pytest.raises(MotError, match="--teacher"):
        mot_cli.train(architecture="starter", data=bare.parent)
    pupil = mot_cli.train(
        architecture="starter", data=bare.parent, teacher=record["model"], steps=150, rate=0.03, **QUICK
    )
    assert "labels" not in pupil
    assert mot_cli.evaluate(pupil, data=data)["metrics"]["AP50"] > 0.7


def test_a_model_that_can_only_be_run_teaches_by_its_boxes(shared, pets):
    teacher = shared / "models/others/yolo11n_int8_ir"
    with pytest.raises(MotError, match="mot distill --model MODEL"):
        mot_cli.train(model=teacher, data=pets)
    Path("clip.avi").symlink_to(pets / "video.avi")  # away from its ground truth
    record = mot_cli.train(model="starter", teacher=teacher, data="clip.avi", frames="1:20", steps=2, batch=2)
    assert record["classes"] == ["person"] and "labels" not in record
    assert model_of(record).lineage[-1]["accuracy"]["held out"]["AP50"] > 0.6


def test_a_killed_run_goes_on_to_the_same_weights(data, monkeypatch, capsys):
    settings = {"architecture": "starter", "data": data, "steps": 8, **QUICK}
    whole = mot_cli.train(**settings)
    monkeypatch.setenv("MOT_CACHE_DIR", "other")
    step, taken = Trainer._step, []

    def dying(run, *batch):
        taken.append(run.done)
        if len(taken) == 6:
            raise KeyboardInterrupt
        return step(run, *batch)

    monkeypatch.setattr(checkpoints, "SAVE_EVERY_SECONDS", 0)
    monkeypatch.setattr(Trainer, "_step", dying)
    with pytest.raises(KeyboardInterrupt):
        mot_cli.train(**settings)
    assert mot_cli.train(**settings)["model"] == whole["model"]
    assert taken == [0, 1, 2, 3, 4, 5, 5, 6, 7] and "from step 5" in capsys.readouterr().err
    assert not Cache().listed("checkpoints")
    assert mot_cli.train(**settings) == whole and len(taken) == 9


def test_a_damaged_checkpoint_starts_the_run_again(data, monkeypatch, capsys):
    def dying(state, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"PK half of it")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints, "SAVE_EVERY_SECONDS", 0)
        patch.setattr(checkpoints, "save", dying)
        mot_cli.train(architecture="starter", data=data, steps=2, **QUICK)
    mot_cli.train(architecture="starter", data=data, steps=2, **QUICK)
    assert "is damaged, so training starts again" in capsys.readouterr().err


def test_the_best_validated_step_is_kept(data, monkeypatch):
    scores = iter([0.2, 0.9, 0.4])
    monkeypatch.setattr(single_graph, "MIN_STEPS_BETWEEN", 2)
    monkeypatch.setattr("mot_cli.metrics.ap.average_precision", lambda *_: {"AP50": next(scores), "AP50:95": 0})
    entry = model_of(mot_cli.train(architecture="starter", data=data, steps=6, **QUICK)).lineage[-1]
    assert entry["facts"]["best step"] == 4 and entry["accuracy"]["held out"]["AP50"] == 0.9


def test_an_imported_model_takes_a_new_class_and_keeps_frozen_layers(data, yolox):
    before = mot_cli.import_model(yolox)
    after = model_of(mot_cli.train(before, classes="head", data=data, steps=2, freeze=3, **QUICK))
    assert after.classes == ("head",) and [entry["stage"] for entry in after.lineage] == ["import", "train"]
    graphs = [Graph(model.graphs[MAIN]) for model in (model_of(before), after)]
    old, new = ([graph.weights(node)[0] for node in graph.nodes if node.op_type == "Conv"][:5] for graph in graphs)
    assert [np.array_equal(*pair) for pair in zip(old, new, strict=True)] == [True] * 3 + [False] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"architecture": "startr"}, "did you mean 'starter'"),
        ({"architecture": "ssd"}, "choose from: .*starter"),
        ({"architecture": "starter", "model": "a.onnx"}, "not both"),
        ({"architecture": "starter", "classes": "dog"}, "share a class"),
        ({"architecture": "starter", "steps": 0}, "at least 1"),
        ({"architecture": "starter", "freeze": 999}, "nothing to train"),
        ({"architecture": "starter", "frames": "1:5"}, "too few"),
        ({"pretrained": True}, "is for an architecture"),
    ],
)
def test_bad_requests_are_named(data, arguments, message):
    with pytest.raises(MotError, match=message):
        mot_cli.train(data=data, **arguments)


@pytest.mark.parametrize(("rate", "kept"), [(50, 50), (30, 50), (25, 50), (10, 20)])
def test_fast_video_is_thinned_to_25_frames_a_second(tmp_path, rate, kept):
    clip = video(tmp_path / "clip.mkv", rate, 2 * rate)
    assert len(list(resampled(open_source(clip.location), clip))) == kept


def test_footage_holds_out_its_end_behind_a_gap(tmp_path):
    corpus = Corpus(
        Preprocess(64, 64), 1, 1, lambda _: np.array([[1.0, 1, 9, 9, 0.9, 0], [9, 9, 20, 20, 0.2, 0]]), tmp_path
    )
    corpus.add(video(tmp_path / "clip.mp4", 25, 100), hold_out=True)
    numbers = [[int(picture.file.stem) for picture in part] for part in (corpus.learn[0], corpus.held_out)]
    assert numbers == [list(range(1, 81)), list(range(91, 101))]
    sample = corpus.draw(np.random.default_rng(0))
    assert (sample.labels[:, 0].tolist(), sample.ignored[:, 0].tolist()) == ([1], [9])


def test_a_class_that_a_source_never_labels_is_ignored_all_over_it(data, tmp_path):
    corpus = Corpus(Preprocess(64, 64), 1, 2, None, tmp_path)
    corpus.add(find_data(data, WHOLE, ["person", "head"], True), hold_out=False)
    made = Collage(corpus.draw, corpus.steps, (64, 64), 1, np.random.default_rng(1))
    people = made.ignored[made.ignored[:, 5] == 0]
    assert np.prod(people[:, 2:4] - people[:, :2], 1).sum() > 0.5 * 64 * 64


@pytest.mark.parametrize("seed", range(20))
def test_boxes_stay_on_their_objects_in_a_collage(seed):
    image = np.zeros((150, 200, 3), np.uint8)
    image[30:100, 20:70] = 255
    sample = Sample(image, np.array([[20.0, 30, 70, 100, 1, 0]]), NONE)
    made = Collage(lambda _: sample, Preprocess(192, 192, padding=0), (192, 192), 2, np.random.default_rng(seed))
    bright = made.image.mean(2) > 100
    for x1, y1, x2, y2 in np.concatenate([made.labels, made.ignored])[:, :4].round().astype(int):
        assert bright[y1 + 2 : max(y2 - 2, 0), x1 + 2 : max(x2 - 2, 0)].all()
        bright[max(y1 - 2, 0) : y2 + 2, max(x1 - 2, 0) : x2 + 2] = False
    assert not bright.any()


def test_the_starter_is_not_taught_inside_an_ignored_box_of_the_same_class():
    family = registry.load("detector", "starter")
    detector = family(family.create(["person", "head"]), family.Options())
    maps = [torch.zeros(1, channels, 64 // s, 64 // s, requires_grad=True) for s in (8, 16, 32) for channels in (8, 4)]
    detector.label_loss(maps, [NONE], [np.array([[0.0, 0, 32, 64, 0, 1]])]).backward()
    person, head = maps[1].grad[0, 0], maps[1].grad[0, 3]
    assert (person > 0).all() and (head[:, :4] == 0).all() and (head[:, 4:] > 0).all()


def test_dropping_a_starter_class_leaves_the_others_as_they_were(data):
    family = registry.load("detector", "starter")
    model = family.resize(family.create(["person", "head", "face"]), 64, 64)
    model = replace(model, head={**model.head, "power": 0.5})  # so that an untrained model's scores pass the threshold
    samples = [Sample(cv2.imread(str(data.parent / "0.png")))]
    (every,), (one,) = (detections(each, samples) for each in (model, family.keep_classes(model, ["head"])))
    nearest = np.abs(one[:, None, :5] - every[every[:, 5] == 1][:, :5]).max(2).min(1)
    assert len(one) and (nearest < 1e-3).any()


@pytest.mark.parametrize(
    ("size", "kernel", "stride", "pad"), [(9, 5, 1, 2), (11, 5, 2, 2), (16, 3, 2, 1), (3, 7, 1, 3), (13, 3, 2, 0)]
)
def test_depthwise_gradients_are_torchs(size, kernel, stride, pad):
    torch.manual_seed(0)
    inputs = [
        torch.randn(*shape, requires_grad=True) for shape in ((2, 5, size, size + 3), (5, 1, kernel, kernel), (5,))
    ]
    ours = Depthwise.apply(*inputs, (stride,) * 2, (pad,) * 2)
    theirs = functional.conv2d(*inputs, stride, pad, groups=5)
    slope = torch.randn_like(theirs)
    for pair in zip(*(torch.autograd.grad(result, inputs, slope) for result in (ours, theirs)), strict=True):
        torch.testing.assert_close(*pair, atol=1e-4, rtol=1e-4)
