import json

import cv2
import numpy as np
import pytest
import torch
from mot_plugins.detectors.mtcnn import lite, mining, training
from mot_plugins.detectors.mtcnn.labelled_images import LabelledImages, lattice
from mot_plugins.detectors.mtcnn.variation import Chance, plain_crops

import mot_cli
from mot_cli.contracts import registry
from mot_cli.core.errors import MotError
from mot_cli.core.model import Model
from mot_cli.core.samples import Sample
from mot_cli.engines.selection import open_engine
from mot_cli.graph.cost import parameters
from mot_cli.graph.edit import Graph
from mot_cli.training import cascade, checkpoints, corpus
from mot_cli.training.averaging import AveragedWeights
from mot_cli.training.loop import Trainer
from mot_cli.training.network import Network
from mot_cli.workspace.cache import Cache

CPU = torch.device("cpu")
PAPER = {"pnet": 1846, "rnet": 79174, "onet": 116182}
TINY = {"architecture": "mtcnn-lite", "steps": 4, "batch": 2}


@pytest.fixture(autouse=True)
def few_windows(monkeypatch):
    monkeypatch.setattr(training, "CHECKED", 32)
    monkeypatch.setattr(training, "MIN_DRAWN", 64)


def scene(seed):
    """A white block on dark noise."""
    random = np.random.default_rng(seed)
    image = cv2.resize(random.integers(0, 110, (20, 24, 3), np.uint8), (120, 100))
    x, y, height = map(int, (*random.integers(12, 50, 2), random.integers(26, 40)))
    width = round(0.8 * height)
    image[y : y + height, x : x + width] = 255
    return Sample(image, np.array([[x, y, x + width, y + height, 1, 0]], float), np.zeros((0, 6)))


@pytest.fixture
def data(tmp_path):
    images, notes = [], []
    for index in range(30):
        sample = scene(index)
        cv2.imwrite(str(tmp_path / f"{index}.png"), sample.image)
        x1, y1, x2, y2 = sample.labels[0, :4]
        images.append({"id": index, "file_name": f"{index}.png"})
        notes.append({"image_id": index, "category_id": 1, "bbox": [x1, y1, x2 - x1, y2 - y1]})
    content = {"images": images, "annotations": notes, "categories": [{"id": 1, "name": "face"}]}
    (tmp_path / "set.json").write_text(json.dumps(content))
    return tmp_path / "set.json"


def model_of(record):
    return Model.from_bytes(Cache().get(record["model"]))


def shipped():
    return Model.from_bytes(registry.load("detector", "mtcnn-lite").packaged().read_bytes())


def chance():
    return Chance(torch.Generator().manual_seed(0))


@pytest.mark.parametrize(("variant", "gated"), [(None, "rnet onet"), ("no-se", ""), ("full-se", "pnet rnet onet")])
def test_each_variant_is_within_the_papers_parameters(variant, gated):
    graphs = lite.create(["face"], 0, False, variant).graphs
    assert all(parameters(graphs[name]) <= most for name, most in PAPER.items())
    assert [
        name for name in graphs if any(node.op_type == "Mul" for node in Graph(graphs[name]).nodes)
    ] == gated.split()


@pytest.mark.parametrize("variant", ["no-se", "full-se"])
def test_a_cell_of_a_frame_equals_its_window_alone(variant):
    network = Network(lite.create(["face"], 1, False, variant).graphs["pnet"])
    frame = torch.randn(1, 3, 30, 40, generator=torch.Generator().manual_seed(0))
    windows = frame.unfold(2, 12, 2).unfold(3, 12, 2)[0].permute(1, 2, 0, 3, 4).flatten(0, 1)
    for whole, alone in zip(network(frame), network(windows), strict=True):
        assert alone.std(0).min() > 1e-4
        torch.testing.assert_close(whole[0].flatten(1).T, alone.flatten(1))


def test_folding_the_batch_norms_keeps_the_outputs_and_any_batch():
    average = AveragedWeights(Network(lite.create(["face"], 0, False).graphs["rnet"]))
    crops = torch.randn(5, 3, 24, 24, generator=torch.Generator().manual_seed(0))
    average.network(3 * crops + 1)  # moves the statistics
    folded = average.graph(average.values)
    assert not any(node.op_type == "BatchNormalization" for node in Graph(folded).nodes)
    unfolded = Network(average.network.export(average.values))(crops)
    for ours, theirs in zip(open_engine(folded)(crops.numpy()), unfolded, strict=True):
        np.testing.assert_allclose(ours, theirs.detach(), atol=1e-5)


def test_an_upright_window_is_its_pixels_in_rgb():
    sample = scene(0)
    windows = torch.tensor([[1, 22, 42, 24, 24, 0], [1, 22, 42, -24, 24, 0.0]])
    upright, mirrored = LabelledImages([scene(1), sample], CPU).cut(windows, lattice(24, CPU), 0).numpy()
    np.testing.assert_allclose(upright, sample.image[30:54, 10:34, ::-1], atol=0.01)
    np.testing.assert_allclose(mirrored, upright[:, ::-1], atol=0.01)


