"""ONNX Runtime as every part of mot opens it: on one thread of the processor, and silent."""

from typing import Any

FATAL = 4  # the log level; its errors are raised too


def open_session(graph: bytes, *, rewrites: bool = True, saved_to: str = "") -> Any:
    """Without `rewrites`, the nodes run as they are written. `saved_to` is a file for the graph as it will run."""
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, FATAL
    settings.add_session_config_entry("session.x64quantprecision", "1")  # INT8 sums saturate without VNNI
    settings.optimized_model_filepath = saved_to
    if not rewrites:
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(graph, settings, providers=["CPUExecutionProvider"])
