"""What holds for plugins of every kind, and the fixtures that the checks share."""

import ast
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

import pytest

from ..contracts import registry
from ..core import options
from ..core.files import Place

HEAVY = ("onnx", "torch")
SCENE_FRAMES = 40


def isolate(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Give a test its own cache and working folder, and none of the user's settings."""
    for variable in [key for key in os.environ if key.startswith("MOT_") and not key.startswith("MOT_TEST_")]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("MOT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


class PluginChecks:
    plugin: ClassVar[str]
    """The entry point's name."""
    options: ClassVar[Mapping[str, Any]] = {}
    """For a compressor or a target: the options to check it with."""
    kind: ClassVar[str]

    @pytest.fixture
    def name(self) -> str:
        return self.plugin

    @pytest.fixture(autouse=True)
    def apart(self, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
        isolate(tmp_path, monkeypatch)

    @pytest.fixture
    def model(self) -> Place:
        """Anything that `--model` takes. Override it, and `footage`, to check with your own."""
        return "starter"

    @pytest.fixture
    def footage(self, tmp_path_factory: pytest.TempPathFactory) -> Path:
        """A short source in which `model` finds something."""
        from ..datasets.scene.sequence import write_sequence

        folder = tmp_path_factory.getbasetemp() / "mot-scene"
        if not folder.exists():
            write_sequence(folder, SCENE_FRAMES)
        return folder

    def test_it_has_a_summary_and_valid_documented_options(self, name: str) -> None:
        plugin = registry.load(self.kind, name)
        assert plugin.__doc__, "mot plugins shows the first line of the class's docstring"
        assert all(field.help for field in options.declared(plugin.Options).values())
        defaults = {key: value for key, value in asdict(plugin.Options()).items() if value is not None}
        assert options.build(plugin.Options, defaults, name) == plugin.Options()

    def test_it_imports_only_the_api(self, name: str) -> None:
        source = Path(sys.modules[registry.load(self.kind, name).__module__].__file__ or "")
        modules = set()
        for node in ast.walk(ast.parse(source.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules |= {f"{node.module}.{alias.name}" for alias in node.names}
        assert not {each for each in modules if each.startswith("mot_cli.") and not each.startswith("mot_cli.api")}

    def test_loading_it_imports_neither_torch_nor_onnx(self, name: str) -> None:
        """Bundles have neither, and every stage of a pipe would wait for them."""
        probe = "import sys; from mot_cli.contracts.registry import load; load(*sys.argv[1:]); print(*sys.modules)"
        done = subprocess.run(
            [sys.executable, "-c", probe, self.kind, name], capture_output=True, text=True, check=True
        )
        assert set(HEAVY).isdisjoint(done.stdout.split())
