"""Small Q/DQ graphs with random weights, for every operator of the engine."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper


def run_onnx(graph, tensor):
    """The graph as ONNX defines it: no fusion into integer kernels."""
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(graph, settings)
    return session.run(None, {session.get_inputs()[0].name: tensor})


class Net:
    """Each tensor gets a grid of its own, fitted to what it holds on `tensor`. `x` is the quantized input."""

    def __init__(self, seed, *shape):
        self.rng = np.random.default_rng(seed)
        self.tensor = self.rng.normal(0.3, 1, (1, *shape)).astype(np.float32)
        self.nodes, self.constants, self.shapes, self.scales = [], [], {}, {}
        self.x = self.quantized("image")

    def graph(self, *outputs):
        image = helper.make_tensor_value_info("image", TensorProto.FLOAT, self.tensor.shape)
        ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "net", [image], ends, self.constants)
        opsets = [helper.make_opsetid("", 17)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=onnx.IR_VERSION_2021_7_30).SerializeToString()

    def name(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def raw(self, kind, *inputs, outputs=1, **settings):
        names = [f"t{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(kind, list(map(self.name, inputs)), names, f"{kind}_here", **settings))
        self.nodes[-1].name += str(len(self.nodes))
        return names if outputs > 1 else names[0]

    def quantized(self, name):
        (values,) = run_onnx(self.graph(name), self.tensor)
        low, high = min(values.min(), 0), max(values.max(), 1e-3)
        scale = np.float32((high - low) / 255 * self.rng.uniform(0.85, 1.1))  # some saturate
        grid = self.name(scale), self.name(np.int8(min(-128 - round(float(low / scale)), 127)))
        result = self.raw("DequantizeLinear", self.raw("QuantizeLinear", name, *grid), *grid)
        self.shapes[result], self.scales[result] = values.shape, scale
        return result

    def op(self, kind, *inputs, **settings):
        return self.quantized(self.raw(kind, *inputs, **settings))

    def weights(self, *shape, axis=0):
        levels = self.rng.integers(-128, 128, shape, np.int8)
        scales = self.rng.uniform(0.5, 2, shape[axis]) / 74 / np.sqrt(levels.size / shape[axis])
        return self.raw("DequantizeLinear", levels, scales, np.zeros(shape[axis], np.int8), axis=axis)

    def raw_conv(self, x, channels, kernel=(1, 1), group=1, **settings):
        weights = self.weights(channels, self.shapes[x][1] // group, *kernel)
        return self.raw("Conv", x, weights, self.rng.normal(0, 0.5, channels), group=group, **settings)

    def conv(self, x, *arguments, **settings):
        return self.quantized(self.raw_conv(x, *arguments, **settings))

    def dense(self, x, channels):
        weights = self.weights(channels, self.shapes[x][1])
        return self.op("Gemm", x, weights, self.rng.normal(0, 0.5, channels), transB=1)

    def silu(self, x):
        return self.op("Mul", x, self.raw("Sigmoid", x))

    def hard_swish(self, x):
        return self.op("Div", self.raw("Mul", x, self.raw("Clip", self.raw("Add", x, 3.0), 0.0, 6.0)), 6.0)

    def prelu(self, x):
        return self.op("PRelu", x, self.rng.uniform(-0.5, 0.5, (self.shapes[x][1], 1, 1)))

    def split(self, x, *sizes):
        return [self.quantized(part) for part in self.raw("Split", x, sizes, axis=1, outputs=len(sizes))]

    def shuffle(self, x):
        _, channels, *size = self.shapes[x]
        swapped = self.op("Transpose", self.op("Reshape", x, [1, 2, channels // 2, *size]), perm=[0, 2, 1, 3, 4])
        return self.op("Reshape", swapped, self.shapes[x])

    def resize(self, x, height, width, **settings):
        return self.op("Resize", x, "", "", [*self.shapes[x][:2], height, width], **settings)

    def excite(self, x):
        gate = self.op("HardSigmoid", self.conv(self.op("GlobalAveragePool", x), self.shapes[x][1]))
        return self.op("Mul", gate, x)

    def focus(self, x):
        corners = [self.op("Slice", x, start, [999, 999], [2, 3], [2, 2]) for start in ([0, 0], [1, 0], [0, 1], [1, 1])]
        return self.op("Concat", *corners, axis=1)

    def random_step(self, x, earlier):
        """One operator with random settings; `earlier` are the maps that it may join with."""
        rng, (_, channels, height, width) = self.rng, self.shapes[x]
        kernel = [int(rng.integers(1, min(size, 4) + 1)) for size in (height, width)]
        window = {"strides": rng.integers(1, 3, 2).tolist(), "pads": [int(rng.integers(k)) for k in kernel * 2]}
        group = int(rng.choice([n for n in range(1, channels + 1) if channels % n == 0]))
        alike = [name for name in earlier if self.shapes[name][2:] == (height, width)]
        other = alike[rng.integers(len(alike))]
        steps = [
            lambda: self.conv(x, int(rng.integers(1, 40)), kernel, **window),
            lambda: self.silu(self.conv(x, group * int(rng.integers(1, 3)), kernel, group, **window)),
            lambda: self.op("Relu", self.raw_conv(x, channels, kernel, channels, **window)),
            lambda: self.op("MaxPool", x, kernel_shape=kernel, **window),
            lambda: self.op("AveragePool", x, kernel_shape=kernel, count_include_pad=int(rng.integers(2)), **window),
            lambda: self.op("Add", x, self.conv(other, channels)),
            lambda: self.op("Concat", other, x, axis=1),
            lambda: self.op("Gather", x, rng.integers(channels, size=rng.integers(1, 40)), axis=1),
            lambda: self.resize(x, *rng.integers(3, 14, 2).tolist(), mode=str(rng.choice(["nearest", "linear"]))),
            lambda: self.excite(x),
            lambda: self.prelu(x),
        ]
        return steps[rng.integers(len(steps))]()


def random_net(seed, steps=8):
    net = Net(seed, 3, 13, 11)
    maps = [net.x, net.conv(net.x, 20, (3, 3), pads=[1, 1, 1, 1])]
    for _ in range(steps):
        maps.append(net.random_step(maps[-1], maps))
    return net, [maps[-1], maps[len(maps) // 2]]


SMALL = 20, 9, 7
SAME = {"pads": [1, 1, 1, 1]}

# name: (input shape, the graph's one output, the most that it may differ from ONNX Runtime's, in steps of its grid)
CASES = {
    "conv": (SMALL, lambda n: n.conv(n.x, 35, (3, 3), **SAME), 1),
    "conv uneven": (SMALL, lambda n: n.conv(n.x, 5, (2, 5), strides=[3, 2], pads=[0, 2, 1, 3]), 1),
    "conv dilated": (SMALL, lambda n: n.conv(n.x, 17, (3, 3), dilations=[3, 2], pads=[3, 2, 3, 2]), 1),
    "conv over padding only": (SMALL, lambda n: n.conv(n.x, 3, pads=[4, 3, 4, 3]), 1),
    "conv same upper": ((3, 8, 8), lambda n: n.conv(n.x, 4, (3, 3), strides=[2, 2], auto_pad="SAME_UPPER"), 1),
    "conv same lower": ((3, 8, 8), lambda n: n.conv(n.x, 4, (3, 3), strides=[2, 2], auto_pad="SAME_LOWER"), 1),
    "conv grouped": ((60, 5, 5), lambda n: n.conv(n.x, 42, (3, 3), 6, **SAME), 1),
    "conv clipped": (SMALL, lambda n: n.op("Clip", n.raw_conv(n.x, 9), 0.25, 1.0), 1),
    "conv in strips": ((40, 70, 200), lambda n: n.conv(n.x, 18, (3, 3), strides=[2, 4], **SAME), 1),
    "conv at the tap limit": ((256, 8, 9), lambda n: n.conv(n.x, 2, (8, 8)), 1),
    "depthwise": (SMALL, lambda n: n.conv(n.x, 20, (5, 5), 20, strides=[2, 2], pads=[2, 2, 2, 2]), 1),
    "depthwise wide": (SMALL, lambda n: n.conv(n.x, 20, (2, 7), 20, pads=[0, 3, 1, 3]), 1),
    "depthwise dilated": (SMALL, lambda n: n.conv(n.x, 20, (3, 3), 20, dilations=[2, 2], strides=[1, 3], **SAME), 1),
    "maps too large for the chip": ((3, 130, 130), lambda n: n.conv(n.conv(n.x, 64), 9, (3, 1), strides=[4, 4]), 2),
    "depthwise doubled": (SMALL, lambda n: n.conv(n.x, 40, (3, 3), 20), 1),
    "depthwise in strips": ((2, 200, 190), lambda n: n.conv(n.x, 2, (3, 3), 2, **SAME), 1),
    "dense": (SMALL, lambda n: n.dense(n.op("Flatten", n.x), 21), 2),
    "dense permuted": (SMALL, lambda n: n.dense(n.op("Flatten", n.op("Transpose", n.x, perm=[0, 3, 2, 1])), 4), 2),
    "matmul": ((33, 1, 1), lambda n: n.op("MatMul", n.op("Flatten", n.x), n.weights(33, 18, axis=1)), 1),
    "max pool": (SMALL, lambda n: n.op("MaxPool", n.x, kernel_shape=[5, 5], pads=[2, 2, 2, 2]), 1),
    "max pool wide": ((3, 4, 30), lambda n: n.op("MaxPool", n.x, kernel_shape=[2, 17], pads=[0, 8, 0, 8]), 1),
    "max pool rounded up": (SMALL, lambda n: n.op("MaxPool", n.x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1), 1),
    "average pool": (SMALL, lambda n: n.op("AveragePool", n.x, kernel_shape=[3, 3], **SAME), 1),
    "average with padding": (
        SMALL,
        lambda n: n.op("AveragePool", n.x, kernel_shape=[3, 3], count_include_pad=1, **SAME),
        1,
    ),
    "average rounded up": (
        SMALL,
        lambda n: n.op("AveragePool", n.x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
        1,
    ),
    "global average": ((17, 200, 170), lambda n: n.op("GlobalAveragePool", n.x), 1),
    "global max": (SMALL, lambda n: n.op("GlobalMaxPool", n.x), 1),
    "mean": (SMALL, lambda n: n.op("ReduceMean", n.x, axes=[-1, 2], keepdims=0), 1),
    "add in strips": ((18, 70, 70), lambda n: n.op("Relu", n.raw("Add", n.x, n.prelu(n.x))), 1),
    "subtract by channel": (SMALL, lambda n: n.op("Sub", n.op("GlobalMaxPool", n.x), n.x), 2),
    "multiply": (SMALL, lambda n: n.op("Mul", n.x, n.op("Tanh", n.x)), 1),
    "multiply by channel": (SMALL, lambda n: n.excite(n.x), 2),
    "multiply by pixel": ((18, 70, 70), lambda n: n.op("Mul", n.x, n.op("Gather", n.x, [17], axis=1)), 1),
    "concat in strips": ((5, 70, 70), lambda n: n.op("Concat", n.x, n.silu(n.x), n.x, n.prelu(n.x), axis=1), 0),
    "split": (SMALL, lambda n: n.split(n.x, 3, 17)[1], 0),
    "shuffle": ((38, 3, 4), lambda n: n.shuffle(n.x), 0),
    "gather": (SMALL, lambda n: n.op("Gather", n.x, n.rng.permutation(20), axis=1), 0),
    "gather from many blocks": ((90, 5, 6), lambda n: n.op("Gather", n.x, n.rng.permutation(90), axis=1), 0),
    "focus": ((3, 8, 6), lambda n: n.focus(n.x), 0),
    "space to depth": ((3, 8, 6), lambda n: n.op("SpaceToDepth", n.x, blocksize=2), 0),
    "nearest": (SMALL, lambda n: n.resize(n.x, 80, 70), 0),
    "bilinear": (SMALL, lambda n: n.resize(n.x, 80, 70, mode="linear"), 1),
    "bilinear wide": ((2, 2, 300), lambda n: n.resize(n.x, 3, 1100, mode="linear"), 1),
    "bilinear by corners": (
        SMALL,
        lambda n: n.resize(n.x, 4, 5, mode="linear", coordinate_transformation_mode="align_corners"),
        1,
    ),
    "batch norm": (SMALL, lambda n: n.op("BatchNormalization", n.x, *n.rng.uniform(0.5, 2, (4, 20))), 0),
    "silu": (SMALL, lambda n: n.silu(n.x), 0),
    "two tables": (SMALL, lambda n: n.prelu(n.hard_swish(n.op("MaxPool", n.x, kernel_shape=[1, 1]))), 2),
    "no layers": (SMALL, lambda n: n.x, 0),
}