def test_offsets_lead_to_the_face_in_any_pose_and_follow_the_iou_rules():
    labelled = LabelledImages([scene(seed) for seed in range(4)], CPU)
    for rows, (least, most) in zip(
        mining.faces_and_parts(labelled, 48, 200, chance()), [(0.65, 1), (0.4, 0.65)], strict=True
    ):
        low, high = rows[:, -4:-2], rows[:, -2:] + 1
        side, centre = (high - low).amax(1, keepdim=True), (low + high) / 2
        common = ((centre + side / 2).clamp(max=1) - (centre - side / 2).clamp(min=0)).prod(1)
        overlap = common / (1 + side[:, 0] ** 2 - common)
        assert len(rows) > 20 and least - 1e-5 <= overlap.min() and overlap.max() <= most + 1e-5
        whole = ((low > 0) & (high < 1)).all(1)
        for crop, middle in zip(plain_crops(labelled, rows[whole, :6], 48), centre[whole], strict=True):
            assert np.abs(np.argwhere(crop[..., 0].numpy() > 180).mean(0)[::-1] + 0.5 - 48 * middle.numpy()).max() < 2


def test_negatives_keep_clear_of_faces_and_of_ignored_regions():
    face, crowd = np.array([[10, 10, 50, 50, 1, 0.0]]), np.array([[60, 0, 120, 100, 0, 0.0]])
    labelled = LabelledImages([Sample(scene(0).image, face, crowd), Sample(scene(1).image, face[:0])], CPU)
    on_face, aside, in_crowd, outside = ([x, 30, 40, 40, 0.0] for x in (48, 55, 90, -5))
    windows = torch.tensor([[0, *on_face], [0, *aside], [0, *in_crowd], [0, *outside], [1, *on_face], [1, *in_crowd]])
    assert labelled.is_background(windows, mining.NEGATIVE).tolist() == [False, True, False, False, True, True]


def test_hard_negatives_are_what_the_networks_before_take_for_faces():
    def redness(crops):
        return crops[..., 0].mean((1, 2)), torch.zeros(len(crops), 4)

    def scanning(tiles):
        odds = torch.nn.functional.avg_pool2d(tiles[..., 0], 12, 2)
        return odds, torch.zeros(len(tiles), 4, *odds.shape[1:])

    labelled = LabelledImages([scene(seed) for seed in range(4)], CPU)
    found = mining.hard_negatives(labelled, [(scanning, 12), (redness, 24)], 200, chance())
    anywhere, proposed, passed = (redness(plain_crops(labelled, some, 12))[0].mean() for some in found)
    assert anywhere + 10 < proposed < passed - 10
    assert all(labelled.label(some)[0].max() < mining.NEGATIVE for some in found)


def test_a_teachers_scores_soften_the_targets():
    samples, model, truths = [scene(seed) for seed in range(4)], shipped(), []
    for teacher in (None, model):
        teaching = training.FaceTraining(samples, teacher, CPU)
        teaching.load(samples)
        truths.append(next(teaching.batches(model, "rnet", 1, 2, torch.Generator().manual_seed(0)))[1][:, 0])
    assert truths[0].round().tolist() == [1] * 20 + [0] * 44
    assert 0.1 < (truths[0] - truths[1]).abs().max() <= training.TEACHER_SHARE


def test_a_cascade_learns_from_nothing(data, monkeypatch):
    monkeypatch.setattr(cascade, "ROUND", 40)
    model = model_of(mot_cli.train(architecture="mtcnn-lite", data=data, steps=80, batch=2))
    assert model.lineage[-1]["accuracy"]["held out"]["AP50"] > 0.9
    assert list(model.lineage[-1]["facts"]["best step"]) == ["pnet", "rnet", "onet"]


def test_a_killed_cascade_goes_on_to_the_same_weights(data, monkeypatch, capsys):
    monkeypatch.setattr(cascade, "ROUND", 2)
    monkeypatch.setattr(checkpoints, "SAVE_EVERY_SECONDS", 0)
    monkeypatch.setattr(corpus, "PORTION_PIXELS", 100_000)  # so that each round has other images
    steps = iter(range(1000))
    monkeypatch.setattr(training.FaceTraining, "scores", lambda *_: {"later is better": next(steps)})
    whole = mot_cli.train(data=data, **TINY)
    monkeypatch.setenv("MOT_CACHE_DIR", "other")
    step, taken = Trainer._step, []

    def dying(run, *batch):
        taken.append((run.loss.args[0], run.done))
        if len(taken) == 8:
            raise KeyboardInterrupt
        return step(run, *batch)

    monkeypatch.setattr(Trainer, "_step", dying)
    with pytest.raises(KeyboardInterrupt):
        mot_cli.train(data=data, **TINY)
    assert mot_cli.train(data=data, **TINY)["model"] == whole["model"]
    assert taken[7:9] == [("rnet", 3), ("rnet", 2)] and "from step 6 of 12" in capsys.readouterr().err


def test_the_original_is_fine_tuned(shared, data):
    original = mot_cli.import_model(shared / "models/mtcnn")
    before, after = model_of(original), model_of(mot_cli.train(original, data=data, steps=5, batch=2))
    assert after.detector == "mtcnn" and all(after.graphs[name] != before.graphs[name] for name in PAPER)
    assert all(step > 0 for step in after.lineage[-1]["facts"]["best step"].values())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"variant": "se"}, "no-se"),
        ({"crop": 64}, "leave out --crop"),
        ({"pretrained": True}, "no ImageNet backbone"),
        ({"classes": "face,head"}, "learns one class"),
        ({"architecture": "starter", "variant": "no-se"}, "has no variants"),
        ({"architecture": None, "model": "mtcnn-lite", "variant": "no-se"}, "--variant is for an architecture"),
    ],
)
def test_what_cannot_apply_is_refused(data, settings, message):
    with pytest.raises(MotError, match=message):
        mot_cli.train(data=data, **TINY | settings)
