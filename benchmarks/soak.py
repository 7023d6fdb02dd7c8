"""Kills each command at random moments, and fills its disk. No file may be half written, and a rerun must be right.

    python benchmarks/soak.py [--rounds N] [--seed N] [COMMAND ...]

Each round starts from an empty cache, so it also shows that the same inputs give the same digests.
"""

import argparse
import importlib
import json
import os
import random
import resource
import select
import shlex
import shutil
import signal
import sys
import tempfile
import time
import traceback
from dataclasses import dataclass
from pathlib import Path

from mot_cli import cli
from mot_cli.contracts import registry
from mot_cli.core.files import PARTIAL, digest_file

LEARN = "--data ../scene --classes person"
COMMANDS = {
    "import": "import ../starter.mot --classes head",
    "train": f"train {LEARN} --steps 2 --batch 2 --crop 64 --size 128",
    "prune": f"prune {LEARN} --ratio 0.1 --strategy uniform --recovery none",
    "quantize": f"quantize {LEARN} --method ptq --images 2 --correction bias --max-drop 1",
    "detect": "detect ../scene --frames 1:2 -o boxes.parquet --crops crops",
    "track": "track ../scene --frames 1:3 -o tracks.xml --video seen.mp4 --counts counts.csv --zone a=0,0,1,1",
    "batch": "track ../scene ../scene/video.mp4 --frames 1:2 -o tracks",
    "bind": "bind --tracks ../tracks.csv --fps 25 -o bound.txt",
    "eval": "eval --tracks ../tracks.csv --gt ../scene",
    "count": "count ../scene --tracks ../tracks.csv --zone a=0,0,1,1 -o counts.csv --heatmap heat.png",
    "export": "export --model starter -o model.onnx",
    "deploy": "deploy --target cpu --model starter -o bundle",
    "report": "report ../run.json",
    "sweep": "sweep ../study.toml",
    "tag": "cache tag door --model starter",
}
STUDY = 'detectors = ["starter"]\ntrackers = ["stride", "bytetrack"]\nscore = { data = "scene", frames = "1:2" }\n'
PIPE = "detect ../scene --frames 1:3", "track", "eval"
PIPES = 8
FRAMES = 16
PATIENCE_SECONDS = 600
TIMED = ("fps", "latency_ms", "inference_ms", "latency_engine")
CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.utime", "os.chmod")


@dataclass
class Run:
    status: int
    records: str
    said: str
    seconds: float


def start(work, stdin=None):
    """Does `work` in a copy of this process, whose libraries are loaded already. Returns what `finish` takes."""
    pipes = os.pipe(), os.pipe()
    sys.stdout.flush()
    if pid := os.fork():
        for _, writing in pipes:
            os.close(writing)
        return pid, pipes[0][0], pipes[1][0], time.monotonic()
    signal.alarm(PATIENCE_SECONDS)
    for number, descriptor in enumerate((stdin or os.open(os.devnull, os.O_RDONLY), pipes[0][1], pipes[1][1])):
        os.dup2(descriptor, number)
    status = 0
    try:
        work()
    except SystemExit as end:
        status = int(bool(end.code))
        print(end.code or "", file=sys.stderr, end="")
    except BaseException:
        status = 99
        traceback.print_exc()
    sys.stderr.flush()
    os._exit(status)


def finish(pid, out, err, began, kill_after=None):
    if kill_after is not None and not select.select([out], [], [], kill_after)[0]:
        os.kill(pid, signal.SIGKILL)
    with os.fdopen(out) as records, os.fdopen(err) as said:
        texts = records.read(), said.read()
    return Run(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), *texts, time.monotonic() - began)


def command(line, before=lambda: None):
    def work():
        before()
        sys.argv = ["mot", *shlex.split(line)]
        cli.main()

    return work


def mot(line, before=lambda: None, kill_after=None):
    return finish(*start(command(line, before)), kill_after)


def succeeded(run):
    assert run.status == 0, run.said
    return run


def on_each_change(act):
    """Calls `act` with a number just before the process makes, moves or removes a file."""
    changes = iter(range(sys.maxsize))

    def hear(event, details):
        writes = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in CHANGES) and not str(details[0]).endswith(".lock"):
            act(next(changes))

    sys.addaudithook(hear)


def outputs():
    """Each file's digest. A report holds timings, so its page is known only by its end."""
    files = (path for path in Path().rglob("*") if path.is_file() and PARTIAL not in str(path))
    return {
        str(path): path.read_bytes()[-8:] if path.suffix == ".html" else digest_file(path)
        for path in files
        if path.parts[0] != "cache"
    }


