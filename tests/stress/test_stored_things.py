"""What earlier releases stored still opens.

The archive is a site's folder as release 0.2.0 wrote it (see make_stored.py), with that release's own exports to
compare with. The first release's formats are written out here byte by byte.
"""

import csv
import hashlib
import io
import json
import subprocess
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from make_stored import ARCHIVE, SITE

import mot_cli
from mot_cli.bundling.archive import owned_files
from mot_cli.core import records
from mot_cli.core.model import Model
from mot_cli.workspace import upkeep
from mot_cli.workspace.cache import Cache

CORNERS = ("x1", "y1", "x2", "y2")


@pytest.fixture
def site(tmp_path):
    """The archive, unpacked into the working folder, which also makes its cache the test's."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(filter="data")
    for path in Path().glob("*.json"):
        path.write_text(path.read_text().replace(str(SITE), json.dumps(str(tmp_path))[1:-1]))


def saved(name):
    (record,) = records.parse(Path(f"{name}.json").read_bytes().splitlines(), name)
    return record


def lines(name):
    return Path(name).read_text(encoding="utf-8").splitlines()


def rows(name):
    return list(csv.DictReader(lines(name)))


def boxes(name, **wanted):
    """Each row's frame and corners."""
    chosen = [row for row in rows(name) if wanted.items() <= row.items()]
    return np.array([[float(row[column]) for column in ("frame", *CORNERS)] for row in chosen])


def share_found(old, new, pixels):
    """The share of the old boxes that have a new one in the same frame, with each side within so many pixels."""
    return np.mean([(abs(new - box).max(axis=1) <= pixels)[new[:, 0] == box[0]].any() for box in old])


@pytest.mark.parametrize(
    ("record", "exported"),
    [("detected", "detections.csv"), ("tracked", "tracks.csv"), ("bound", "bound.csv"), ("entrée", "entrée.csv")],
)
def test_a_record_exports_the_same_boxes(site, record, exported):
    mot_cli.export(saved(record), output="now.csv")
    assert len(rows(exported)) > 50
    assert rows("now.csv") == rows(exported)


def test_stored_detections_go_to_another_tracker_without_the_model(site):
    record = saved("tracked")
    Cache().path(record["model"]).unlink()
    again = mot_cli.track(record, tracker="ocsort", output="now.csv")
    assert (again["detections"], again["tracker"]) == (record["detections"], "ocsort")
    mot_cli.track(detections="detections.csv", source="scene", tracker="ocsort", output="listed.csv")
    assert len(rows("now.csv")) > 20
    assert boxes("now.csv") == pytest.approx(boxes("listed.csv"), abs=0.01)


def test_stored_tracks_are_bound_from_the_trackers_own(site):
    mot_cli.bind(saved("tracked"), output="now.csv")
    again = mot_cli.bind(saved("bound"), output="again.csv")
    assert again["unbound"] == saved("tracked")["tracks"]
    assert rows("again.csv") == rows("now.csv")
    assert share_found(boxes("tracks.csv"), boxes("now.csv"), 0.01) > 0.95
    people, heads = ({row["id"] for row in rows("now.csv") if row["class"] == name} for name in ("person", "head"))
    assert len(people & heads) >= 10


def test_stored_tracks_get_the_same_scores(site):
    old, new = saved("scored")["metrics"], mot_cli.evaluate(saved("tracked"))["metrics"]
    assert old["HOTA"] > 30
    for name in "HOTA", "MOTA", "IDF1", "TP", "FP", "FN", "IDSW", "AP50":
        assert new[name] == pytest.approx(old[name], abs=1e-3), name


