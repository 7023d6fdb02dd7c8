"""What works, and what is said, when no extra is installed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import tomli

from mot_cli.contracts import registry
from mot_cli.core.extras import EXTRAS
from mot_cli.datasets.scene.sequence import write_sequence

PROJECT = tomli.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
ABSENT = sorted({"pandas", *(module for modules in EXTRAS.values() for module in modules)})
HIDING = f"""
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, path=None, target=None: None if name in {ABSENT} else find(name, path, target)
"""
# One process runs all the lines, since the engines and the kernels take longer to load than to run.
PIPES = """
import contextlib, os, sys
from mot_cli.cli import mot
for line in sys.argv[1:]:
    sys.stdin = open(os.devnull)
    for command in line.split("|"):
        with open("next", "w") as out, contextlib.redirect_stdout(out):
            mot(command.split(), standalone_mode=False)
        os.replace("next", "record")
        sys.stdin = open("record")
"""


@pytest.fixture(autouse=True)
def plain(tmp_path, monkeypatch):
    """Hide the extras' modules from every process that the test starts."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(HIDING)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)


def test_the_extras_are_those_of_the_package():
    assert EXTRAS.keys() == PROJECT["optional-dependencies"].keys() - {"dev"}
    assert not {re.split(r"[^\w-]", requirement)[0] for requirement in PROJECT["dependencies"]} & set(ABSENT)


def test_all_that_does_not_train_works():
    write_sequence(Path("scene"), 25)
    lines = [
        "plugins",
        "quantize --data scene --classes person --images 1 --max-drop 1 | export -o model.mot",
        "import model.mot | track scene | eval | count --zone line=0.5,0,0.5,1 | export -o tracks.parquet | report",
        *(
            f"track scene --model model.mot --frames 1:2 | deploy --target {name} -o {name}"
            for name in registry.installed("target")
        ),
        "doctor",
    ]
    done = subprocess.run([sys.executable, "-c", PIPES, *lines], capture_output=True, text=True)
    assert done.returncode == 0 and "broken" not in done.stderr, done.stderr
    assert re.search(r"yes +plugins: all \d+ load", Path("record").read_text())
    assert all(Path(name, "manifest.json").is_file() for name in registry.installed("target"))


@pytest.mark.parametrize(
    ("words", "extra"),
    [
        ("train", "train"),
        ("prune", "train"),
        ("quantize --method qat", "train"),
        ("eval --engine motmetrics", "toolkits"),
    ],
)
def test_a_missing_extra_is_named_without_waiting_for_the_pipe(words, extra):
    command = [sys.executable, "-m", "mot_cli", *words.split()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.wait(timeout=60) == 1  # its stdin is still open
        assert process.stderr.read().endswith(f'run: pip install ".[{extra}]"\n')


def test_a_quantization_over_its_budget_says_that_training_might_help(mot):
    write_sequence(Path("scene"), 25)
    said = mot("quantize", "--data", "scene", "--images", "1", "--max-drop", "0", ok=False).stderr
    assert "the budget is 0" in said and 'pip install ".[train]"' in said


@pytest.mark.parametrize("module", ["training", "pruning"])
def test_a_plugin_that_imports_what_needs_torch_gets_the_line(module):
    done = subprocess.run([sys.executable, "-c", f"import mot_cli.api.{module}"], capture_output=True, text=True)
    assert done.stderr.endswith('run: pip install ".[train]"\n')


def test_completion_offers_a_compressors_flags(mot):
    asked = {"_MOT_COMPLETE": "bash_complete", "COMP_WORDS": "mot prune --spe", "COMP_CWORD": "2"}
    done = mot(env=os.environ | asked)
    assert "--speedup" in done.stdout and not done.stderr
