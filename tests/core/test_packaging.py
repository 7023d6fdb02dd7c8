import ast
import json
import os
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from mot_cli.contracts import registry
from mot_cli.workspace import fingerprint

ROOT = Path(__file__).parents[2]
PACKAGES = {"mot_cli": "mot_cli", "plugins": "mot_plugins"}


def sources(folder):
    return [path for path in (ROOT / folder).rglob("*") if path.is_file() and "__pycache__" not in path.parts]


def imported(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module


def test_the_wheel_holds_every_file(tmp_path):
    for folder in PACKAGES:
        shutil.copytree(ROOT / folder, tmp_path / "project" / folder)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path / "project")
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "./project"], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == {
        f"{package}/{path.relative_to(ROOT / folder)}"
        for folder, package in PACKAGES.items()
        for path in sources(folder)
    }


def test_the_core_and_the_plugins_meet_only_in_the_api():
    assert not [name for name in imported("mot_cli") if name.startswith(("mot_plugins", "plugins"))]
    ours = {name for name in imported("plugins") if name.startswith(("mot_", "plugins"))}
    assert {name for name in ours if not name.startswith("mot_cli.api")} == set()


def test_help_imports_no_plugin_and_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mot_cli", "--help"], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"mot_plugins", "numpy", "numba", "onnx", "torch", "rich"}


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The example package, installed with pip into a folder of its own."""
    folder = tmp_path_factory.mktemp("example")
    shutil.copytree(ROOT / "examples/plugin", folder / "source")
    install = [sys.executable, "-m", "pip", "install", "-q", "--target", folder / "site", folder / "source"]
    subprocess.run(install, check=True)
    return folder / "site"


@pytest.fixture
def site(example, tmp_path, monkeypatch):
    shutil.copytree(example, tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    return tmp_path / "site"


def test_the_example_passes_the_kit(site):
    words = "-q", "-p", "no:cacheprovider", "-k", "not bundle", ROOT / "examples/plugin/tests"
    done = subprocess.run([sys.executable, "-m", "pytest", *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_a_separate_packages_plugins_work_in_a_pipe_and_in_a_bundle(site, mot, shell):
    helpers = runpy.run_path(ROOT / "examples/plugin/tests/test_example.py")
    helpers["write_model"](Path("spots.onnx"))
    helpers["write_frames"](Path("frames"))
    assert "reach" in mot("plugins", "trackers").stdout
    done = shell(
        "mot shrink --model spots.onnx --data frames --smallest 0.9 --max-drop 0.5 | mot quantize --method ptq"
        " | mot track frames --tracker nearest --reach 0.7 -o tracks.txt | mot deploy --target container --python 3.11"
    )
    assert done.returncode == 0, done.stderr
    assert mot("ids", "tracks.txt").stdout == "4\n"
    assert "python:3.11" in Path("bundle/Containerfile").read_text()
    manifest = json.loads(Path("bundle/manifest.json").read_text())
    assert (manifest["detector"]["name"], manifest["tracker"]["options"]) == ("peaks", {"reach": 0.7})
    assert [entry["stage"] for entry in manifest["lineage"]] == ["import", "shrink", "quantize"]
    shutil.rmtree(site)
    subprocess.run(["bundle/selftest"], check=True)
    subprocess.run(["bundle/run", "frames", "-o", "again.txt"], check=True)
    assert Path("again.txt").read_text() == Path("tracks.txt").read_text()


def test_a_change_to_a_plugins_source_misses_the_cache(site, mot, walkers):
    def track():
        mot("track", "--detections", walkers, "--fps", "10", "--tracker", "nearest", "-o", "tracks.txt")
        return Path("tracks.txt").read_text()

    assert track()
    source = site / "mot_example/nearest.py"
    source.write_text(source.read_text().replace("return 0.5", "return 0.95"))
    assert not track()


def test_a_plugins_key_covers_what_it_imports_from_further_out():
    """The starter lies in detectors/architectures, and decodes with detectors/dense."""
    whole = Path(sys.modules[registry.load("detector", "starter").__module__].__file__).parents[2]
    assert fingerprint.code("detector", "starter") == fingerprint.source_digest(whole)


def test_a_broken_plugin_is_named_and_the_rest_works(site, mot, walkers):
    (site / "mot_example/nearest.py").write_text("import a_missing_module")
    listing = mot("plugins", "trackers")
    assert "'nearest'" in listing.stderr
    assert "bytetrack" in listing.stdout
    mot("track", "--detections", walkers, "--tracker", "bytetrack")
    assert "a_missing_module" in mot("track", "--detections", walkers, "--tracker", "nearest", ok=False).stderr
