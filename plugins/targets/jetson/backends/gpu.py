"""TensorRT 8.0 to 10. Device memory comes from the CUDA runtime through ctypes, since JetPack has no PyCUDA."""

import ctypes
import hashlib
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Callable  # noqa: UP035

import tensorrt as trt

VERSION = tuple(int(part) for part in trt.__version__.split(".")[:2])
CUDA_RUNTIMES = [f"libcudart.so.{release}" for release in ("10.2", "11.0", "12", "13")]
CUDA_RUNTIMES.append("/usr/local/cuda/lib64/libcudart.so")
TO_DEVICE, TO_HOST = 1, 2  # cudaMemcpyKind
BOARD_NAME = Path("/proc/device-tree/model")
ROUNDS = 40  # of timing
WORKSPACE_SHARE = 8  # the GPU has no memory of its own, so tactics get an eighth of the board's


class Device:
    def __init__(self, settings: dict) -> None:
        if not (8, 0) <= VERSION < (11, 0):
            raise RuntimeError(f"needs TensorRT 8.0 to 10, as in JetPack 4.6 to 7, and found {trt.__version__}")
        self.precision, self.folder = settings["precision"], Path(settings["engines"])
        self.rivals, self.chosen = settings["rivals"], set()  # type: dict, set
        self.cuda = Cuda()
        self.logger = trt.Logger(trt.Logger.ERROR)
        trt.init_libnvinfer_plugins(self.logger, "")  # some operators are parsed into plugins
        self.runtime = trt.Runtime(self.logger)

    @property
    def description(self) -> str:
        timed = ", as the faster of INT8 and FP16 here" if self.rivals else ""
        return f"TensorRT {trt.__version__} in {' and '.join(sorted(self.chosen)).upper()}{timed}"

    def load(self, path: str) -> Callable[[list], "Lane"]:
        graphs = {self.precision: Path(path)}
        if path in self.rivals:
            graphs["fp16"] = Path(self.rivals[path])

        def lane(buffers: list) -> Lane:
            precision = self.faster(graphs, buffers) if len(graphs) > 1 else self.precision
            self.chosen.add(precision)
            return Lane(self.engine(graphs[precision], precision), buffers, self.cuda)

        return lane

    def faster(self, graphs: dict, buffers: list) -> str:
        """The choice is kept, so that a busy moment at some later start cannot change the results."""
        kept = self.kept(graphs["int8"], "int8").with_suffix(".choice")
        if kept.exists() and kept.read_text(errors="replace") in graphs:
            return kept.read_text()
        lanes = {name: Lane(self.engine(path, name), buffers, self.cuda) for name, path in graphs.items()}
        seconds = {name: [] for name in lanes}  # type: dict
        for _ in range(ROUNDS):  # in turn, since the GPU's clock rises as it works
            for name, lane in lanes.items():
                start = time.perf_counter()
                lane()
                seconds[name].append(time.perf_counter() - start)
        typical = {name: statistics.median(each) * 1000 for name, each in seconds.items()}
        times = ", ".join(f"{ms:.2f} ms in {name.upper()}" for name, ms in typical.items())
        print(f"{graphs['int8'].name} takes {times}", file=sys.stderr, flush=True)
        precision = min(typical, key=typical.__getitem__)
        keep(precision.encode(), kept)
        return precision

    def kept(self, path: Path, precision: str) -> Path:
        """An engine holds for one graph, precision, release and GPU."""
        board = BOARD_NAME.read_bytes() if BOARD_NAME.exists() else b""
        digest = hashlib.sha256(path.read_bytes() + board + f"{trt.__version__} {precision}".encode())
        return self.folder / f"{digest.hexdigest()[:32]}.engine"

    def engine(self, path: Path, precision: str) -> "trt.ICudaEngine":
        """It is built once, which takes minutes."""
        kept = self.kept(path, precision)
        engine = self.runtime.deserialize_cuda_engine(kept.read_bytes()) if kept.exists() else None
        if engine is None:
            print(f"Building the engine for {path.name}, once; this can take many minutes", file=sys.stderr, flush=True)
            plan = self.build(path.read_bytes(), path.name, precision)
            engine = self.runtime.deserialize_cuda_engine(plan)
            if engine is None:
                raise RuntimeError(f"TensorRT cannot load the engine of {path.name}; see its messages above")
            keep(plan, kept)
        return engine

    def build(self, graph: bytes, name: str, precision: str) -> "trt.IHostMemory":
        builder = trt.Builder(self.logger)
        explicit_batch = 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH) if VERSION < (10, 0) else 0
        network = builder.create_network(explicit_batch)
        parser = trt.OnnxParser(network, self.logger)
        if not parser.parse(graph):
            causes = "; ".join(str(parser.get_error(index)) for index in range(parser.num_errors))
            raise RuntimeError(f"TensorRT {trt.__version__} refuses {name}: {causes}; check deploy's --jetpack")
        config = builder.create_builder_config()
        workspace = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // WORKSPACE_SHARE
        if VERSION < (8, 4):
            config.max_workspace_size = workspace
        else:
            config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace)
        if precision == "fp32":
            config.clear_flag(trt.BuilderFlag.TF32)  # on by default, with the mantissa of FP16
        else:
            config.set_flag(trt.BuilderFlag.FP16)
        if precision == "int8":
            if not builder.platform_has_fast_int8:
                raise RuntimeError("this GPU has no INT8; deploy again with --board nano or --board tx2")
            config.set_flag(trt.BuilderFlag.INT8)
        plan = builder.build_serialized_network(network, config)
        if plan is None:
            raise RuntimeError(f"TensorRT could not build {name}; see its messages above, or try --precision fp16")
        return plan


