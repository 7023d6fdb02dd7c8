"""Intel's Neural Compute Stick 2, through OpenVINO 2022.3: the last release that drives it."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mot_cli.api import Build, Built, Model, MotError, Need, Target, hookimpl, option
from mot_cli.api.install import ARM_ONNXRUNTIME, provide_python

from ..device import DeviceFacts, DeviceTarget
from .checker import SETUP, compile_graph, has_compiler

if TYPE_CHECKING:
    from mot_cli.api.device import EngineProcess

HERE = Path(__file__).parent
USB_DEVICES, MOVIDIUS = Path("/sys/bus/usb/devices"), "03e7"
ARCHIVE = "/opt/intel/openvino_2022"
LANES = 4  # the stick runs two requests at once, and two more hide the transfers
# The wheel lacks the stick's plugin, and only serves --simulate. It has no Arm build, and bounds NumPy and so OpenCV.
REQUIREMENTS = (
    "openvino==2022.3.2; platform_machine == 'x86_64'",
    "numpy>=1.24,<1.25",
    "opencv-python-headless>=4.10,<4.12",
    ARM_ONNXRUNTIME,
)
_ONLY_310 = 'usable "$python" || fail "OpenVINO 2022.3 needs Python 3.10; leave out PYTHON, and one is provided"\n'
# setupvars.sh reads the shell's arguments, and picks the bindings for the first python3 on PATH.
_IN_ARCHIVE = 'words=("$@"); PATH=$(dirname -- "$1"):$PATH; set --; source "$0" >/dev/null; exec "${words[@]}"'


@dataclass(frozen=True)
class Ncs2Options:
    check_with: str | None = option(None, "A Python with the MYRIAD compiler, to try the graph on; see mot doctor.")


class Ncs2(DeviceTarget):
    """The Intel Neural Compute Stick 2, in FP16 on OpenVINO 2022.3."""

    Options = Ncs2Options
    options: Ncs2Options
    lanes = LANES

    def needs(self) -> Sequence[Need]:
        python = self.options.check_with or "~/myriad/bin/python"
        return [Need("check graphs with the MYRIAD compiler", python if has_compiler(python) else None, SETUP)]

    def choose(self, model: Model, latency: Callable[[Model], float]) -> Model:
        model.check_changeable("lowered for the NCS2")
        if self.options.check_with and not has_compiler(self.options.check_with):
            raise MotError(f"{self.options.check_with} is not a Python with the MYRIAD compiler; to make one: {SETUP}")
        if model.precision != "float":
            self.remarks = ("The stick has no INT8, so the quantized model goes as FP16, from its float weights.",)
        return model.as_float()

    def build(self, build: Build) -> Built:
        from mot_cli.api.lowering import lower

        from .dialect import MYRIAD

        lowered = lower(build, MYRIAD, "fp16")
        checks = ["The MYRIAD compiler has not seen it: --check-with does that, and `mot doctor` says how."]
        if python := self.options.check_with:
            checks = [compile_graph(python, build.folder / graph["file"]) for graph in lowered.graphs.values()]
        return Built(
            readme=(HERE / "templates/README.md").read_text(),
            notes=(*self.remarks, *lowered.notes, *checks),
            facts={"graphs": lowered.graphs},
            requirements=REQUIREMENTS,
            before_install=provide_python() + _ONLY_310,
            precision="fp16",
            max_error=lowered.max_error,
        )

    def present(self, folder: Path, facts: Mapping[str, object]) -> bool:
        return any(path.read_text().strip() == MOVIDIUS for path in USB_DEVICES.glob("*/idVendor"))

    def start(self, folder: Path, facts: DeviceFacts) -> "EngineProcess":
        from mot_cli.api.device import EngineProcess, engine_python

        python = [engine_python(sys.executable)]
        archive = Path(os.environ.get("INTEL_OPENVINO_DIR") or ARCHIVE)
        if not self.simulate and (archive / "setupvars.sh").exists():
            has_ours = (archive / "python/python{}.{}".format(*sys.version_info)).is_dir()
            chosen = engine_python(sys.executable if has_ours else "/usr/bin/python3")
            python = ["bash", "-c", _IN_ARCHIVE, str(archive / "setupvars.sh"), chosen]
        settings = {"device": "CPU" if self.simulate else "MYRIAD"}
        return EngineProcess(python, HERE / "backends/stick.py", folder, facts["graphs"], settings, LANES)


@hookimpl
def mot_target() -> type[Target]:
    return Ncs2
