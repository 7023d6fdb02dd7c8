"""The Kria KV260: a cascade gets streaming kernels for Vitis HLS, and any other INT8 model the engine in Verilog."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mot_cli.api import MAIN, Accelerator, Build, Built, Int8Rules, Model, MotError, Need, Target, hookimpl

if TYPE_CHECKING:
    from mot_cli.api.arrays import Tensor
    from mot_cli.api.detection import Engine

CASCADE = {"pnet", "rnet", "onet"}
BUNDLED = (
    *("abi", "calls", "device", "emulator", "engine_host", "host", "kernels", "network", "simulation"),
    *("streaming_host", "synthesis", "vectors", "vitis", "xrt"),
)


class Kv260(Target):
    """FPGA kernels for the Kria KV260, checked bit for bit in simulation."""

    int8 = Int8Rules(symmetric=False, mixed=False)
    can_simulate = True
    bundle_modules = tuple(f"{__name__}.{name}" for name in BUNDLED)

    def needs(self) -> Sequence[Need]:
        vitis = "install Vitis 2023.2 or later, and source its settings64.sh"
        return (
            Need("a cascade's C simulation (g++)", shutil.which("g++"), "apt install g++"),
            Need("the engine's cycles (verilator)", shutil.which("verilator"), "conda install conda-forge::verilator"),
            Need("the engine's resources (yosys)", shutil.which("yosys"), "conda install conda-forge::yosys"),
            Need("device-tree overlay (dtc)", shutil.which("dtc"), "apt install device-tree-compiler"),
            Need("a cascade's synthesis (vitis-run)", shutil.which("vitis-run"), vitis),
            Need("bitstream (v++)", shutil.which("v++"), vitis),
        )

    @classmethod
    def accelerator(cls, model: Model) -> Accelerator | None:
        from .abi import DEPTHWISE_TAPS, LANES, PIXELS
        from .engine import milliseconds

        if set(model.graphs) != {MAIN}:  # a cascade's kernels are sized to fit the model
            return None
        each = PIXELS * LANES
        return Accelerator(milliseconds, each * LANES, each * DEPTHWISE_TAPS, LANES)

    def choose(self, model: Model, latency: Callable[[Model], float]) -> Model:
        model.check_changeable("lowered for the KV260")
        if model.precision == "float":
            raise MotError("the kv260 target needs an INT8 model, and this one is float; add `mot quantize` before it")
        if model.precision == "mixed":
            raise MotError(
                "the kv260 target needs every operator in INT8, and this model keeps some in float; "
                "quantize it with `mot quantize --target kv260`"
            )
        if set(model.graphs) not in ({MAIN}, CASCADE):
            raise MotError(
                "the kv260 target runs one graph, or a cascade's pnet, rnet and onet, and this model has "
                f"{', '.join(model.graphs)}; use `--target cpu`"
            )
        return model

    def build(self, build: Build) -> Built:
        from .writer import write

        if MAIN in build.model.graphs:
            from . import engine

            return write(engine.design(build.model.graphs[MAIN], build.tensors), build.folder)
        from . import streaming

        return write(streaming.design(build.model, build.tensors), build.folder)

    def present(self, folder: Path, facts: Mapping[str, object]) -> bool:
        from .xrt import present

        return present()

    def engines(self, folder: Path, model: Model, facts: Mapping[str, object]) -> "Callable[[], Mapping[str, Engine]]":
        from .host import Host

        host = Host(folder, facts, self.simulate)
        if not self.simulate:
            host.replay()  # a bitstream that missed its timing must not pass its results off as tracks
        return host.engines

    def selftest(self, folder: Path, tensors: "Sequence[Tensor]", facts: Mapping[str, object]) -> Sequence[str]:
        from .host import Host

        return Host(folder, facts, self.simulate).check(tensors)


@hookimpl
def mot_target() -> type[Target]:
    return Kv260
