import numpy as np
import pytest
import torch
from exports import picture, run
from test_families import FAMILIES, imported

from mot_cli.contracts import registry
from mot_cli.core.model import MAIN
from mot_cli.metrics.ap import average_precision

LABELS = np.array([[10, 8, 30, 56, 1, 0], [50, 20, 90, 50, 1, 2], [41, 41, 47, 47, 1, 1]], float)
NONE = np.empty((0, 6))


def start(name, folder):
    model = imported(name, folder)
    family = registry.load("detector", model.detector)
    maps = [torch.tensor(values, requires_grad=True) for values in run(model.graphs[MAIN], picture())]
    return family(model, family.Options()), maps


def descend(maps, loss, steps=120):
    optimizer = torch.optim.Adam(maps, 0.2)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 0.3 * (1 - step / steps)
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()


def decode(detector, maps, least=0.01):
    return detector.decode([values.detach().numpy() for values in maps], least)


@pytest.mark.parametrize("name", FAMILIES)
def test_labels_are_learnt_and_then_distilled(name, tmp_path):
    detector, teacher = start(name, tmp_path)
    student = [values.detach().clone().requires_grad_() for values in teacher]
    assert average_precision([decode(detector, student)], [LABELS])["AP50"] < 0.3
    descend(teacher, lambda: detector.label_loss(teacher, [LABELS], [NONE]))
    assert average_precision([decode(detector, teacher)], [LABELS])["AP50"] > 0.99
    assert detector.distillation_loss(teacher, teacher).item() == pytest.approx(0, abs=1e-3)
    descend(student, lambda: detector.distillation_loss(student, teacher))
    assert average_precision([decode(detector, student)], [LABELS])["AP50"] > 0.99


def test_ignored_regions_are_not_taught_as_background(tmp_path):
    detector, maps = start("yolox", tmp_path)
    everywhere = np.array([[-1e4, -1e4, 1e4, 1e4, 0, kind] for kind in range(len(detector.model.classes))])
    assert detector.label_loss(maps, [NONE], [everywhere]) == 0 < detector.label_loss(maps, [NONE], [NONE])
    assert detector.label_loss(maps, [LABELS], [everywhere]) > 0
    assert detector.label_loss(maps, [NONE], [everywhere[:1]]) > 0  # a region hides only its own class


@pytest.mark.parametrize("name", FAMILIES)
def test_losses_stay_finite_on_a_batch_of_wild_crops(name, tmp_path):
    detector, maps = start(name, tmp_path)
    crops = [values.detach()[..., : values.shape[2] // 2, : values.shape[3] // 3] for values in maps]
    wild = [torch.cat([200 * values, -200 * values]).requires_grad_() for values in crops]
    tame = [torch.cat([values, values]) for values in crops]
    (detector.distillation_loss(wild, tame) + detector.label_loss(wild, [LABELS, NONE], [NONE, LABELS])).backward()
    assert all(values.grad.isfinite().all() for values in wild)
