import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from mot_cli.core.files import digest_file
from mot_cli.datasets.scene.sequence import write_sequence

PIPE = """
import json, mot_cli as m
both = "person,head"
records = [m.import_model("../starter.mot", classes=both)]
records += [m.train(records[-1], data="scene", steps=2, batch=2, crop=64, size=256, rate=1e-4)]
records += [m.prune(records[-1], ratio=0.02, strategy="uniform", recovery="none", labels=True)]
records += [m.quantize(records[-1], method="ptq", images=2, correction="bias")]
records += [m.detect(records[-1], source="scene", frames="1:4", engine="onnxruntime", corrupt="noise=0.05")]
records += [m.track(records[-1])]
records += [m.bind(records[-1])]
m.deploy(model="../starter.mot", source="scene", target="cpu", engine="onnxruntime", binder="tether", output="bundle")
print(json.dumps([[record.get(name) for name in ("model", "detections", "tracks")] for record in records]))
"""


def test_another_process_folder_and_cache_give_the_same_digests(mot):
    write_sequence(Path("1/scene"), frames=12)
    shutil.copytree("1", "2")
    mot("export", "--model", "starter", "-o", "starter.mot")
    made = []
    for name in "1", "2":
        settings = os.environ | {"PYTHONHASHSEED": name, "MOT_CACHE_DIR": "cache"}
        done = subprocess.run([sys.executable, "-c", PIPE], cwd=name, env=settings, capture_output=True, check=False)
        assert done.returncode == 0, done.stderr.decode()
        made.append((json.loads(done.stdout), digest_file(Path(name, "bundle/manifest.json"))))
    assert made[0] == made[1]
    assert len({model for model, _, _ in made[0][0]}) == 4
