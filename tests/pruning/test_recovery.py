from dataclasses import replace

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from random_graphs import BLOCKS, SIDE, Builder, network

from mot_cli.api import MAIN, Job, Model, Preprocess
from mot_cli.api.arrays import Footage, Sample
from mot_cli.api.detection import Detector
from mot_cli.api.pruning import Channels, Survey, ready_to_refit, refit, trim_kernels, use_relu, with_batch_norm
from mot_cli.api.training import Lessons, Network, recover
from mot_cli.engines.selection import open_engine

IMAGES = np.random.default_rng(0).normal(size=(24, 3, SIDE, SIDE)).astype(np.float32)


class Blind(Detector):
    def decode(self, maps, min_score=0.01):
        return np.zeros((0, 6))


def job_for(graph, samples=None, size=SIDE):
    model = Model("blind", {MAIN: graph}, Preprocess(size, size, mean=(127,) * 3, std=(64,) * 3), ("thing",))
    noise = [Sample(image) for image in np.random.default_rng(0).integers(0, 256, (8, size, size, 3), np.uint8)]
    return Job(model, model, Blind, [Footage("noise", samples or noise, [], True)], bool(samples), 0, None, None)


def run(graph, images=IMAGES):
    engine = open_engine(graph if isinstance(graph, bytes) else graph.SerializeToString())
    return np.stack([np.concatenate([level.ravel() for level in engine(image[None])]) for image in images])


def error(graph, wanted):
    return np.linalg.norm(run(graph) - run(wanted)) / np.linalg.norm(run(wanted) - run(wanted).mean(0))


def survey_of(graph):
    return Survey(Channels(graph), Blind(None, None), torch.from_numpy(IMAGES), 0)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(BLOCKS), min_size=1, max_size=5), st.integers(0, 2**16))
def test_a_network_computes_its_graph_for_any_batch(blocks, seed):
    graph = network(blocks, seed)
    maps = Network(graph)(torch.from_numpy(IMAGES[:3]))
    found = torch.cat([level.flatten(1) for level in maps], 1).detach().numpy()
    np.testing.assert_allclose(found, run(graph, IMAGES[:3]), rtol=1e-3, atol=1e-4)


def test_a_network_takes_other_sizes_through_a_shuffle():
    build = Builder(0)
    graph = build.finish(build.resize(build.shuffle(build.conv("image"))))
    assert Network(graph)(torch.zeros(2, 3, 12, 20))[0].shape[2:] == (12, 20)


def test_wrappers_change_the_result_and_not_the_exported_weights():
    build = Builder(0)
    gated = build.silu("image")
    graph = build.finish(gated)
    net = Network(graph)
    net.wrap(build.graph.nodes[1].output[0], torch.zeros_like)  # the sigmoid, which is otherwise fused away
    net.wrap(next(iter(net.weights)), lambda weight: weight * 2)
    assert not net(torch.from_numpy(IMAGES))[0].any()
    assert net.export().SerializeToString() == graph


def test_training_is_repeatable_and_recovers_a_damaged_graph():
    graph = network(["silu", "residual"], 0)
    job = job_for(graph)

    def trained():
        net = Network(graph)
        with torch.no_grad():
            next(iter(net.weights.values()))[:2] *= -1
        damaged = net.export()
        recover(net, Lessons(job, job.model), 60, 0.02)
        return damaged, net.export()

    (damaged, first), (_, second) = trained(), trained()
    assert first == second
    assert error(first, graph) ** 2 < error(damaged, graph) ** 2 / 4


def test_labels_follow_their_objects_into_mosaics():
    image = np.zeros((96, 128, 3), np.uint8)
    image[20:50, 30:50] = 255
    job = job_for(network([], 0), [Sample(image, np.array([[30.0, 20, 50, 50, 1, 0]]), np.zeros((0, 6)))], size=128)
    job = replace(job, model=(model := replace(job.model, preprocess=Preprocess(128, 128, padding=0))), original=model)
    batch = Lessons(job, model).batch(30)
    assert sum(len(lesson.labels) for lesson in batch) > 60
    for lesson in batch:
        unexplained = lesson.image[..., 0] > 100
        for x1, y1, x2, y2 in lesson.labels[:, :4].round().astype(int):
            assert unexplained[y1:y2, x1:x2].mean() > 0.85
        for x1, y1, x2, y2 in np.concatenate([lesson.labels, lesson.ignored])[:, :4].round().astype(int):
            unexplained[max(0, y1 - 1) : y2 + 1, max(0, x1 - 1) : x2 + 1] = False
        assert not unexplained.any()


def test_a_repeated_channel_goes_first_and_the_refit_makes_up_for_it():
    build = Builder(0)
    weight, bias = build.values(6, 3, 3, 3), np.abs(build.values(6))
    weight[4], bias[4] = 5 * weight[1], 5 * bias[1]  # the largest filter, which a norm would keep
    graph = build.finish(build.conv(build.add("Relu", build.add("Conv", "image", weight, bias)), kernel=3))
    survey = survey_of(graph)
    (ranking,) = survey.rankings()
    assert ranking.order[0] in (1, 4)
    cut = survey.channels.keep([ranking.best(5)]).to_bytes()
    assert error(cut, graph) > 0.1
    assert error(refit(cut, survey, [ranking.best(5)]).export(), graph) < 0.02


def test_rewrites_are_refitted_even_where_a_plain_relu_would_be_dead():
    build = Builder(0)
    weight = np.pad(build.values(8, 3, 3, 3), [(0, 0), (0, 0), (1, 1), (1, 1)]) / 2
    x = build.add("Conv", "image", weight, np.full(8, -3.5, np.float32), pads=[2] * 4)
    graph = build.finish(build.conv(build.add("Mul", x, build.add("Sigmoid", x)), kernel=1))
    survey, whole = survey_of(graph), [np.arange(8)]
    cheap = survey.channels.keep(whole)
    assert use_relu(cheap) and trim_kernels(cheap)
    assert [node.op_type for node in cheap.nodes] == ["Conv", "Relu", "Conv"]
    assert cheap.weights(cheap.nodes[0])[0].shape == (8, 3, 3, 3)
    assert error(refit(cheap.to_bytes(), survey, whole).export(), graph) < 0.3


def test_varied_lessons_change_the_light_for_the_student_alone():
    job = job_for(graph := network([], 0), size=SIDE)
    for footage in job.data:
        for sample in footage.learn:
            sample.image[:] = 120
    job = replace(job, data=[replace(job.data[0], one_scene=False)])
    lessons, teacher = Lessons(job, job.model, varied=True), open_engine(graph)
    batch = lessons.batch(40)
    as_seen = [np.allclose(teacher(lessons.inputs([one]).numpy())[0], one.maps[0]) for one in batch]
    assert 2 <= sum(as_seen) <= 25
    assert all((sample.image == 120).all() for sample in job.data[0].learn)


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(BLOCKS), min_size=1, max_size=4), st.integers(0, 2**16))
def test_batch_norm_is_put_back_and_folded_again_without_a_change(blocks, seed):
    graph = ready_to_refit(network(blocks, seed))
    normed = with_batch_norm(graph, torch.from_numpy(IMAGES)).export().SerializeToString()
    folded = ready_to_refit(normed)
    counts = [each.count(b"BatchNormalization") for each in (graph, normed, folded)]
    assert counts[0] == counts[2] < counts[1]
    np.testing.assert_allclose(run(folded, IMAGES[:3]), run(graph, IMAGES[:3]), rtol=1e-3, atol=1e-3)
