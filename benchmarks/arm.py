"""Do bundles install and pass `selftest` on 64-bit Arm, with the real Arm wheels?

    python benchmarks/arm.py [PYTHON_VERSION]

QEMU emulates a Cortex-A72, as in a Raspberry Pi 4, so this says nothing about speed. It needs qemu-user,
g++-aarch64-linux-gnu for the C library, and micromamba, which puts an Arm Python into build/.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import mot_cli

EMULATOR = "qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu"
PEOPLE = Path(os.environ.get("MOT_TEST_DATA", "../shared"), "data/mot15/train/PETS09-S2L1")


def arm_python(version: str) -> Path:
    """A script that stands for the interpreter. Python finds its environment by the name it was called by."""
    folder = Path(__file__).resolve().parents[1] / f"build/arm-python{version}"
    if not (script := folder / "bin/emulated").exists():
        wanted = ["--platform", "linux-aarch64", "--channel", "conda-forge", "--no-pyc", f"python={version}"]
        subprocess.run(["micromamba", "create", "-qy", "--prefix", folder, *wanted], check=True, stdout=sys.stderr)
        script.write_text(f'#!/bin/sh\nexec {EMULATOR} -0 "$0" {shlex.quote(f"{folder}/bin/python{version}")} "$@"\n')
        script.chmod(0o755)
    return script


def main(version: str = "3.13") -> int:
    print("| bundle | machine | Python | selftest |\n|---|---|---|---|")
    record = mot_cli.quantize(model="starter", data=PEOPLE, frames="1:100", method="ptq", images=4, max_drop=1)
    # The first has every package that the others need.
    bundles = {
        "cpu, OpenVINO, float": {"target": "cpu", "engine": "openvino", "precision": "float"},
        "cpu, ONNX Runtime, INT8": {"target": "cpu", "engine": "onnxruntime", "precision": "int8"},
        "kv260, emulator": {"target": "kv260"},
    }
    passed, variables = [], os.environ | {"PYTHON": str(arm_python(version)), "PIP_COMPILE": "false"}
    with tempfile.TemporaryDirectory() as scratch:
        for index, (name, options) in enumerate(bundles.items()):
            mot_cli.deploy(record, source=PEOPLE, output=(bundle := Path(scratch, str(index))), **options)
            (bundle / ".host-python").unlink()
            if not index:
                subprocess.run([bundle / "install"], env=variables, check=True, stdout=sys.stderr)
                variables["MOT_PYTHON"] = str(bundle / ".venv/bin/python")
            command = [bundle / "selftest", *(["--simulate"] if options["target"] == "kv260" else [])]
            printed = subprocess.run(command, env=variables, stdout=subprocess.PIPE).stdout
            outcome = json.loads(printed)["selftest"] if printed else {"passed": False, "machine": "none"}
            machine = outcome["machine"].partition(",")[0]
            passed.append(outcome["passed"] and machine == "aarch64")
            print(f"| {name} | {machine} | {version} | {'passes' if passed[-1] else 'FAILS'} |", flush=True)
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
