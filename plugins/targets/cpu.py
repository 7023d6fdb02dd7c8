"""A bundle for any Linux machine's processor."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from mot_cli.api import Build, Built, Int8Rules, Model, MotError, Target, hookimpl, option

if TYPE_CHECKING:
    from mot_cli.api.detection import Engine


@dataclass(frozen=True)
class CpuOptions:
    engine: Literal["auto", "onnxruntime", "openvino"] = option("auto", "The engine; auto takes the faster here.")
    precision: Literal["auto", "float", "int8"] = option("auto", "The form to ship; auto takes the faster here.")


class Cpu(Target):
    """Any x86-64 or 64-bit Arm processor, on ONNX Runtime or OpenVINO."""

    Options = CpuOptions
    options: CpuOptions
    int8 = Int8Rules(symmetric=False, mixed=True)

    def choose(self, model: Model, latency: Callable[[Model], float]) -> Model:
        wanted = self.options.precision
        if model.precision == "float":
            if wanted == "int8":
                raise MotError("the model is not quantized; add `mot quantize` before `mot deploy`")
            return model
        if model.run_only:
            if wanted == "float":
                raise MotError("the model was imported as INT8, and has no float form; leave out --precision")
            return model
        if wanted == "auto":
            return min(model, model.as_float(), key=latency)
        return model.as_float() if wanted == "float" else model

    def build(self, build: Build) -> Built:
        from mot_cli.api.engines import engine_for, open_engine

        engine = engine_for(build.model, build.tensors[0]) if self.options.engine == "auto" else self.options.engine
        if self.options.engine != "auto":
            for graph in build.model.graphs.values():
                open_engine(graph, engine)  # an engine that cannot run the graph says so here, and not on the board
        readme = f"The model runs on the processor, through {engine}, with one frame on each core."
        needs = (engine, "openvino-telemetry") if engine == "openvino" else (engine,)  # a release that can opt out
        return Built(readme, (f"Runs on {engine}.",), {"engine": engine}, needs)

    def engines(self, folder: Path, model: Model, facts: Mapping[str, object]) -> "Callable[[], Mapping[str, Engine]]":
        from mot_cli.api.engines import fastest_engines

        return fastest_engines(model, str(facts["engine"]))


@hookimpl
def mot_target() -> type[Target]:
    return Cpu
