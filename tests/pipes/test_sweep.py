import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest
from common import until

import mot_cli
from mot_cli.steps.study import read_study
from mot_cli.workspace.cache import Cache

EXAMPLES = Path(__file__).parents[2] / "examples/studies"
TIMINGS = ("latency_ms", "inference_ms", "latency_engine")

# Another package's compressor. It logs each run, waits while a file says so, and may fail or spoil the model.
PLUGIN = """
import os, time
from dataclasses import dataclass, replace
from pathlib import Path
from mot_cli.api import Compressor, Outcome, hookimpl, option

class Probe(Compressor):
    @dataclass(frozen=True)
    class Options:
        word: str = option("", "what is logged")

    def run(self, job):
        with open("log", "a") as log:
            log.write(f"{self.options.word} {os.getpid()} {os.getppid()}\\n")
        while Path("hold-" + self.options.word).exists():
            time.sleep(0.05)
        if self.options.word == "broken":
            raise RuntimeError("it broke")
        if self.options.word == "blind":
            return Outcome(replace(job.model, preprocess=replace(job.model.preprocess, mean=(1e4, 1e4, 1e4))))
        return Outcome(job.model)

@hookimpl
def mot_compressor():
    return Probe
"""
STUDY = """
classes = ["person"]
detectors = ["starter"]
noise = [0, 0.2]
learn = {{ data = "{sequence}", frames = "1:36" }}
score = {{ data = "{sequence}", frames = "66:71" }}

[compressors]
original = "none"
first.probe = {{ word = "first" }}
chain = [{{ probe = {{ word = "first" }} }}, {{ probe = {{ word = "blind" }} }}]
broken = [{{ probe = {{ word = "broken" }} }}, {{ probe = {{ word = "never" }} }}]

[trackers]
usual = "bytetrack"
strict.bytetrack = {{ birth-score = 1 }}
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory, shared):
    """A folder with the study, and the plugin as an installed package."""
    folder = tmp_path_factory.mktemp("study")
    (folder / "study.toml").write_text(STUDY.format(sequence=shared / "data/mot15/train/TUD-Campus"))
    (folder / "mot_probe.py").write_text(PLUGIN)
    (info := folder / "mot_probe-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mot-probe\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[mot.compressors]\nprobe = mot_probe\n")
    return folder


def with_plugin(home, **more):
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(home), *sys.path]), **more}


@contextmanager
def running(*words, **settings):
    with subprocess.Popen([sys.executable, "-m", *map(str, words)], text=True, **settings) as process:
        try:
            yield process
        finally:
            process.kill()


def sweeping(home, *words, **settings):
    settings = {"env": with_plugin(home), "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | settings
    return running("mot_cli", "sweep", home / "study.toml", *words, **settings)


def results(process):
    """The records, but for their timings; and what was said."""
    out, said = process.communicate(timeout=300)
    assert process.returncode == 1 and "Traceback" not in said, said
    cells = [json.loads(line) for line in out.splitlines()]
    for cell, name in product(cells, TIMINGS):
        assert "error" in cell or cell["metrics"].pop(name)
    return cells, said


def logged(folder=Path()):
    return [line.split() for line in (folder / "log").read_text().splitlines()] if (folder / "log").exists() else []


def begun(name):
    """The ids of the process that is in this step, and of its parent."""
    return [psutil.Process(int(pid)) for pid in until(lambda: [row[1:] for row in logged() if row[0] == name])[0]]


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module")
def local(home, tmp_path_factory):
    """The study, run in one process and among settings that must not count."""
    folder = tmp_path_factory.mktemp("local")
    (folder / "mot.toml").write_text("tiles = 2\n[bytetrack]\nhigh_score = 1\n")
    env = with_plugin(home, MOT_CACHE_DIR=str(folder / "cache"), MOT_BYTETRACK_BIRTH_SCORE="1")
    with sweeping(home, cwd=folder, env=env) as process:
        return (*results(process), logged(folder))


def test_a_sweep_reports_every_cell_and_does_shared_steps_once(local):
    cells, said, log = local
    assert [row[0] for row in log] == ["first", "broken", "blind"], said
    assert [(cell["index"], cell["count"]) for cell in cells] == [(number, 16) for number in range(1, 17)]
    grid = {tuple(cell["sweep"][axis] for axis in ("compressor", "corrupt", "tracker")): cell for cell in cells}
    assert {key[0] for key in grid if grid[key].get("error") == "RuntimeError: it broke"} == {"broken"}
    assert {key[0] for key in grid if grid[key]["sweep"].get("baseline")} == {"original"}
    clean, noisy = (grid["original", corrupt, "usual"]["metrics"] for corrupt in ("none", "noise=0.2"))
    assert clean["AP50"] > noisy["AP50"] and clean["MOTA"] > 0 and clean["macs"] > clean["parameters"] > 0
    assert grid["original", "none", "strict"]["metrics"]["MOTA"] == 0
    assert grid["chain", "none", "usual"]["metrics"]["AP50"] < 0.1  # far over the budget, and only reported
    assert "(1) RuntimeError: it broke" in said and "4 of 16 failed" in said.splitlines()[-1]


def test_several_sequences_are_scored_together(shared):
    Path("both").mkdir()
    for name in ("TUD-Campus", "PETS09-S2L1"):
        Path("both", name).symlink_to(shared / "data/mot15/train" / name)
    Path("study.toml").write_text('detectors = ["starter"]\n[score]\ndata = "both"\nframes = "1:4"')
    (cell,) = mot_cli.sweep("study.toml")
    parts = cell["metrics"]["sequences"].values()
    assert len(parts) == 2 and "source" not in cell and cell["metrics"]["latency_ms"] > 0
    assert cell["metrics"]["FN"] == sum(part["FN"] for part in parts) > 0


def test_a_killed_sweep_resumes(home, local):
    Path("hold-blind").touch()
    with sweeping(home, "--jobs", 2) as process:
        child, _ = begun("blind")
        process.kill()
    until(lambda: gone(child))
    Path("hold-blind").unlink()
    with sweeping(home) as process:
        assert results(process)[0] == local[0]
    assert [row[0] for row in logged() if row[0] != "broken"] == ["first", "blind", "blind"]


@pytest.fixture
def cluster(home, tmp_path):
    """A scheduler and two worker processes, in another folder and with other settings than the client's."""
    distributed = pytest.importorskip("distributed", reason="the cluster extra is not installed")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    env = with_plugin(home, MOT_CACHE_DIR=str(elsewhere / "cache"), MOT_TRACKER="missing")
    closed = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "protocol": "tcp"}
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, scheduler_kwargs=quiet, **closed) as scheduler, ExitStack() as stack:
        address = scheduler.scheduler_address
        words = "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--host", "127.0.0.1"
        for _ in range(2):
            worker = "distributed.cli.dask_worker", address, "--nthreads", 1, "--local-directory", elsewhere, *words
            stack.enter_context(running(*worker, cwd=elsewhere, env=env, stderr=subprocess.DEVNULL))
        until(lambda: len(scheduler.scheduler.workers) == 2)
        yield address


