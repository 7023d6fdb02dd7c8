"""What a command imports is most of what its start costs."""

import re
import subprocess
import sys
from pathlib import Path

from mot_cli.cli import BUILT_IN
from mot_cli.datasets.scene.sequence import write_sequence

ROOT = Path(__file__).parents[2]
TRAINING = {"train", "distill", "prune"}
STUDY = 'score.data = "scene"\ndetectors.starter.model = "starter"\ntrackers.ByteTrack.bytetrack = {}\n'
LINES = [
    "mot plugins",
    "mot doctor",
    "mot init --help",
    "mot pull --help",
    "mot serve --help",
    "mot quantize --data scene --method ptq --images 1 --max-drop 1 | mot export -o model.mot",
    "mot import model.mot | mot show",
    "mot detect scene --classes person,head | mot track | mot bind --video seen.mp4 | mot eval"
    " | mot count --zone line=0.5,0,0.5,1 | mot report | mot deploy --target cpu",
    "mot detect scene | mot tune --trials 1",
    "mot bench scene --frames 1:2",
    "mot sweep study.toml",
    "mot cache list",
]


def test_no_command_that_does_not_train_imports_torch():
    assert set(re.findall(r"(?<!\.)mot (\w+)", " ".join(LINES))) == BUILT_IN.keys() - TRAINING
    write_sequence(Path("scene"), 25)
    Path("study.toml").write_text(STUDY)
    # One process for all, since the engines and the kernels take longer to load than to run.
    script = """
import contextlib, os, sys
from mot_cli.cli import mot
for line in sys.argv[1:]:
    piped = open(os.devnull)
    for command in line.split("|"):
        sys.stdin = piped
        with open("next", "w") as out, contextlib.redirect_stdout(out):
            mot(command.split()[1:], standalone_mode=False)
        os.replace("next", "record")
        piped = open("record")
        assert "torch" not in sys.modules, command
"""
    done = subprocess.run([sys.executable, "-c", script, *LINES], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_every_command_has_a_benchmark(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import everything

    assert everything.untimed() == []
    monkeypatch.delitem(everything.CASES, "doctor")
    assert everything.untimed() == ["doctor"]


def test_a_saved_kernel_runs_without_the_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "kernels"))
    Path("ramp.py").write_text(
        "import sys, numpy as np\nfrom mot_cli.core.compiled import kernel\n"
        "@kernel\ndef ramp(count):\n    return np.arange(count)\n"
        "print(ramp(3), 'numba' in sys.modules)\n"
    )
    said = [subprocess.check_output([sys.executable, "ramp.py"], text=True) for _ in range(2)]
    assert said == ["[0 1 2] True\n", "[0 1 2] False\n"]


def test_a_stage_that_the_cache_can_answer_starts_without_numpy():
    names = "track", "detect", "eval", "bind", "deploy", "compress", "show", "cache"
    code = "".join(f"import mot_cli.commands.{name}; " for name in names) + "import sys; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
