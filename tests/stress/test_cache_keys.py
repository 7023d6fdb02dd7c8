"""Whatever can change a step's result changes its key. The steps themselves never run."""

import inspect
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

import mot_cli
from mot_cli.contracts import registry
from mot_cli.core.detection_settings import SETTINGS, DetectionKeywords, TrackingKeywords
from mot_cli.core.model import Model, Preprocess
from mot_cli.core.options import declared
from mot_cli.stages.compress import compress
from mot_cli.training.plan import Plan
from mot_cli.workspace import fingerprint
from mot_cli.workspace.cache import Cache, canonical
from mot_cli.workspace.context import Context

LEARN = {"model": "a.mot", "data": "seq", "classes": "person"}
LEARNING = {"model": "b.mot", "classes": "head", "data": "other", "frames": "1:2"}
SEE = {"model": "a.mot", "source": "seq", "classes": "person"}
SEEING = {"model": "b.mot", "source": "other", "classes": "head", "frames": "1:2", "fps": 5, "tiles": 2}
SEEING |= {"engine": "openvino", "size": 320, "allow_drift": True, "corrupt": "noise=0.1"}
GIVEN = {"source": "seq", "detections": "det.txt"}

# By step: the stage, its usual arguments, another value for each argument, and the files that it reads.
STEPS = {
    "import": (mot_cli.import_model, {"file": "a.onnx"}, {"file": "b.onnx", "format": "yolox"}, ["a.onnx"]),
    "detect": (mot_cli.detect, SEE, SEEING, ["seq/img1/3.png", "seq/seqinfo.ini"]),
    "track": (
        mot_cli.track,
        GIVEN | {"tracker": "botsort", "camera_motion": "gmc.txt"},
        {"source": "other", "detections": "face=det.txt", "classes": "head", "frames": "1:2", "fps": 5}
        | {"tracker": "stride", "offline": True, "camera_motion": None, "appearance": "none"},
        ["det.txt", "gmc.txt", "seq/img1/3.png", "seq/seqinfo.ini"],
    ),
    "video": (
        mot_cli.track,
        GIVEN | {"video": "a.mp4"},
        {"video": "a.mkv", "blur": True, "source": "other", "fps": 5},
        ["det.txt", "seq/img1/3.png"],
    ),
    "bind": (
        mot_cli.bind,
        {"tracks": ["person=seq/gt/gt.txt", "head=other/gt/gt.txt"], "fps": 9},
        {"binder": "iou", "fps": 5, "source": "seq", "tracks": ["head=seq/gt/gt.txt", "person=other/gt/gt.txt"]},
        ["seq/gt/gt.txt"],
    ),
    "eval": (
        mot_cli.evaluate,
        {"tracks": "det.txt", "gt": "seq"},
        {"gt": "other", "classes": "head", "frames": "1:2", "rules": "MOT20", "engine": "motmetrics", "min_height": 9},
        ["det.txt", "seq/gt/gt.txt"],
    ),
    "train": (
        mot_cli.train,
        LEARN | {"val": "other"},
        LEARNING | {"val": None, "teacher": "b.mot", "classes": "person,head"},
        ["seq/img1/3.png", "seq/gt/gt.txt", "seq/seqinfo.ini", "other/img1/3.png", "other/gt/gt.txt"],
    ),
    "quantize": (
        mot_cli.quantize,
        LEARN | {"labels": True},
        LEARNING | {"labels": False, "max_drop": 0.5, "target": "kv260", "enforce": False, "classes": "person,head"},
        ["seq/img1/3.png", "seq/gt/gt.txt", "seq/seqinfo.ini"],
    ),
    "distill": (mot_cli.distill, LEARN, {"teacher": "b.mot"}, ["seq/img1/3.png"]),
    "deploy": (
        mot_cli.deploy,
        SEE | {"classes": "person,head", "target": "cpu", "output": "bundle"},
        {"model": "b.mot", "source": "other", "classes": "head", "tiles": 2, "target": "ncs2"}
        | {"tracker": "ocsort", "binder": "iou", "size": 320, "blur": True, "certificate": "det.txt"}
        | {"detect_rate": 5, "appearance": "none"},
        ["seq/img1/3.png"],
    ),
}
# The step in which each kind of plugin works, and the arguments that choose one.
USES = {
    "tracker": lambda name: ("track", mot_cli.track, GIVEN | {"tracker": name}),
    "binder": lambda name: ("bind", mot_cli.bind, STEPS["bind"][1] | {"binder": name}),
    "target": lambda name: ("deploy", mot_cli.deploy, STEPS["deploy"][1] | {"target": name}),
    "compressor": lambda name: (name, lambda **given: compress(name, **given), LEARN),
    "detector": lambda name: ("detect", mot_cli.detect, SEE | {"model": saved_model("c.mot", detector=name)}),
}


class Reached(Exception):
    """Carries the key of the step."""