def test_a_cluster_that_loses_a_worker_gives_the_local_results(home, local, cluster):
    Path("hold-blind").touch()
    with sweeping(home, "--scheduler", cluster) as process:
        child, worker = begun("blind")
        worker.kill()
        until(lambda: gone(child))
        Path("hold-blind").unlink()
        assert results(process)[0] == local[0]
    assert len({row[2] for row in logged() if row[0] == "blind"}) == 2
    assert not Path("elsewhere/cache").exists()


def test_a_batch_runs_on_a_cluster_only_with_the_same_code(cluster, walkers, monkeypatch):
    from mot_cli.pools import cluster as module

    for name in "ab":
        Path(name, "det").mkdir(parents=True)
        Path(name, "det/det.txt").write_bytes(walkers.read_bytes())
    records = mot_cli.batch(mot_cli.track, ["a", "b"], output="out", scheduler=cluster)
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.txt", "b.txt"]
    assert records == mot_cli.batch(mot_cli.track, ["a", "b"])
    monkeypatch.setattr(module, "__version__", "0.0.1")
    with pytest.raises(mot_cli.MotError, match="has another version of mot"):
        mot_cli.batch(mot_cli.track, ["a", "b"], scheduler=cluster)


def test_a_worker_must_see_the_clients_own_files(tmp_path):
    from mot_cli.pools.cluster import Terms

    assert "does not see the same" in Terms(tmp_path, [tmp_path / "marker"], {}).broken()
    assert "has no folder" in Terms(tmp_path / "absent", [], {}).broken()


