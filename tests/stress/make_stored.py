"""Makes stored-0.2.0.tar.xz: a site's folder as release 0.2.0 leaves it, from the rendered sample scene.

    git worktree add /tmp/release e7fdd76
    python -m venv /tmp/release/.venv && /tmp/release/.venv/bin/pip install /tmp/release
    python tests/stress/make_stored.py /tmp/release/.venv/bin/mot

The release's own commands write every stored file. To keep the archive small, the clip is short, the detector is a
heavily pruned starter, and the files of the bundle that only the bundle itself reads are emptied.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from itertools import islice
from pathlib import Path

import av

ARCHIVE = Path(__file__).with_name("stored-0.2.0.tar.xz")
SITE = Path("/tmp/site")  # records hold absolute paths, which the tests replace
FRAMES = 50
SETTINGS = """\
model = "small.mot"
classes = ["person", "head"]
data = ["scene"]
engine = "onnxruntime"

[starter]
max_boxes = 40

[camera.door]
source = "scene"
zones.middle = [[0.5, 0.0], [0.5, 1.0]]
zones.near = [[0.0, 0.55], [1.0, 0.55], [1.0, 1.0], [0.0, 1.0]]

[camera."entrée"]
source = "scene/video.mp4"
frames = "1:10"
model = "door"
classes = ["person"]
zones.left = [[0.0, 0.0], [0.5, 0.0], [0.5, 1.0], [0.0, 1.0]]
"""
SHRINK = """
mot init .
mot prune --classes person,head --ratio 0.8 --strategy uniform --effort 0.15 --labels > pruned.json
mot export -o pruned.mot < pruned.json
"""
USE = """
mot quantize --method ptq --max-drop 0.5 > quantized.json
mot cache tag door < quantized.json
mot export -o door.mot < quantized.json
mot detect --camera door -o detections.csv < quantized.json > detected.json
mot track --camera door -o tracks.csv < detected.json > tracked.json
mot bind -o bound.csv < tracked.json > bound.json
mot eval < tracked.json > scored.json
mot count --every 1 --start 2026-05-04T09:30:00Z -o counts.csv < tracked.json > counted.json
mot track --camera entrée -o entrée.csv --counts counts.csv > entrée.json
cp -r cache kept
mot deploy --target cpu --precision int8 -o bundle < bound.json > deployed.json
rm -r cache && mv kept cache  # the cache's copy of the bundle is larger than all the rest
"""


def run(mot, script, folder):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("MOT_")}
    variables["MOT_CACHE_DIR"] = str(folder / "cache")
    lines = f'mot() {{ {shlex.quote(str(mot))} "$@"; }}\n{script}'
    subprocess.run(["sh", "-ec", lines], cwd=folder, env=variables, stdin=subprocess.DEVNULL, check=True)


def shorten(scene, short):
    (short / "gt").mkdir(parents=True)
    with av.open(scene / "video.mp4") as whole, av.open(short / "video.mp4", "w") as clip:
        video = whole.streams.video[0]
        stream = clip.add_stream("libx264", video.average_rate, {"preset": "veryslow", "crf": "30"})
        stream.width, stream.height = video.width, video.height
        for frame in islice(whole.decode(video), FRAMES):
            clip.mux(stream.encode(av.VideoFrame.from_ndarray(frame.to_ndarray(), "yuv420p")))
        clip.mux(stream.encode())
    for labels in (scene / "gt").iterdir():
        rows = [row for row in labels.read_text().splitlines(True) if int(row.split(",")[0]) <= FRAMES]
        (short / "gt" / labels.name).write_text("".join(rows))
    (short / "seqinfo.ini").write_text((scene / "seqinfo.ini").read_text().replace("=300", f"={FRAMES}"))


def without_owner(member):
    return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


def main(mot):
    SITE.mkdir()
    try:
        with tempfile.TemporaryDirectory(prefix="sample-", dir=SITE) as name:
            sample = Path(name)
            run(mot, SHRINK, sample)
            shorten(sample / "scene", SITE / "scene")
            # Without the starter inside it, the pruned model becomes the original of the quantized one.
            with zipfile.ZipFile(sample / "pruned.mot") as pruned, zipfile.ZipFile(SITE / "small.mot", "w") as small:
                for member in "model.json", "graphs/main.onnx":
                    small.writestr(zipfile.ZipInfo(member), pruned.read(member))
        (SITE / "mot.toml").write_text(SETTINGS, encoding="utf-8")
        run(mot, USE, SITE)
        bundle = SITE / "bundle"
        for path in [*(bundle / "lib").rglob("*"), bundle / "test/expected.npz", bundle / ".host-python"]:
            if path.is_file():
                path.write_bytes(b"")
        with tarfile.open(ARCHIVE, "w:xz", preset=9) as archive:
            archive.add(SITE, ".", filter=without_owner)
    finally:
        shutil.rmtree(SITE)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
