"""OpenVINO replaces the stack on which signal handlers run, and must not take it away again."""

import subprocess
import sys

PROGRAM = """
import signal
from onnx.parser import parse_model
from concurrent.futures import ThreadPoolExecutor
from mot_cli.engines.openvino_networks import OpenVino

def open_and_drop(operator):
    text = f'<ir_version: 7, opset_import: ["": 13]> main (float[1, 4] x) => (float[1, 4] y) {{ y = {operator}(x) }}'
    OpenVino(parse_model(text).SerializeToString())

signal.signal(signal.SIGTERM, lambda *_: print("handled"))
open_and_drop("Relu")
with ThreadPoolExecutor(1) as pool:
    pool.submit(open_and_drop, "Abs").result()
signal.raise_signal(signal.SIGTERM)
"""


def test_a_signal_is_handled_after_another_thread_has_freed_a_network():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "handled\n"), done.stderr
