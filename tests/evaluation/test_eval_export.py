import json
import subprocess
import sys
from dataclasses import replace

import onnx
import pytest

import mot_cli
from mot_cli import Context, MotError, evaluate, export
from mot_cli.core.model import Model
from mot_cli.formats.boxes import read_boxes
from mot_cli.models import proof
from mot_cli.stages.evaluate import evaluate_batch

COMMAND = [sys.executable, "-m", "mot_cli"]


def lines(frames, id_=1, left=10, tail="1,1,1"):
    return "".join(f"{frame},{id_},{left},10,30,60,{tail}\n" for frame in frames)


def sequence(folder, truth, detections="", length=10):
    for name, content in {"gt/gt.txt": truth, "det/det.txt": detections}.items():
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_text(content)
    (folder / "seqinfo.ini").write_text(f"[Sequence]\nframeRate=30\nseqLength={length}\n")
    return folder


def piped(folder, file, **fields):
    """A record as `mot track` would leave it, with a file's boxes as its tracks."""
    tracks = Context().cache.put(read_boxes(file, fields.get("classes")).between(*fields["frames"]).to_bytes())
    return {"version": 1, "source": str(folder), "tracks": tracks, **fields}


@pytest.fixture
def door(tmp_path):
    (tmp_path / "tracks.txt").write_text(lines(range(6, 11)))
    return sequence(tmp_path / "all/door", lines(range(1, 11)), lines(range(1, 11), -1, tail="0.9"))


def test_a_folder_is_scored_by_sequence_and_combined(shared):
    data = shared / "data"
    metrics = evaluate(tracks=data / "known-answers/MOT17-val_half/BoostTrack", gt=data / "mot17/val_half")["metrics"]
    assert [metrics[name] for name in ("HOTA", "MOTA", "IDF1")] == pytest.approx([68.525, 75.454, 81.396], abs=0.001)
    assert sum(each["IDSW"] for each in metrics["sequences"].values()) == metrics["IDSW"] == 116


def test_only_the_tracked_frames_are_scored_against_the_sequences_own_truth(door):
    record = mot_cli.track(source=door, frames="4:10", tracker="bytetrack")
    scored = evaluate(record)
    assert [scored["metrics"][name] for name in ("MOTA", "TP", "AP50")] == [100, 7, 1]
    assert scored == record | {"metrics": scored["metrics"]}


def test_a_file_is_scored_over_all_frames_unless_told(door, tmp_path):
    assert evaluate(tracks="tracks.txt", gt=door)["metrics"]["FN"] == 5
    assert evaluate(tracks="tracks.txt", gt=door / "gt/gt.txt", frames="6:")["metrics"]["HOTA"] == 100
    assert evaluate(tracks=door / "det/det.txt", gt=door)["metrics"] == {"AP50": 1, "AP50:95": 1, "rules": "MOT17"}


def test_changed_ground_truth_misses_the_cache(door):
    assert evaluate(tracks="tracks.txt", gt=door)["metrics"]["TP"] == 5
    (door / "gt/gt.txt").write_text(lines(range(1, 8)))
    assert evaluate(tracks="tracks.txt", gt=door)["metrics"]["TP"] == 2


def test_rules_engine_and_min_height(tmp_path):
    sequence(tmp_path / "s", lines([1]) + lines([1], 2, 100, "0,7,1") + "1,3,200,10,5,9,1,1,1\n")
    (tmp_path / "t.txt").write_text(lines([1]) + lines([1], 2, 100))

    def measured(**arguments):
        metrics = evaluate(tracks="t.txt", gt="s", **arguments)["metrics"]
        return metrics["FP"], metrics["FN"], metrics["MOTP"]

    assert measured() == (0, 1, 100)
    assert measured(rules="mot15") == (1, 1, 100)
    assert measured(min_height=10) == (0, 0, 100)
    assert measured(engine="motmetrics") == (1, 1, 0)
    assert measured(engine="motmetrics", rules="MOT17") == (0, 1, 0)


def test_each_class_has_its_own_ground_truth(door, tmp_path):
    (door / "gt/gt_head.txt").write_text(lines(range(1, 11), left=200))
    (tmp_path / "both.txt").write_text(lines(range(1, 11), tail="1,-1,-1,-1") + lines([1], 2, 200, "1,2,-1,-1"))
    record = piped(door, tmp_path / "both.txt", classes=["person", "head"], frames=[1, 10])
    for gt in None, [f"head={door}/gt/gt_head.txt", f"person={door}/gt/gt.txt"], [door, f"head={door}"]:
        metrics = evaluate(record, gt=gt)["metrics"]
        assert (metrics["classes"]["person"]["TP"], metrics["classes"]["head"]["TP"], metrics["FN"]) == (10, 1, 9)
    assert evaluate(record, gt=door / "gt/gt.txt")["metrics"]["MOTA"] == 100


