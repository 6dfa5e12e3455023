"""Builds small models, exports them, and builds and runs what comes out, all in the working directory."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
FOVEA = Path(os.environ.get("FOVEA", ROOT / "build/fovea")).resolve()
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Wdouble-promotion", "-Werror"]


class Net:
    """With `bytes_`, a layer stands between quantisers, whose scales suit values of about 1."""

    def __init__(self, bytes_=None, seed=0):
        self.bytes, self.random = bytes_, np.random.default_rng(seed)
        self.nodes, self.inputs, self.weights = [], [], []
        self.scales = {}

    def input(self, *shape, name="x", dtype=np.float32):
        self.inputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape))
        return self.quantized(name)

    def constant(self, values, dtype=None):
        self.weights.append(numpy_helper.from_array(np.asarray(values, dtype), f"c{len(self.weights)}"))
        return self.weights[-1].name

    def noise(self, *shape, scale=1.0):
        return self.constant(self.random.standard_normal(shape) * scale, np.float32)

    def op(self, kind, *inputs, outputs=1, name=None, **attributes):
        name = name or f"{kind}{len(self.nodes)}"
        results = [f"t{len(self.nodes)}_{i}" for i in range(outputs)]
        inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(kind, inputs, results, name, **attributes))
        return results[0] if outputs == 1 else results

    def quantized(self, x, like=None):
        if not self.bytes:
            return x
        zero = self.random.integers(-30, 30) + 128 * (self.bytes == np.uint8)
        encoding = self.scales[like] if like else (np.float32(self.random.uniform(0.02, 0.04)), self.bytes(zero))
        y = self.op("DequantizeLinear", self.op("QuantizeLinear", x, *encoding), *encoding)
        self.scales[y] = encoding
        return y

    def parameters(self, x, shape, axis, unsigned=False):
        filters, unit = shape[axis], np.sqrt(shape[axis] / np.prod(shape))
        if not self.bytes:
            return self.noise(*shape, scale=unit), self.noise(filters, scale=0.2)
        scales = np.float32(self.random.uniform(0.8, 1.2, filters) * unit / 64)
        values, zeros = self.random.integers(-128, 128, shape), self.random.integers(120, 136, filters)
        values, zeros = (np.uint8(values + 128), np.uint8(zeros)) if unsigned else (np.int8(values), np.int8(0 * zeros))
        bias = np.int32(self.random.integers(-999, 999, filters))
        weights = self.op("DequantizeLinear", values, scales, zeros, axis=axis)
        return weights, self.op("DequantizeLinear", bias, scales * self.scales[x][0], axis=0)

    def conv(self, x, inputs, outputs, kernel=(3, 3), then="Relu", group=1, unsigned=False, **attributes):
        attributes.setdefault("pads", [k // 2 for k in kernel] * 2)
        parameters = self.parameters(x, (outputs, inputs // group, *kernel), 0, unsigned)
        y = self.op("Conv", x, *parameters, group=group, **attributes)
        return self.quantized(self.op(then, y) if then else y)

    def dense(self, x, inputs, outputs):
        return self.quantized(self.op("Gemm", x, *self.parameters(x, (outputs, inputs), 0), transB=1))

    def save(self, *outputs):
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, results, self.weights)
        domains = [helper.make_opsetid("", 20), helper.make_opsetid("ai.fovea", 1)]
        onnx.save(helper.make_model(graph, opset_imports=domains, ir_version=9), "model.onnx")


def classifier(bytes_=None, side=48):
    """Every kind of 8-bit layer, with channels that are and are not a multiple of four."""
    net = Net(bytes_)
    x = net.conv(net.input(1, 3, side, side - 3), 3, 8, strides=[2, 2])
    wide = net.conv(net.conv(x, 8, 24, (1, 1)), 24, 24, group=24)
    x = net.quantized(net.op("Add", x, net.conv(wide, 24, 8, (1, 1), then=None)))
    x = net.quantized(net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), like=x)
    x = net.conv(x, 8, 14, group=2, unsigned=True, dilations=[2, 1], pads=[2, 0, 1, 1], then=None)
    x = net.conv(net.quantized(net.op("HardSwish", x)), 14, 14, group=14)
    x = net.quantized(net.op("AveragePool", x, kernel_shape=[2, 2]), like=x)
    mean = net.quantized(net.op("GlobalAveragePool", net.conv(x, 14, 32, (1, 1))))
    net.save(x, net.dense(net.quantized(net.op("Flatten", mean), like=mean), 32, 10))


def execute(*command, code=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=100, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done


def export(*options, **more):
    return json.loads(execute(FOVEA, "export", "model.onnx", "-o", "c", "--json", *options, **more).stdout)


def refusal(*options, code=1):
    message = execute(FOVEA, "export", "model.onnx", "-o", "new/c", *options, code=code).stderr
    assert not Path("new").exists()
    return message


def least_budget(*options):
    return re.search(r"the least that would do is (\d+K)", refusal("--memory", "1", *options))[1]


def verdict(printed):
    """How many values the self-test found identical, within rounding and wrong."""
    return tuple(int(number) for number in re.findall(r"\d+", printed))


def self_test(code=0):
    """On the host, where a sanitizer guards the ends of the arena, the inputs and the outputs."""
    execute("cc", *STRICT, "-fsanitize=address", *Path("c").glob("*.c"), "-lm", "-o", "self_test")
    return verdict(execute("./self_test", code=code).stdout)
