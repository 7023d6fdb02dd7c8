"""Identities from labels to training, and embeddings from a detector to a tracker."""

import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
from common import model_of
from mot_plugins.detectors.fairmot import networks
from mot_plugins.targets.kv260 import engine

import mot_cli
from mot_cli.contracts import registry
from mot_cli.core.arrays import BOX_CLASS, CLASS, IDENTITY, X1
from mot_cli.core.errors import MotError
from mot_cli.core.model import MAIN, Model, Preprocess
from mot_cli.core.spans import WHOLE
from mot_cli.core.table import Table
from mot_cli.formats.boxes import only_classes
from mot_cli.graph.cost import macs
from mot_cli.graph.edit import Graph
from mot_cli.training import checkpoints
from mot_cli.training.augment import Collage
from mot_cli.training.corpus import Corpus
from mot_cli.training.data import find_data
from mot_cli.workspace.cache import Cache

CLASSES = ["person", "head"]
QUICK = {"size": 96, "crop": 64, "batch": 4, "zoom": 1}
PTQ = {"method": "ptq", "images": 4, "max_drop": 1}
FRAMES, RED, GREEN = 40, 70, 5


def sequence(folder):
    """A red and a green person with white heads walk past each other."""
    random, bodies, heads = np.random.default_rng(0), [], []
    for part in "img1", "gt":
        (folder / part).mkdir(parents=True)
    for frame in range(1, FRAMES + 1):
        image = cv2.resize(random.integers(0, 90, (8, 12, 3), np.uint8), (96, 64))
        for who, x, y, colour in (RED, 2 * frame, 2, (0, 0, 255)), (GREEN, 80 - 2 * frame, 34, (0, 255, 0)):
            image[y : y + 28, x : x + 16], image[y : y + 10, x + 3 : x + 13] = colour, 255
            bodies.append(f"{frame},{who},{x},{y},16,28,1,1,1\n")
            heads.append(f"{frame},{who},{x + 3},{y},10,10,1,1,1\n")
        cv2.imwrite(str(folder / f"img1/{frame:06}.png"), image)
    (folder / "gt/gt.txt").write_text("".join(bodies))
    (folder / "gt/gt_head.txt").write_text("".join(heads))
    info = f"name=walk\nimDir=img1\nframeRate=25\nseqLength={FRAMES}\nimWidth=96\nimHeight=64\nimExt=.png\n"
    (folder / "seqinfo.ini").write_text(f"[Sequence]\n{info}")
    return folder


def table(record, field="detections"):
    return Table.from_bytes(Cache().get(record[field]))


def assert_compiles(record):
    model = model_of(record)
    assert model.precision == "int8"
    assert engine.design(model.graphs[MAIN], [np.zeros((1, 3, 64, 96), np.float32)]).facts


def contrast(detections):
    """How much more alike one person's embeddings are than two people's."""
    sure = only_classes(detections, ["person"])
    sure = sure.take(sure.rows[:, 5] > 0.3)
    upper, vectors = sure.rows[:, 1] < 18, sure.embeddings.astype(float)
    cosines, same = vectors @ vectors.T, upper == upper[:, None]
    return cosines[same].mean() - cosines[~same].mean()


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    return sequence(tmp_path_factory.mktemp("data") / "walk")


@pytest.fixture(scope="module")
def light(walk, tmp_path_factory):
    folder = tmp_path_factory.mktemp("light")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOT_CACHE_DIR", str(folder / "cache"))
        patch.chdir(folder)
        record = mot_cli.train(architecture="fairmot-light", data=walk, val=walk, steps=80, rate=0.03, **QUICK)
        mot_cli.export(record, output=folder / "light.mot")
    return folder / "light.mot"