class Lane:
    """An execution context, with device memory for each buffer."""

    def __init__(self, engine: "trt.ICudaEngine", buffers: list, cuda: "Cuda") -> None:
        self.cuda, self.engine, self.context = cuda, engine, engine.create_execution_context()
        if self.context is None:
            raise RuntimeError("TensorRT has no memory left to run the model; stop other programs")
        self.hosts = [(ctypes.c_char * len(each.memory)).from_buffer(each.memory) for each in buffers]
        self.devices = [cuda.allocate(len(host)) for host in self.hosts]
        if VERSION < (8, 5):
            names = [engine.get_binding_name(index) for index in range(engine.num_bindings)]
        else:
            names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        ours = [each.name for each in buffers]
        self.bindings = [self.devices[ours.index(name)] for name in names]  # its order is not the graph's

    def __call__(self) -> None:
        self.cuda.call("cudaMemcpy", self.devices[0], self.hosts[0], len(self.hosts[0]), TO_DEVICE)
        if not self.context.execute_v2(self.bindings):
            raise RuntimeError("TensorRT failed to run the model; see its messages above")
        for index, host in enumerate(self.hosts[1:], 1):
            self.cuda.call("cudaMemcpy", host, self.devices[index], len(host), TO_HOST)


class Cuda:
    def __init__(self) -> None:
        self.library = cuda_runtime()
        self.library.cudaMalloc.argtypes = ctypes.POINTER(ctypes.c_void_p), ctypes.c_size_t
        self.library.cudaMemcpy.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
        self.library.cudaGetErrorString.restype = ctypes.c_char_p

    def allocate(self, size: int) -> int:
        address = ctypes.c_void_p()
        self.call("cudaMalloc", ctypes.byref(address), size)
        return address.value or 0

    def call(self, function: str, *arguments: object) -> None:
        status = getattr(self.library, function)(*arguments)
        if status:
            raise RuntimeError(f"{function}: {self.library.cudaGetErrorString(status).decode()}")


def cuda_runtime() -> ctypes.CDLL:
    for name in CUDA_RUNTIMES:
        try:
            return ctypes.CDLL(name)
        except OSError:
            continue
    raise RuntimeError("the CUDA runtime is missing; install it with `sudo apt install nvidia-jetpack`")


def keep(plan: "trt.IHostMemory | bytes", path: Path) -> None:
    partial = path.with_suffix(f".{os.getpid()}.partial")
    try:
        path.parent.mkdir(exist_ok=True)
        with partial.open("wb") as stream:
            stream.write(plan)
            stream.flush()
            os.fsync(stream.fileno())  # boards lose power
        partial.replace(path)
    except OSError as error:
        print(f"warning: {path.parent}: {error.strerror}; each start will build the engine again", file=sys.stderr)
