import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from common import model_of

import mot_cli
from mot_cli.contracts import registry
from mot_cli.core.errors import MotError
from mot_cli.core.model import MAIN
from mot_cli.core.preprocess import to_tensor
from mot_cli.engines import selection as engines
from mot_cli.engines.selection import open_engine
from mot_cli.graph.cost import macs, parameters
from mot_cli.graph.edit import with_shapes
from mot_cli.graph.rewrite import merge_branches
from mot_cli.metrics.ap import average_precision
from mot_cli.training.network import Network

NAMES = [name for name, plugin in registry.working("detector") if plugin.weights_url]
LOSSES = ["yolov3-mobilenetv3", "yolox-nano", "ppyoloe-s", "picodet-s"]
SIDE = 64
BOXES = np.array(
    [[[4, 6, 20, 36, 1, 0], [34, 30, 60, 50, 1, 1]], [[40, 3, 56, 33, 1, 0], [5, 38, 31, 58, 1, 1]]], float
)
NONE = np.empty((0, 6))


def pictures():
    """Two images, each with a red and a green block."""
    images = np.random.default_rng(0).integers(0, 60, (len(BOXES), SIDE, SIDE, 3), np.uint8)
    for image, boxes in zip(images, BOXES.astype(int), strict=True):
        for x1, y1, x2, y2, _, kind in boxes:
            image[y1:y2, x1:x2, 2 - kind] = 255
    return images


def data_set(count=80):
    Path("blocks").mkdir()
    notes = []
    for index in range(count):
        cv2.imwrite(f"blocks/{index}.png", pictures()[index % 2])
        for x1, y1, x2, y2, _, kind in BOXES[index % 2].tolist():
            notes.append({"image_id": index, "category_id": int(kind), "bbox": [x1, y1, x2 - x1, y2 - y1]})
    images = [{"id": index, "file_name": f"{index}.png"} for index in range(count)]
    kinds = [{"id": 0, "name": "person"}, {"id": 1, "name": "head"}]
    Path("blocks/set.json").write_text(json.dumps({"images": images, "annotations": notes, "categories": kinds}))
    return "blocks/set.json"


def start(name):
    family = registry.load("detector", name)
    model = family.resize(family.create(["person", "head"]), SIDE, SIDE)
    return family(model, family.Options())


def free_maps(detector, batch=1):
    graph = with_shapes(detector.model.graphs[MAIN])
    return [torch.full((batch, *graph.shapes[name][1:]), -0.1, requires_grad=True) for name in graph.outputs]


def precision(detector, maps):
    found = [
        detector.decode([values.detach().numpy()[[image]] for values in maps], 1e-4) for image in range(len(BOXES))
    ]
    return average_precision(found, list(BOXES))["AP50"]


def test_an_architecture_claims_no_graph_and_loads_no_layers_until_it_is_made():
    code = "import sys; from mot_cli.contracts import registry; "
    code += f"print({{registry.load('detector', name).assume(None) for name in {NAMES}}}, "
    code += "{'onnx', 'torch', 'mot_plugins.detectors.architectures.design'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{None} set()\n"


def test_the_registry_has_the_published_architectures():
    sizes = {"yolov3": "darknet53 mobilenetv3", "ppyoloe": "s", "yolox": "s nano", "picodet": "l s"}
    assert set(NAMES) >= {f"{family}-{size}" for family, names in sizes.items() for size in names.split()}