def test_ids_are_numbered_within_each_class_and_folder(walk, tmp_path):
    corpus = Corpus(Preprocess(96, 64), 1, 2, None, tmp_path, identities=True)
    corpus.add(find_data(walk, WHOLE, CLASSES, True), hold_out=False)
    made = Collage(corpus.draw, corpus.steps, (96, 64), 1, np.random.default_rng(0))
    assert made.labels.shape[1] == IDENTITY + 1 and set(made.labels[:, IDENTITY]) == {0, 1}

    lines = "1 9 0.2 0.5 0.2 0.8\n1 -1 0.7 0.5 0.2 0.8\n"
    for name, text in ("a/1", lines), ("a/2", lines), ("b/1", lines), ("b/2", None):
        for root in "images", "labels_with_ids":
            Path("jde", root, name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(f"jde/images/{name}.png", np.zeros((64, 96, 3), np.uint8))
        if text:
            Path(f"jde/labels_with_ids/{name}.txt").write_text(text)
    corpus.add(find_data(Path("jde"), WHOLE, CLASSES, True), hold_out=False)
    assert [picture.labels[:, IDENTITY].tolist() for picture in corpus.learn[1]] == [[2, -1], [2, -1], [3, -1], []]
    assert list(map(len, corpus.identities)) == [4, 2]


def test_a_killed_run_goes_on_with_its_classifiers(walk, monkeypatch):
    settings = {"architecture": "fairmot-light", "data": walk, "steps": 3, "freeze": 30, **QUICK}
    whole, save = mot_cli.train(**settings), checkpoints.save

    def dying(state, path):
        save(state, path)
        if state["done"] == 2:
            raise KeyboardInterrupt

    monkeypatch.setenv("MOT_CACHE_DIR", "other")
    monkeypatch.setattr(checkpoints, "SAVE_EVERY_SECONDS", 0)
    monkeypatch.setattr(checkpoints, "save", dying)
    with pytest.raises(KeyboardInterrupt):
        mot_cli.train(**settings)
    assert mot_cli.train(**settings)["model"] == whole["model"]


@pytest.mark.parametrize("tiles", [1, 2])
def test_embeddings_tell_people_apart_and_stay_with_their_boxes(light, walk, tiles):
    both = table(mot_cli.detect(source=walk, model=light, tiles=tiles))
    assert both.embeddings.shape == (len(both.rows), 128) and both.embeddings.dtype == np.float16
    np.testing.assert_allclose(np.linalg.norm(both.embeddings.astype(float), axis=1), 1, atol=0.01)
    assert tiles > 1 or contrast(both) > 0.5
    kept = only_classes(both, ["head"]).between(3, 3).as_detected(3)
    alone = table(mot_cli.detect(source=walk, model=light, tiles=tiles, classes="head", frames="3:3")).as_detected(3)
    assert len(kept) >= 2 and not kept[:, BOX_CLASS].any()
    np.testing.assert_allclose(alone[alone[:, X1].argsort()], kept[kept[:, X1].argsort()], atol=0.01)


def test_the_tracker_gets_the_same_embeddings_live_and_from_a_pipe(light, walk, monkeypatch):
    jde, given = registry.load("tracker", "jde"), []
    advance = jde.advance

    def spy(tracker, boxes, elapsed):
        if len(boxes):
            given.append(tracker.embeddings)
        return advance(tracker, boxes, elapsed)

    monkeypatch.setattr(jde, "advance", spy)
    live = mot_cli.track(source=walk, model=light, tracker="jde", min_score=0.3, detect_rate="all")
    assert np.array_equal(np.vstack(given), table(live).embeddings)
    monkeypatch.setenv("MOT_CACHE_DIR", "other")
    given.clear()
    piped = mot_cli.track(mot_cli.detect(source=walk, model=light), tracker="jde", min_score=0.3)
    assert np.array_equal(np.vstack(given), table(piped).embeddings)
    tracks = table(piped, "tracks")
    assert piped["tracks"] == live["tracks"] and tracks.embeddings is None and set(tracks.rows[:, CLASS]) == {0, 1}


def test_a_bundle_tracks_by_embeddings_as_the_host_does(light, walk):
    """Given embeddings, only they find a lost track again; so `max_cost=0` shows whether a bundle passes them on."""
    gap = sequence(Path("gap"))
    for frame in range(12, 16):
        cv2.imwrite(str(gap / f"img1/{frame:06}.png"), np.full((64, 96, 3), 45, np.uint8))
    settings = {"source": gap, "model": light, "classes": "person", "tracker": "jde", "min_score": 0.3}
    mot_cli.track(**settings, output="found.txt")
    mot_cli.deploy(mot_cli.track(**settings, max_cost=0, output="lost.txt"), target="cpu", output="bundle")
    subprocess.run(["bundle/run", gap, "-o", "bundle.txt"], check=True)
    found, lost, bundled = (np.loadtxt(f"{name}.txt", delimiter=",") for name in ("found", "lost", "bundle"))
    assert found[:, 1].max() < lost[:, 1].max()
    np.testing.assert_allclose(bundled, lost, atol=0.02)


def test_pruning_on_labels_and_int8_keep_the_embeddings(light, walk):
    pruned = mot_cli.prune(model=light, data=walk, ratio=0.25, strategy="uniform", labels=True, effort=0.02)
    assert macs(model_of(pruned).graphs[MAIN]) < 0.8 * macs(Model.from_bytes(light.read_bytes()).graphs[MAIN])
    small = mot_cli.quantize(pruned, target="kv260", **PTQ)
    assert_compiles(small)
    assert contrast(table(mot_cli.detect(small, source=walk, engine="onnxruntime"))) > 0.5


def test_a_narrow_dla34_trains_prunes_and_compiles_for_the_kv260(walk, monkeypatch):
    monkeypatch.setattr(networks, "DLA34", [(depth, 16) for depth, _ in networks.DLA34])
    monkeypatch.setattr(networks, "DLA_HEAD", 32)
    record = mot_cli.train(architecture="fairmot-dla34", data=walk, steps=2, **QUICK)
    pruned = mot_cli.prune(record, ratio=0.5, strategy="uniform", criterion="l2", recovery="none", labels=True)
    assert macs(model_of(pruned).graphs[MAIN]) < 0.8 * macs(model_of(record).graphs[MAIN])
    assert_compiles(mot_cli.quantize(pruned, target="kv260", correction="none", **PTQ))


def test_dla34_has_the_published_backbone():
    family = registry.load("detector", "fairmot-dla34")
    graph = Graph(family.create(["face", "person"]).graphs[MAIN])
    learnt = [name for name in graph.constants if name.endswith(("weight", "bias"))]
    backbone = sum(graph.constants[name].size for name in learnt if name.startswith(("base", "level")))
    assert backbone + 513 * 1000 == 15_742_104  # with ImageNet's classifier, as published
    assert [graph.shapes[name] for name in graph.outputs] == [(1, width, 152, 272) for width in (2, 4, 4, 128)]
    with pytest.raises(MotError, match="no ImageNet backbone"):
        family.create(["person"], pretrained=True)
