"""NVIDIA Jetson: ONNX for the board's TensorRT, which builds its engine from it on first use."""

import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from mot_cli.api import Build, Built, Int8Rules, Model, MotError, Target, hookimpl, option
from mot_cli.api.install import ARM_ONNXRUNTIME, provide_python

from ..device import DeviceFacts, DeviceTarget
from .boards import BOARDS, tensorrt_of

if TYPE_CHECKING:
    from mot_cli.api.device import EngineProcess

HERE = Path(__file__).parent
BOARD_PYTHON = "/usr/bin/python3"  # the only one that JetPack's TensorRT is built for
ENGINES, HALF = ".engines", "fp16"
REQUIREMENTS = (ARM_ONNXRUNTIME,)


@dataclass(frozen=True)
class JetsonOptions:
    board: Literal["nano", "tx2", "xavier", "orin"] = option("nano", "The Jetson module.")
    jetpack: str | None = option(None, "Its JetPack, such as 4.6.1 or 6; by default the oldest that the board takes.")
    precision: Literal["auto", "fp16", "fp32", "int8"] = option(
        "auto", "auto is fp16; for a quantized model on a board with INT8, the faster of the two on that board."
    )


class Jetson(DeviceTarget):
    """TensorRT on a Jetson Nano, TX2, Xavier or Orin."""

    Options = JetsonOptions
    options: JetsonOptions
    int8 = Int8Rules(symmetric=True, mixed=True)

    def choose(self, model: Model, latency: Callable[[Model], float]) -> Model:
        from mot_cli.api.quantization import requantize

        model.check_changeable("lowered for the Jetson")
        board, wanted = BOARDS[self.options.board], self.options.precision
        tensorrt_of(board, self.options.jetpack)
        if wanted == "int8" and not board.int8:
            raise MotError(f"the {board.title} has no INT8; leave out --precision, and the model goes as FP16")
        if wanted == "int8" or (wanted == "auto" and board.int8 and model.precision != "float"):
            return requantize(model, self.int8)
        if model.precision != "float" and not board.int8:
            form = "FP32" if wanted == "fp32" else "FP16"
            self.remarks = (
                f"The {board.title} has no INT8, so the quantized model goes as {form}, from its float weights.",
            )
        return model.as_float()

    def build(self, build: Build) -> Built:
        from mot_cli.api.lowering import Precision, lower

        from .dialect import dialect

        board = BOARDS[self.options.board]
        accepted = dialect(board, tensorrt_of(board, self.options.jetpack))
        floats: Precision = "fp32" if self.options.precision == "fp32" else "fp16"
        precision = floats if build.model.precision == "float" else "int8"
        lowered = lower(build, accepted, precision)
        rivals, allowed = {}, lowered.max_error
        if precision == "int8" and self.options.precision == "auto":
            # Small and depthwise layers are often faster in FP16, and only the board can tell.
            (build.folder / HALF).mkdir(exist_ok=True)
            try:
                half = lower(replace(build, model=build.model.as_float(), folder=build.folder / HALF), accepted, "fp16")
            except MotError as error:
                shutil.rmtree(build.folder / HALF)
                self.remarks += (f"It goes as INT8 alone, since FP16 is no choice: {error}.",)
            else:
                rivals = {each["file"]: f"{HALF}/{each['file']}" for each in half.graphs.values()}
                allowed += half.max_error  # the host's results are those of INT8
                self.remarks += (f"The {board.title} times INT8 against FP16 once, and keeps the faster.",)
        return Built(
            readme=(HERE / "templates/README.md").read_text().format(board=board.title, tensorrt=accepted.name),
            notes=(
                *self.remarks,
                *lowered.notes,
                f"TensorRT has not seen it yet: the {board.title} builds the engine in selftest.",
            ),
            facts={"graphs": lowered.graphs, "precision": precision, "rivals": rivals},
            requirements=REQUIREMENTS,
            before_install=provide_python(),
            precision=precision,
            max_error=allowed,
        )

    def present(self, folder: Path, facts: Mapping[str, object]) -> bool:
        from mot_cli.api.device import engine_python

        probe = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('tensorrt'))"
        try:
            return not subprocess.run([engine_python(BOARD_PYTHON), "-c", probe], capture_output=True).returncode
        except OSError:
            return False

    def start(self, folder: Path, facts: DeviceFacts) -> "EngineProcess":
        from mot_cli.api.device import EngineProcess, engine_python

        python, backend = (sys.executable, "stand_in.py") if self.simulate else (BOARD_PYTHON, "gpu.py")
        home = folder.absolute()
        rivals = {str(home / file): str(home / rival) for file, rival in facts.get("rivals", {}).items()}
        settings = {"precision": facts["precision"], "engines": str(home / ENGINES), "rivals": rivals}
        return EngineProcess([engine_python(python)], HERE / "backends" / backend, folder, facts["graphs"], settings)


@hookimpl
def mot_target() -> type[Target]:
    return Jetson