def results(records):
    """Less what was timed."""
    return [
        json.loads(line, object_hook=lambda part: {key: part[key] for key in part if key not in TIMED})
        for line in records.splitlines()
    ]


def afresh(root):
    os.chdir(root)
    shutil.rmtree("work", ignore_errors=True)
    Path("work").mkdir()
    os.chdir("work")


def soak(root, line, rounds, chance):
    """Returns how many of the rounds stopped the command."""
    afresh(root)
    clean = succeeded(mot(line, lambda: on_each_change(lambda _: os.write(2, b"\0"))))
    expected, changes = outputs(), clean.said.count("\0")
    sizes = sorted({path.stat().st_size for path in Path().rglob("*") if path.is_file()} - {0})
    stopped, first = 0, chance.randrange(3)
    for number in range(first, first + rounds):
        afresh(root)
        if number % 3 == 0:
            moment = chance.randrange(changes)
            fault = f"killed at change {moment}"
            run = mot(line, lambda at=moment: on_each_change(lambda n: n == at and signal.raise_signal(signal.SIGKILL)))
        elif number % 3 == 1:
            seconds = chance.uniform(0, clean.seconds)
            fault, run = f"killed after {seconds:.3f} s", mot(line, kill_after=seconds)
        else:
            room = int(chance.choice(sizes) * chance.random())
            fault = f"no room past {room} bytes"
            run = mot(line, lambda most=room: resource.setrlimit(resource.RLIMIT_FSIZE, (most, most)))
            assert run.status == 0 or (run.status == 1 and "too large" in run.said), f"{line}, {fault}: {run.said}"
            assert not list(Path().rglob(PARTIAL + "*")), f"{line}, {fault}: a partial file is left"
        stopped += run.status != 0
        assert outputs().items() <= expected.items(), f"{line}, {fault}: an output is not whole"
        succeeded(mot("cache verify"))
        again = succeeded(mot(line))
        assert results(again.records) == results(clean.records), f"{line}, {fault}: the rerun's record differs"
        assert outputs() == expected, f"{line}, {fault}: {outputs().items() ^ expected.items()} differ"
    return stopped


def start_pipe():
    stages = []
    for line in PIPE:
        stages.append(start(command(line), stages[-1][1] if stages else None))
    return stages


def finish_pipe(stages):
    runs = [succeeded(finish(*stage)) for stage in reversed(stages)]
    return results(runs[0].records)


def crowd(root):
    """Pipelines on one cache, which is emptied again and again while they run."""
    afresh(root)
    succeeded(mot("cache tag door --model starter"))
    expected = finish_pipe(start_pipe())
    for path in Path("cache").rglob("*"):
        os.utime(path, (0, 0))
    pipes = [start_pipe() for _ in range(PIPES)]
    while len(select.select(ends := [pipe[-1][1] for pipe in pipes], [], [], 0.05)[0]) < len(ends):
        succeeded(mot("cache gc --older-than 0"))
    assert [finish_pipe(pipe) for pipe in pipes] == [expected] * PIPES
    for line in "cache gc --older-than 0", "cache verify", "show door":
        succeeded(mot(line))


def prepare(root, names):
    from mot_cli.datasets.scene.sequence import write_sequence

    libraries = ["av", "cv2", "onnx", "jinja2", "mot_cli.runtime.pipeline", "mot_cli.formats.arrow"]
    for module in libraries + ["torch"] * bool({"train", "prune"} & set(names)):
        importlib.import_module(module)
    registry.create_tracker("stride").update([])
    os.environ.update(MOT_CACHE_DIR="cache", MOT_ENGINE="onnxruntime")  # the faster engine is a matter of timing
    succeeded(finish(*start(lambda: write_sequence(root / "scene", FRAMES))))
    (root / "study.toml").write_text(STUDY)
    afresh(root)
    succeeded(mot("export --model starter -o ../starter.mot"))
    tracked = succeeded(mot("track ../scene --frames 1:4 --classes person,head -o ../tracks.csv"))
    (root / "run.json").write_text(tracked.records)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", metavar="COMMAND", nargs="*", help=f"of {', '.join(COMMANDS)} and pipes")
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    names = given.names or [*COMMANDS, "pipes"]
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder), names)
        for name in names:
            if name == "pipes":
                crowd(Path(folder))
                print(f"pipes: pass, {PIPES} at once under gc")
            else:
                stopped = soak(Path(folder), COMMANDS[name], given.rounds, random.Random(f"{given.seed} {name}"))
                print(f"{name}: pass, stopped in {stopped} of {given.rounds} rounds")


if __name__ == "__main__":
    main()
