"""What holds for any target."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ..contracts import registry
from ..core.files import Place
from ..stages.compress import compress
from ..stages.deploy import deploy
from ..stages.track import track
from .common import PluginChecks

FRAMES = "1:6"
PIXELS = 2


def check_bundle(model: Place, footage: Path, target: str, options: Mapping[str, Any]) -> None:
    """A bundle passes its selftest, and gives the host's tracks. A device is simulated."""
    deploy(track(source=footage, frames=FRAMES, model=model, output="host.txt"), target=target, output="out", **options)
    assert {"README.md", "install", "manifest.json", "run", "selftest"} <= {path.name for path in Path("out").iterdir()}
    simulate = ["--simulate"] if registry.load("target", target).can_simulate else []
    outcome = json.loads(_run("out/selftest", *simulate))["selftest"]
    assert outcome["passed"]
    assert outcome["latency_ms"]["inference"] > 0
    _run("out/run", str(footage), "--frames", FRAMES, "-o", "bundle.txt", *simulate)
    hosts, ours = (np.loadtxt(name, delimiter=",", ndmin=2)[:, [0, 2, 3, 4, 5]] for name in ("host.txt", "bundle.txt"))
    assert len(hosts), "the model finds nothing in the footage fixture"
    assert abs(len(ours) - len(hosts)) <= 0.1 * len(hosts)
    assert np.median(abs(hosts[:, None] - ours).max(axis=2).min(axis=1)) <= PIXELS


def _run(*words: str) -> str:
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


class TargetChecks(PluginChecks):
    kind = "target"
    quantized: ClassVar[bool] = False
    """Whether to give it an INT8 model."""

    def test_its_bundle_checks_itself_and_gives_the_hosts_tracks(self, name: str, model: Place, footage: Path) -> None:
        if self.quantized:
            quantized = compress(
                "quantize", model=model, data=footage, target=name, method="ptq", images=4, enforce=False
            )
            model = quantized["model"]
        check_bundle(model, footage, name, self.options)