def test_a_report_shows_stored_records(site):
    mot_cli.report(files=["scored.json", "counted.json", "deployed.json", "entrée.json"], output="report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert f"{saved('scored')['metrics']['HOTA']:.1f}" in page
    assert all(word in page for word in ("quantize", "middle", "near", "tether", "data:image/"))


def test_a_sheet_of_counts_takes_new_rows_and_loses_none(site):
    old = rows("counts.csv")
    mot_cli.count(saved("tracked"), zones={"side": [[0.3, 0], [0.3, 1]]}, output="counts.csv")
    now = rows("counts.csv")
    assert [{column: row[column] for column in old[0]} for row in now if row["zone"] != "side"] == old
    assert [row["class"] for row in now if row["zone"] == "side"] == ["person", "head"]
    assert {row["counted_by"] for row in now if row["zone"] == "side"} == {"compressed"}


def test_counting_stored_tracks_again_replaces_their_rows(site):
    def crossings():
        columns = "utc", "offset", "seconds_observed", "camera", "source", "zone", "class", "left", "right"
        return sorted([row[column] for column in columns] for row in rows("counts.csv"))

    before, old = crossings(), saved("counted")["counts"]
    new = mot_cli.count(saved("tracked"), every=1, start="2026-05-04T09:30:00Z", output="counts.csv")["counts"]
    assert crossings() == before
    assert new["middle"] == old["middle"] == {"person": {"left": 0, "right": 2}, "head": {"left": 0, "right": 1}}
    assert new["near"]["person"]["occupancy_mean"] == pytest.approx(old["near"]["person"]["occupancy_mean"], abs=0.1)


def test_the_cache_is_listed_verified_and_emptied_but_for_its_tag(site, mot):
    model, tracked = saved("quantized")["model"], saved("tracked")
    listed = {each.digest: each for each in upkeep.contents(Cache())}
    assert len(listed) == len(list(Path("cache/objects").iterdir()))
    assert [listed[tracked[field]].step for field in ("detections", "tracks")] == ["detect", "track"]
    assert listed[model].tags == ("door",)
    assert upkeep.verify(Cache()) == []
    mot_cli.export(tracked, output="now.csv")
    mot("cache", "gc")  # the archive's files date from 1970, so only what has just been used is recent
    assert {each.digest for each in upkeep.contents(Cache())} == {model, tracked["tracks"]}
    assert upkeep.verify(Cache()) == []


def test_a_stored_model_shows_its_lineage_and_its_timings(site, mot):
    table = [line.split() for line in mot("show", stdin=Path("quantized.json").read_text()).stdout.splitlines()]
    (quantize,) = [row for row in table if row[:1] == ["quantize"]]
    assert quantize[1] == saved("quantized")["model"][7:19]
    assert "-" not in quantize  # the timings come from the cache's notes
    assert [row[0] for row in table if row[:1] in (["train"], ["prune"])] == ["train", "prune"]


@pytest.mark.parametrize("name", ["door", "door.mot", "bundle"])
def test_a_stored_model_finds_the_same_people(site, name):
    mot_cli.export(model=name, output="now.mot")
    with zipfile.ZipFile("door.mot") as old:
        model = Model.from_bytes(Path("now.mot").read_bytes())
        assert model.graphs["main"] == old.read("graphs/main.onnx")
        assert model.float_graphs["main"] == old.read("float/main.onnx")
    assert model.original.graphs == Model.from_bytes(Path("small.mot").read_bytes()).graphs
    mot_cli.detect(model=name, source="scene", frames="1:3", output="now.csv")
    confident = [float(row["score"]) > 0.5 and int(row["frame"]) <= 3 for row in rows("detections.csv")]
    assert sum(confident) > 10
    # Processors round INT8 in different ways.
    assert share_found(boxes("detections.csv")[confident], boxes("now.csv"), 4) >= 0.8


def test_a_cameras_settings_mean_the_same(site):
    old, new = saved("entrée"), mot_cli.track(context=mot_cli.Context(camera="entrée"))
    for field in "model", "classes", "source", "source_digest", "frames", "camera", "zones", "engine":
        assert new[field] == old[field], field
    assert new["options"]["starter"] == {"max_boxes": 40}


def test_deploying_over_a_bundle_keeps_the_users_files_and_none_of_its_own(site):
    users = {"service.env": "MOT_SOURCE=0\n", "lib/notes.txt": "mine", "counts.csv": "\n".join(lines("counts.csv"))}
    for name, text in users.items():
        Path("bundle", name).write_text(text, encoding="utf-8")
    mot_cli.deploy(saved("deployed"), output="bundle")
    files = {path.relative_to("bundle").as_posix() for path in Path("bundle").rglob("*") if path.is_file()}
    assert files - owned_files(Path("bundle")) == {*users, "manifest.json", ".host-python"}
    assert {name: Path("bundle", name).read_text(encoding="utf-8") for name in users} == users

    subprocess.run(["bundle/run", "scene", "-o", "now.csv", "--counts", "bundle/counts.csv"], check=True)
    assert share_found(boxes("bound.csv"), boxes("now.csv"), 6) > 0.7
    assert {row["zone"] for row in rows("bundle/counts.csv")} == {"middle", "near", "left"}


def stored(data):
    name = hashlib.sha256(data).hexdigest()
    Path("cache/objects").mkdir(parents=True, exist_ok=True)
    Path("cache/objects", name).write_bytes(data)
    return f"sha256:{name}"


def test_a_record_and_tracks_of_the_first_release():
    stream = io.BytesIO()
    stream.write(
        b'{"version": 1, "classes": ["head"], "first": 1, "last": 2, "size": null, "fps": 10.0, "timed": false}\n'
    )
    np.save(stream, np.array([[1, 2, 4, 6, 7, 0.5, 0, 0, 2]], float))
    digest = stored(stream.getvalue())
    body = json.dumps({"step": "track", "result": {"tracks": digest, "ids": 1}}).encode()
    Path("cache/steps").mkdir()
    Path("cache/steps", "0" * 64).write_bytes(f"sha256:{hashlib.sha256(body).hexdigest()}\n".encode() + body)
    line = f'{{"version": 1, "frames": [1, null], "tracker": "stride", "tracks": "{digest}", "inputs": ["/gone.txt"]}}'
    mot_cli.export(*records.parse([line.encode()], "run.json"), output="tracks.csv")
    assert Path("tracks.csv").read_text().splitlines()[1] == "2,7,1.0,2.0,4.0,6.0,0.5,head,0"
    assert upkeep.verify(Cache()) == []
    assert [each.step for each in upkeep.contents(Cache())] == ["track"]


def test_a_model_and_a_manifest_of_the_first_release():
    starter = Model.from_bytes(Cache().get(mot_cli.export(model="starter", output="m.mot")["model"]))
    steps = {"width": starter.preprocess.width, "height": starter.preprocess.height, "channels": "bgr"}
    steps |= {"mean": [0, 0, 0], "std": [1, 1, 1], "fit": "corner", "padding": 114}
    description = {"format": 1, "preprocess": steps, "detector": "starter", "classes": starter.classes}
    description |= {"head": starter.head, "precision": "float", "ranges": {}, "lineage": [{"stage": "import"}]}
    Path("bundle").mkdir()
    with zipfile.ZipFile("bundle/model.mot", "w") as archive:
        archive.writestr("model.json", json.dumps(description))
        archive.writestr("graphs/main.onnx", starter.graphs["main"])
    manifest = {"format": 1, "mot": "0.1.0", "target": {"name": "cpu"}, "files": {"model.mot": ""}}
    Path("bundle/manifest.json").write_text(json.dumps(manifest))
    assert Model.from_bytes(Cache().get(mot_cli.import_model("bundle")["model"])).graphs == starter.graphs
    assert owned_files(Path("bundle")) == {"model.mot"}
