"""The labels as a step of the compressing stages, in the report, and on their way through CVAT."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from common import write

import mot_cli
from mot_cli.api import Compressor, Outcome
from mot_cli.compression.committee import labelling, members
from mot_cli.contracts import registry
from mot_cli.core.errors import MotError
from mot_cli.datasets import labelled
from mot_cli.datasets.scene.sequence import write_sequence
from mot_cli.metrics.ap import average_precision
from mot_cli.steps import models
from mot_cli.workspace.context import Context

WORK = 4e10


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("committee") / "scene"
    write_sequence(folder, 30)
    return folder


@pytest.fixture
def jobs(monkeypatch):
    """Makes `prune` a compressor that only asks for labels, and `quantize` one that does not. Holds their jobs."""
    given, load = [], registry.load

    class Plain(Compressor):
        def run(self, job):
            given.append(job)
            return Outcome(job.model)

    class Asking(Plain):
        needs_labels = True

    plugins = {"prune": Asking, "quantize": Plain}
    monkeypatch.setattr(registry, "load", lambda kind, name: plugins.get(name) or load(kind, name))
    monkeypatch.setattr(labelling, "OPERATIONS", WORK)
    monkeypatch.setattr(labelling, "EXTRA_OPERATIONS", WORK)
    return given


@pytest.fixture
def looks(monkeypatch):
    """The member of each look at a frame."""
    asked, call = [], members.Looking.__call__

    def counted(self, sample, mirrored):
        asked.extend([self.member] * bool(sample.number))
        return call(self, sample, mirrored)

    monkeypatch.setattr(members.Looking, "__call__", counted)
    return asked


def test_labels_are_made_once_for_a_pipe_shown_and_corrected(scene, jobs, looks):
    record = mot_cli.prune(model="starter", data=scene)
    (footage,) = jobs[0].labelled()
    samples, truth = footage.learn + footage.held_out, labelled(scene, ["person"])
    found = [sample.labels for sample in samples]
    assert average_precision(found, *zip(*(truth.boxes(each.number) for each in samples), strict=True))["AP50"] > 0.6
    assert footage.background.shape == samples[0].image.shape
    assert jobs[0].data[0].learn[0].labels is None
    assert 0.5 * WORK < sum(member.operations for member in looks) <= WORK

    looks.clear()
    record = mot_cli.quantize(record)
    mot_cli.prune(model="starter", data=scene, max_drop=0.5)
    assert not looks
    assert "committee AP50" in models.load(record["model"], Context()).lineage[-1]["accuracy"]["scene"]

    pages = []
    for reveal in False, True:
        mot_cli.report(record, reveal=reveal)
        pages.append(Path("report.html").read_text().partition('id="labels"')[2].partition("</section>")[0])
    assert "model-labelled" in pages[0]
    hidden, shown = ({part[:20_000] for part in page.split("base64,")[1:]} for page in pages)
    assert len(hidden) == len(shown) == 12
    assert hidden.isdisjoint(shown)

    with pytest.raises(MotError, match="would show the faces"):
        mot_cli.export(record | {"blur": True}, output="labels.zip")
    mot_cli.export(record, output="labels.zip")
    with zipfile.ZipFile("labels.zip") as archive:
        archive.extractall("corrected")
    first = footage.learn[0]
    back = labelled("corrected", ["person"]).boxes(first.number)
    assert back[0][:, :4] == pytest.approx(first.labels[:, :4].clip(0, first.size * 2), abs=0.01)
    assert len(back[1]) == len(first.ignored)
    file = Path("corrected/annotations.xml")
    file.write_text(file.read_text().replace('label="person"', 'label="doubtful person"', 1))
    mot_cli.prune(model="starter", data="corrected", labels=True)
    (corrected,) = jobs[-1].labelled()
    assert (len(corrected.learn[0].labels), len(corrected.learn[0].ignored)) == (len(back[0]) - 1, len(back[1]) + 1)
    assert corrected.background is not None
    assert not looks

    shutil.rmtree("corrected/images")
    with pytest.raises(MotError, match="Save images"):
        labelled("corrected", ["person"])


def test_a_compressor_that_does_not_ask_pays_for_no_labels(scene, jobs, looks):
    record = mot_cli.quantize(model="starter", data=scene)
    assert not looks
    with pytest.raises(MotError, match="needs_labels"):
        jobs[0].labelled()
    with pytest.raises(MotError, match="labels that a committee made"):
        mot_cli.export(record, output="labels.zip")


def test_a_teacher_must_have_something_to_teach(scene, jobs):
    with pytest.raises(MotError, match="finds face, so it cannot teach person"):
        mot_cli.prune(model="starter", data=scene, teacher="mtcnn-lite")
    with pytest.raises(MotError, match="nothing for --teacher"):
        mot_cli.prune(model="starter", data=scene, teacher="starter", labels=True)


def test_a_cascade_helps_with_its_class_on_unrelated_photos(shared, jobs, looks):
    photos = shared / "data/coco-crowd/images"
    mot_cli.prune(model="starter", classes="person,face", data=photos, frames="1:30", teacher=["mtcnn-lite"])
    (footage,) = jobs[0].labelled()
    assert (footage.one_scene, footage.background) == (False, None)
    assert {member.classes for member in looks} == {(0, 1), (1,)}
    assert set(np.concatenate([sample.labels for sample in footage.learn])[:, 5]) == {0, 1}


def test_every_frame_is_looked_at_however_slow_the_only_teacher_is(scene, jobs, looks, monkeypatch):
    monkeypatch.setattr(labelling, "OPERATIONS", 1)
    mot_cli.prune(model="starter", data=scene, frames="1:25")
    assert len(looks) == 25


@pytest.mark.parametrize(("frames", "cause"), [(None, "too few objects"), ("1:99", "past its end"), ("1:5", "too few")])
def test_footage_that_cannot_teach_is_refused(jobs, frames, cause):
    write(Path("wall"), {f"{number}.png": None for number in range(12)})
    with pytest.raises(MotError, match=cause):
        mot_cli.prune(model="starter", data="wall", frames=frames)