@pytest.mark.parametrize("name", NAMES)
def test_it_learns_and_is_pruned_quantized_and_tracked(name, monkeypatch):
    monkeypatch.setattr(engines.OpenVino, "missing", lambda: "it takes long to compile")
    detector = start(name)
    network, images = Network(detector.model.graphs[MAIN]), to_tensor(pictures(), detector.model.preprocess)
    statistics = network.learn_statistics()
    # Wide layers sum more steps of one sign, so they take smaller ones.
    groups = [{"params": [weight], "lr": 0.05 / max(weight[0].numel(), 25) ** 0.5} for weight in network.parameters()]
    optimizer = torch.optim.Adam(groups, betas=(0.5, 0.99), fused=True)
    history = []
    while len(history) < 100 and max(history, default=0) < 0.7:
        maps = network(torch.from_numpy(images))
        history.append(precision(detector, maps))
        optimizer.zero_grad()
        detector.label_loss(maps, list(BOXES), [NONE, NONE]).backward()
        optimizer.step()
    assert history[0] < 0.3 and history[-1] >= 0.7

    learnt = detector.model.with_graph(network.export(network.weights | statistics).SerializeToString())
    del network, optimizer, groups, maps
    Path("learnt.mot").write_bytes(learnt.to_bytes())
    quick = {"strategy": "uniform", "criterion": "l1", "recovery": "none"}
    record = mot_cli.prune(model="learnt.mot", data=data_set(), labels=True, ratio=0.75, **quick)
    assert macs(model_of(record).graphs[MAIN]) < 0.4 * macs(learnt.graphs[MAIN])
    record = mot_cli.quantize(record, method="ptq", calibrator="minmax", correction="none", images=2)
    assert (model_of(record).precision, model_of(record).detector) == ("int8", name)
    record = mot_cli.track(record, source="blocks", frames="1:3", fps=10, engine="onnxruntime", allow_drift=True)
    assert record["frames"] == [1, 3] and record["tracks"]


@pytest.mark.parametrize("progress", [0, 0.5, 1])
@pytest.mark.parametrize("name", LOSSES)
def test_each_stage_of_a_loss_leads_to_the_labels(name, progress):
    detector = start(name)
    detector.progress, maps = progress, free_maps(detector, len(BOXES))
    optimizer = torch.optim.Adam(maps, fused=True)
    for step in range(50):
        optimizer.param_groups[0]["lr"] = 0.4 * (1 - step / 50)
        optimizer.zero_grad()
        detector.label_loss(maps, list(BOXES), [NONE, NONE]).backward()
        optimizer.step()
    assert precision(detector, maps) > 0.99


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_spares_ignored_regions_and_survives_odd_batches(name):
    detector = start(name)
    maps = free_maps(detector)
    everywhere = np.array([[-1e4, -1e4, 1e4, 1e4, 0, kind] for kind in (0, 1)])
    assert detector.label_loss(maps, [NONE], [everywhere]) == 0 < detector.label_loss(maps, [NONE], [NONE])
    odd = np.array(
        [[7, 7, 9, 9, 1, 0], [7, 7, 9, 9, 1, 1], [-500, -500, 900, 900, 1, 0], [200, 200, 230, 230, 1, 1]], float
    )
    for detector.progress in (0, 1):
        wild = [
            (300 * torch.randn(2, *values.shape[1:], generator=torch.manual_seed(0))).requires_grad_()
            for values in maps
        ]
        detector.label_loss(wild, [odd, NONE], [NONE, odd]).backward()
        assert all(values.grad.isfinite().all() for values in wild)


def test_train_makes_one_and_merges_its_branches(monkeypatch):
    family, seen = registry.load("detector", "ppyoloe-s"), []
    loss = family.loss
    monkeypatch.setattr(family, "loss", lambda self, *given: seen.append(self.progress) or loss(self, *given))
    model = model_of(mot_cli.train(architecture="ppyoloe-s", data=data_set(10), steps=2, batch=2, size=SIDE))
    assert seen == [0, 0.5]
    assert model.detector == "ppyoloe-s"
    assert parameters(model.graphs[MAIN]) < 0.98 * parameters(start("ppyoloe-s").model.graphs[MAIN])
    with pytest.raises(MotError, match=r"no ImageNet backbone.*mot pull yolox-s"):
        mot_cli.train(architecture="yolox-s", data="blocks/set.json", pretrained=True)


def test_merged_branches_compute_the_same():
    graph, random = with_shapes(start("ppyoloe-s").model.graphs[MAIN]), np.random.default_rng(0)
    for name, value in graph.constants.items():
        if name.endswith((".bn.weight", ".bn.bias", "_mean", "_var")):
            graph.constants[name] = random.uniform(0.3, 0.9, value.shape).astype(np.float32)
    image, count = random.random((1, 3, SIDE, SIDE), np.float32), len(graph.nodes)
    before = open_engine(graph.to_bytes())(image)
    merge_branches(graph)
    assert len(graph.nodes) == count - 11 * 4
    for ours, theirs in zip(open_engine(graph.to_bytes())(image), before, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