def sequence(folder, shade=0):
    for part in ("img1", "gt"):
        (folder / part).mkdir(parents=True)
    cv2.imwrite(str(folder / "img1/000001.jpg"), np.full((32, 32, 3), shade, np.uint8))
    (folder / "gt/gt.txt").write_text("1,1,2,2,9,9,1,1,1\n")


GOOD = {"detectors": '["starter"]', "score": '{ data = "a" }', "learn": '{ data = "b" }'}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ({"tracker": '["ocsort"]'}, "unknown key 'tracker'; did you mean 'trackers'"),
        ({"trackers": '["ocsrt"]'}, "trackers.ocsrt: unknown tracker 'ocsrt'"),
        ({"trackers.x.ocsort": "{ min_hit = 1 }"}, "did you mean 'min_hits'"),
        ({"trackers": "[]"}, "trackers: name at least one"),
        ({"trackers": "[1]"}, "expected text"),
        ({"compressors.x.prune": "{ ratio = 2 }"}, "ratio must be at most"),
        ({"compressors.x.prune": "{ ratio = 0.1, speedup = 2 }"}, "give only one"),
        ({"compressors.x.prune": '{ ratios = "r.toml" }'}, "r.toml: no such file"),
        ({"compressors.x": "{ prune = {}, quantize = {} }"}, "a chain of compressors is a list"),
        ({"compressors.x.quantize": '{ target = "cpus" }'}, "unknown target"),
        ({"compressors": '["prune"]', "learn": "{}"}, "prune needs footage"),
        ({"compressors": '["prune"]', "learn": '{ data = "a" }'}, "both learnt from and scored"),
        ({"detectors": '["gone.onnx"]'}, "gone.onnx: no such model file"),
        ({"detectors": '["yolox-s"]'}, "mot pull yolox-s"),
        ({"detectors": '{ x = { model = "starter", train = { step = 1 } } }'}, "did you mean 'steps'"),
        ({"score": '{ data = "c" }'}, "c: no such video"),
        ({"score": '{ data = "$MOT_NOWHERE/c" }'}, "set that environment variable"),
        ({"score": '{ data = "a", frame = "1:2" }'}, "score: unknown key 'frame'"),
        ({"score": '{ data = "a/img1/000001.jpg" }'}, "no ground truth"),
        ({"noise": "[-1]"}, "noise"),
        ({"corrupt": '["blurr=1"]'}, "blur"),
    ],
)
def test_a_fault_anywhere_in_a_study_is_refused_before_any_work(lines, message):
    for name in "ab":
        sequence(Path(name))
    Path("study.toml").write_text("".join(f"{key} = {value}\n" for key, value in (GOOD | lines).items()))
    with pytest.raises(mot_cli.MotError, match=f"^study.toml: .*{message}"):
        mot_cli.sweep("study.toml")
    assert len(Cache().listed("objects")) <= 1  # the starter


def test_the_papers_study_is_ready_for_its_data():
    for split in ("train", "test"):
        for name in "ab":
            sequence(Path("cchead/images", split, split + name))
    Path("paper.toml").write_bytes((EXAMPLES / "paper.toml").read_bytes())
    context = mot_cli.Context()
    for name in ("yolov3-darknet53", "yolov3-mobilenetv3", "ppyoloe-s", "yolox-s", "picodet-l"):
        context.cache.tag(name, context.cache.put(name.encode()))  # as mot pull leaves them
    study = read_study(Path("paper.toml"), context)
    axes = study.detectors, study.compressors, study.corruptions, study.trackers, study.score.paths
    assert list(map(len, axes)) == [5, 11, 3, 3, 2]


def test_the_small_study_is_valid(shared, monkeypatch):
    monkeypatch.setenv("MOT_TEST_DATA", str(shared))
    study = read_study(EXAMPLES / "small.toml", mot_cli.Context())
    assert study.learn.span[1] < study.score.span[0]
