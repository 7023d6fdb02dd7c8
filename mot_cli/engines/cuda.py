"""ONNX Runtime's CUDA provider as an engine."""

import ctypes
import io
import sys
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ..contracts.engine import EnginePlugin
from ..contracts.plugin import hookimpl
from ..core.errors import MotError
from .onnx_session import FATAL, PROCESSOR, OnnxRuntime, open_session

if TYPE_CHECKING:
    import onnxruntime

PROVIDER = "CUDAExecutionProvider"
OPTIONS = {
    "use_tf32": "0",  # left alone, it multiplies with 10-bit mantissas, and the boxes change
    "cudnn_conv_algo_search": "HEURISTIC",  # the default times every kernel, each time that a graph is opened
}
DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
INSTALL = "pip uninstall onnxruntime && pip install --force-reinstall 'onnxruntime-gpu[cuda,cudnn]'"


class Cuda(OnnxRuntime):
    """ONNX Runtime on an NVIDIA GPU."""

    on_processor = False

    @classmethod
    def missing(cls) -> str | None:
        spec = find_spec("onnxruntime")
        if not (spec and spec.origin and any(Path(spec.origin).parent.glob("capi/*providers_cuda*"))):
            return f"this ONNX Runtime is built without CUDA; {INSTALL}"
        try:
            ctypes.CDLL(DRIVER)
        except OSError:
            return f"NVIDIA's driver ({DRIVER}) is not installed"
        return None

    def _open(self, graph: bytes) -> "onnxruntime.InferenceSession":
        import onnxruntime

        onnxruntime.set_default_logger_severity(FATAL)
        with redirect_stdout(io.StringIO()) as printed:  # it prints its troubles where a record is expected
            if hasattr(onnxruntime, "preload_dlls"):  # from 1.21; it finds the libraries that pip installed
                onnxruntime.preload_dlls()
            session = open_session(graph, providers=[(PROVIDER, OPTIONS), PROCESSOR])
        # If the provider fails, at the start or in a later call, ONNX Runtime goes on with the processor.
        if PROVIDER not in session.get_providers():
            cause = next((line for line in printed.getvalue().splitlines() if line.strip("* ") != "EP Error"), "")
            raise MotError(f"its provider did not start ({cause[:300] or 'no cause given'}); check CUDA and cuDNN")
        session.disable_fallback()
        return session


@hookimpl
def mot_engine() -> type[EnginePlugin]:
    return Cuda
