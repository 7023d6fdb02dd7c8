from dataclasses import replace

import numpy as np
import pytest
import torch
from small_jobs import error, job_for, network, outputs

from mot_cli.api import Int8Rules
from mot_cli.api.quantization import ptq
from mot_cli.compression.quantization.qat import FakeQuantized


@pytest.mark.parametrize("symmetric", [True, False])
def test_the_trained_model_and_the_exported_one_agree(symmetric):
    blocks = ["silu", "residual", "shuffle", "squeeze_excite", "prelu", "transposed", "batch_norm"]
    start = ptq(job_for(network(blocks, 0), Int8Rules(symmetric)), images=8)
    student = FakeQuantized(start, moving_steps=10).train()
    optimizer = torch.optim.Adam(student.weights.values(), 0.003)
    images = torch.from_numpy(start.tensors[:, 0])
    for _ in range(12):
        optimizer.zero_grad()
        sum(level.square().mean() for level in student(images)).backward()
        optimizer.step()
    trained = torch.cat([level.flatten(1) for level in student.eval()(images)], 1).detach().numpy()
    exported = outputs(replace(start, scheme=student.scheme()).model(), start.tensors)

    assert error(exported, outputs(start.model(), start.tensors)) > 0.1
    assert student.scheme().ranges != start.scheme.ranges
    assert np.isclose(exported, trained, atol=1e-5).mean() > 0.98  # a sum that falls on a tie may round either way
    assert error(exported, trained) < 0.003


def test_ranges_follow_a_moving_average_and_then_stand_still():
    start = ptq(job_for(network(["residual"], 0)), images=8)
    student = FakeQuantized(start, moving_steps=2).train()
    point, reaches = start.layout.points[1], []
    for _ in range(3):
        student(torch.from_numpy(start.tensors[:, 0]) * 3)
        reaches.append(student.ranges[point][1])
    assert start.scheme.ranges[point][1] < reaches[0] < reaches[1] == reaches[2] < start.scheme.ranges[point][1] * 1.1
    assert all(student.ranges[name] == start.scheme.ranges[name] for name in start.pinned)
