"""What the first release stored, written out here byte by byte, still opens."""

import hashlib
import io
import json
import zipfile
from pathlib import Path

import numpy as np

import mot_cli
from mot_cli.bundling.archive import owned_files
from mot_cli.core import records
from mot_cli.core.model import Model
from mot_cli.workspace import upkeep
from mot_cli.workspace.cache import Cache


def stored(data):
    name = hashlib.sha256(data).hexdigest()
    Path("cache/objects").mkdir(parents=True, exist_ok=True)
    Path("cache/objects", name).write_bytes(data)
    return f"sha256:{name}"


def test_a_saved_record_and_its_tracks():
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


def test_a_bundles_model_and_manifest():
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
