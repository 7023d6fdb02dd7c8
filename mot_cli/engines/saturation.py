"""Whether OpenVINO's INT8 convolutions are exact on this processor.

x86 without VNNI adds pairs of 8-bit products in 16 bits, which saturate under full-range weights.
"""

from functools import cache

import numpy as np

from .openvino_core import openvino_core

CHANNELS = 16
LARGEST_INPUT, LARGEST_WEIGHT = 255, 127


@cache
def openvino_saturates() -> bool:
    """Run the worst case, since the processor's flags don't say which kernels the library will choose."""
    core = openvino_core()
    import openvino
    from openvino import opset13 as ops

    image = np.full((1, CHANNELS, 4, 4), LARGEST_INPUT, np.float32)
    low, high = np.float32(0), np.float32(LARGEST_INPUT)
    source = ops.parameter(image.shape, np.float32)
    rounded = ops.fake_quantize(source, low, high, low, high, LARGEST_INPUT + 1)
    levels = ops.constant(np.full((CHANNELS, CHANNELS, 1, 1), LARGEST_WEIGHT, np.int8))
    weights = ops.multiply(ops.convert(levels, np.float32), np.float32(1 / LARGEST_WEIGHT))
    model = openvino.Model([ops.convolution(rounded, weights, [1, 1], [0, 0], [0, 0], [1, 1])], [source])
    compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1})
    return not np.allclose(compiled(image)[0], CHANNELS * LARGEST_INPUT, rtol=0.01)