def test_a_batch_is_combined(door, tmp_path):
    hall = sequence(tmp_path / "all/hall", lines(range(1, 11), left=300))
    records = [piped(each, tmp_path / "tracks.txt", frames=[1, 10], count=2) for each in (door, hall)]
    first, second = evaluate_batch(records, gt=tmp_path / "all")
    assert (first["metrics"]["FN"], second["metrics"]["FN"], second["metrics"]["combined"]["FN"]) == (5, 10, 15)
    with pytest.raises(MotError, match="one sequence named 'hall'"):
        evaluate_batch(records, gt=door)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "nothing to score"),
        ({"tracks": "tracks.txt"}, "needs --gt"),
        ({"tracks": ".", "gt": "all"}, r"has no door\.txt"),
        ({"tracks": "tracks.txt", "gt": "all", "frames": "11:20"}, "no box to score"),
        ({"tracks": "tracks.txt", "gt": "all", "rules": "MOT71"}, "unknown rules"),
        ({"tracks": "long.txt", "gt": "all"}, "go on to frame 11, and door has 10"),
        ({"tracks": "tracks.txt", "gt": "all/door/det/det.txt"}, "ground truth has no id"),
    ],
)
def test_what_cannot_be_scored_is_refused(door, tmp_path, arguments, message):
    (tmp_path / "long.txt").write_text(lines([11]))
    with pytest.raises(MotError, match=message):
        evaluate(**arguments)


def test_a_cached_eval_loads_no_heavy_library_and_says_its_rules(door):
    record = mot_cli.track(source=door, tracker="bytetrack")
    expected = evaluate(record)
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "eval"]
    done = subprocess.run(command, input=json.dumps(record), capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == expected
    assert "rules of MOT17" in done.stderr
    assert not [name for name in ("numba", "faster_coco_eval", "torch", "pyarrow") if f" {name}\n" in done.stderr]


def test_export_passes_the_record_on_and_spares_inputs(door, tmp_path):
    record = piped(door, tmp_path / "tracks.txt", frames=[1, 10])
    assert export(record, output="out/a.csv", class_name="person") == record
    assert evaluate(tracks="out/a.csv", gt=door)["metrics"]["TP"] == 5
    with pytest.raises(MotError, match="is an input"):
        export(record, output=door / "gt/gt.txt")
    with pytest.raises(MotError, match="the extension names the format"):
        export(record, output="a.doc")


def test_a_cut_off_batch_exports_nothing(door, tmp_path):
    record = piped(door, tmp_path / "tracks.txt", frames=[1, 10], index=1, count=2)
    done = subprocess.run([*COMMAND, "export", "-o", "out"], input=json.dumps(record), capture_output=True, text=True)
    assert (done.returncode, done.stdout, (tmp_path / "out").exists()) == (1, "", False)


def test_a_model_is_exported_and_scored(shared, tmp_path):
    record = export(model=shared / "models/yolox_nano.onnx", class_name="person", output="person.mot")
    assert Model.from_bytes((tmp_path / "person.mot").read_bytes()).classes == ("person",)
    export(record, output="all.onnx")
    onnx.checker.check_model(str(tmp_path / "all.onnx"))
    metrics = evaluate(model="person.mot", data=shared / "data/coco-person")["metrics"]
    assert metrics["AP50"] == pytest.approx(0.69, abs=0.02)  # 0.66 if the crowd regions are taken for people


def test_an_exported_model_has_the_records_classes(yolox, tmp_path):
    export(mot_cli.import_model(yolox, classes="person,dog"), output="m.mot")
    assert Model.from_bytes((tmp_path / "m.mot").read_bytes()).classes == ("person", "dog")


def test_the_data_proves_an_import_that_the_built_in_pictures_cannot(yolox, pets, monkeypatch):
    blank = [replace(sample, image=0 * sample.image) for sample in proof.built_in_pictures()]
    monkeypatch.setattr(proof, "built_in_pictures", lambda: blank)
    with pytest.raises(MotError, match="try it on footage"):
        evaluate(model=yolox, data="missing")
    assert evaluate(model=yolox, data=pets, frames="1:10")["metrics"]["AP50"] > 0.8
