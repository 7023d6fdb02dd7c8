"""Reports of real pipes: their pictures, their tables, and that their commands give the same digests."""

import json
import shutil
from pathlib import Path

import pytest
from report_samples import rows

import mot_cli
from mot_cli.core.model import Model
from mot_cli.datasets.scene.sequence import write_sequence

AWKWARD = "it's a $(touch ran) `clip` é"


def rerun(shell, monkeypatch, tmp_path):
    """The report's command, with nothing cached."""
    (command,) = (row["command"] for row in rows("report-commands.csv"))
    monkeypatch.setenv("MOT_CACHE_DIR", str(tmp_path / "another cache"))
    done = shell(command)
    assert done.returncode == 0, done.stderr
    assert not Path("ran").exists()
    return json.loads(done.stdout)


def test_a_compressed_pipe(shell, monkeypatch, tmp_path):
    write_sequence(tmp_path / AWKWARD, 30)
    context = mot_cli.Context(seed=3)
    options = {"ratio": 0.5, "criterion": "l1", "strategy": "uniform", "recovery": "none"}
    record = mot_cli.prune(model="starter", data=AWKWARD, labels=True, context=context, **options)
    settings = {"frames": "3:12", "engine": "onnxruntime", "allow_drift": True, "tracker": "bytetrack"}
    settings["detect_rate"] = "all"
    record = mot_cli.evaluate(mot_cli.track(record, source=AWKWARD, high_score=0.4, **settings), min_height=20)
    record = mot_cli.evaluate(record, min_height=20, corrupt="noise=0.1", context=context)
    mot_cli.report(record)

    model, stage = Model.from_bytes(context.cache.get(record["model"])), rows("report-stages.csv")[-1]
    assert float(stage["MMACs"]) == model.lineage[-1]["macs"] / 1e6 < float(stage["MMACs before"]) / 2
    assert float(stage["AP50"]) < float(stage["AP50 before"])
    channels = [(int(row["channels before"]), int(row["channels"])) for row in rows("report-channels.csv")]
    assert sum(after <= 0.6 * before for before, after in channels) > len(channels) / 2
    assert all(after <= before for before, after in channels)
    assert sum(int(row["disputed"]) for row in rows("report-disagreements.csv")) > 10
    page = Path("report.html").read_text(encoding="utf-8")
    assert page.count("data:image/jpeg") >= 6 and "HOTA under noise" in page and "AP50 on held-out frames" in page

    again = rerun(shell, monkeypatch, tmp_path)
    assert [again[name] for name in ("model", "detections", "tracks")] == [
        record[name] for name in ("model", "detections", "tracks")
    ]
    assert again["metrics"]["under"]["none"]["AP50"] == record["metrics"]["under"]["none"]["AP50"]


def test_an_imported_model_on_a_data_set(shared, shell, monkeypatch, tmp_path):
    shutil.copy(shared / "models/ultraface_rfb_640.onnx", tmp_path / f"{AWKWARD}.onnx")
    record = mot_cli.import_model(f"{AWKWARD}.onnx")
    monkeypatch.setenv("MOT_ENGINE", "onnxruntime")
    record = mot_cli.report(
        mot_cli.evaluate(record, data=shared / "data/widerface", frames="2:4", corrupt="blur=2"), reveal=True
    )
    again = rerun(shell, monkeypatch, tmp_path)
    assert (again["model"], again["metrics"]["AP_hard"]) == (record["model"], record["metrics"]["AP_hard"])


@pytest.mark.parametrize("with_pictures", [False, True])
def test_the_switches_are_those_that_eval_counts(shell, monkeypatch, tmp_path, walkers, with_pictures):
    if with_pictures:
        write_sequence(tmp_path / "scene", 20)
    truth = [
        f"{n},{1 + (n > 12) ^ side},{x + 2 * n},50,40,100,1,1,1\n"
        for n in range(1, 21)
        for side, x in ((0, 10), (3, 300))
    ]
    (tmp_path / f"{AWKWARD}.txt").write_text("".join(truth))
    record = mot_cli.track(
        source="scene" if with_pictures else None, detections=f"-a b={walkers}", fps=25, offline=True
    )
    record = mot_cli.report(mot_cli.evaluate(record, gt=f"{AWKWARD}.txt"))
    found = [
        (row["class"], row["last seen"], row["frame"], row["id before"], row["id"])
        for row in rows("report-switches.csv")
    ]
    assert sorted(found) == [("'-a b", "12", "13", "1", "2"), ("'-a b", "12", "13", "2", "1")]
    assert record["metrics"]["IDSW"] == 2
    assert Path("report.html").read_text(encoding="utf-8").count("data:image/jpeg") == 4 * with_pictures
    with monkeypatch.context() as patched:  # the same page again, and nothing is decoded for it
        patched.setattr("mot_cli.reporting.moments.frames_of", None)
        page = Path("report.html").read_bytes()
        mot_cli.report(record)
        assert Path("report.html").read_bytes() == page
    if not with_pictures:
        again = rerun(shell, monkeypatch, tmp_path)
        assert (again["tracks"], again["metrics"]) == (record["tracks"], record["metrics"])