def saved_model(name, **changes):
    """The digest of a model that is never run."""
    usual = {"detector": "starter", "graphs": {"main": name.encode()}, "classes": ("person", "head")}
    return Cache().put(Model(preprocess=Preprocess(64, 64), **usual | changes).to_bytes())


@pytest.fixture
def key(walkers, monkeypatch):
    for shade, name in enumerate(("seq", "other")):
        for folder in "img1", "gt":
            Path(name, folder).mkdir(parents=True)
        for number in range(1, 4):
            cv2.imwrite(f"{name}/img1/{number}.png", np.full((64, 64, 3), shade + number, np.uint8))
        Path(name, "seqinfo.ini").write_text("[Sequence]\nframeRate=10\n")
        Path(name, "gt/gt.txt").write_text(f"1,1,{shade + 5},5,9,50,1,1,1\n")
        shutil.copy(f"{name}/gt/gt.txt", f"{name}/gt/gt_head.txt")
    walkers.write_text("".join(walkers.read_text().splitlines(True)[:6]))
    Path("gmc.txt").write_text("2 1 0 10 0 1 0\n")
    for name in "a", "b":
        Path(f"{name}.onnx").write_text(name)
        Cache().tag(f"{name}.mot", saved_model(name))
    real = Cache.step

    def of(step, stage, arguments):
        def stop(cache, name, key, *rest):
            if name == step:
                raise Reached(canonical(key))
            return real(cache, name, key, *rest)

        monkeypatch.setattr(Cache, "step", stop)
        with pytest.raises(Reached) as reached:
            stage(**arguments)
        return reached.value.args[0]

    return of


def other_value(option):
    if option.kind is Path:
        return "gmc.txt"
    if option.choices or option.kind is bool:
        return next(value for value in option.choices or (True, False) if value != option.default)
    if option.kind is str:
        return {"body": "head", "part": "person"}.get(option.name, "another")
    low = option.low or 0
    near = (low + (1 if option.kind is int else 0.125), low + 2, option.high, low)
    return next(n for n in near if n not in (None, option.default) and n <= (option.high or n))


@pytest.mark.parametrize("step", STEPS)
def test_every_argument_and_input_file_is_in_the_key(key, step):
    stage, usual, others, files = STEPS[step]
    keys = [key(step, stage, usual)]
    assert key(step, stage, usual) == keys[0]
    keys += [key(step, stage, usual | {name: value}) for name, value in others.items()]
    for path in map(Path, files):
        if path.suffix == ".png":
            cv2.imwrite(str(path), 255 - cv2.imread(str(path)))
        else:
            path.write_text(path.read_text().replace("50,", "51,").replace("10", "11").replace("a", "A", 1))
        keys.append(key(step, stage, usual))
    names = ["nothing", *others, *files]
    assert [name for index, name in enumerate(names) if keys[index] in keys[:index]] == []


def test_the_table_has_every_argument():
    elsewhere = {"record", "records", "context", "given", "output", "crops", "settings", "name"}
    for step in "detect", "deploy", "bind":
        stage, _, others, _ = STEPS[step]
        assert inspect.signature(stage).parameters.keys() - elsewhere - {"classes", "video", "blur"} <= others.keys()
    assert SETTINGS.keys() == TrackingKeywords.__annotations__.keys()
    assert DetectionKeywords.__annotations__.keys() <= SEEING.keys()
    assert inspect.signature(compress).parameters.keys() - elsewhere <= {*STEPS["quantize"][2], *STEPS["distill"][2]}


@pytest.mark.parametrize("kind", USES)
def test_every_option_and_the_source_of_every_plugin_is_in_the_key(key, kind, monkeypatch):
    for name, plugin in registry.working(kind):
        step, stage, usual = USES[kind](name)
        keys = {"nothing": key(step, stage, usual)}
        for option in declared(plugin.Options).values():
            setting = f"{name}.{option.name}={other_value(option)}"
            keys[setting] = key(step, stage, usual | {"context": Context(sets=setting)})
        with monkeypatch.context() as patch:
            source, digest = Path(inspect.getfile(plugin)), fingerprint.source_digest
            patch.setattr(
                fingerprint, "source_digest", lambda at, s=source, d=digest: d(at) * (1 + s.is_relative_to(at))
            )
            keys["source"] = key(step, stage, usual)
        assert len(set(keys.values())) == len(keys), name


def test_the_seed_and_every_option_of_training_is_in_the_key(key):
    usual = {"architecture": "starter", "data": "seq", "classes": "person"}
    changes = [{}, {"architecture": "yolox-nano"}, {"context": Context(seed=1)}]
    changes += [{option.name: other_value(option)} for option in declared(Plan).values()]
    assert len({key("train", mot_cli.train, usual | change) for change in changes}) == len(changes)
    for step, stage, usual in ("prune", mot_cli.prune, LEARN), ("detect", mot_cli.detect, SEE | {"corrupt": "noise=1"}):
        assert key(step, stage, usual) != key(step, stage, usual | {"context": Context(seed=1)})
