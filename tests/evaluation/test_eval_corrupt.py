import pytest

import mot_cli
from mot_cli import MotError, evaluate
from mot_cli.datasets.scene.sequence import write_sequence


@pytest.fixture
def scene(tmp_path, monkeypatch):
    monkeypatch.setenv("MOT_ENGINE", "onnxruntime")
    write_sequence(tmp_path / "scene", 6)
    return tmp_path / "scene"


def test_a_piped_run_is_made_again_on_corrupted_frames(scene):
    settings = {"source": scene, "model": "starter", "tracker": "bytetrack", "frames": "2:6"}
    clean = evaluate(mot_cli.track(**settings))
    noisy, direct = evaluate(clean, corrupt="noise=0.3"), evaluate(mot_cli.track(corrupt="noise=0.3", **settings))
    assert (noisy["corrupt"], noisy["tracks"]) == ({"noise": 0.3}, direct["tracks"])
    for name in "AP50", "HOTA":
        assert direct["metrics"][name] == noisy["metrics"][name] < clean["metrics"][name]
    under = evaluate(noisy, corrupt="blur=3")["metrics"]["under"]
    assert under == {"none": clean["metrics"], "noise=0.3": direct["metrics"]}
    assert "under" not in evaluate(noisy, corrupt="blur=3", min_height=40)["metrics"]  # those are not comparable


def test_a_model_is_scored_on_corrupted_data(scene):
    clean = evaluate(model="starter", data=scene, classes="person")
    dark = evaluate(clean, data=scene, corrupt="darkness=0.95")["metrics"]
    assert dark["AP50"] < dark["under"]["none"]["AP50"] == clean["metrics"]["AP50"]


def test_boxes_from_a_file_cannot_be_corrupted(scene, walkers):
    with pytest.raises(MotError, match="needs a model"):
        evaluate(mot_cli.track(source=scene, detections=scene / "gt/gt.txt"), corrupt="noise=0.1")
    with pytest.raises(MotError, match="--corrupt damages"):
        evaluate(tracks=walkers, gt=scene, corrupt="noise=0.1")
