"""The four architectures of MLPerf Tiny, and MobileNetV2, with seeded weights and batch normalisation folded."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Network:
    """Layers on an input with its channels last, padded as Keras pads them."""

    def __init__(self, *shape: int) -> None:
        self.shape, self.random = shape, np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.channels = {"x": shape[-1]}
        self.input = self.op("Transpose", "x", perm=[0, 3, 1, 2]) if len(shape) == 4 else "x"

    def op(self, kind: str, *inputs: str, channels: int = 0, **attributes: Any) -> str:
        name = f"{kind.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        self.channels[name] = channels or self.channels[inputs[0]]
        return name

    def constant(self, values: Any) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(values, np.float32), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def parameters(self, *shape: int) -> tuple[str, str]:
        weights = self.random.standard_normal(shape) * np.sqrt(2 / np.prod(shape[1:]))
        return self.constant(weights), self.constant(self.random.standard_normal(shape[0]) / 10)

    def conv(self, x: str, outputs: int, kernel: int | tuple[int, int] = 1, stride: int = 1, groups: int = 1) -> str:
        window = (kernel, kernel) if isinstance(kernel, int) else kernel
        parameters = self.parameters(outputs, self.channels[x] // groups, *window)
        return self.op(
            "Conv", x, *parameters, channels=outputs, strides=[stride] * 2, group=groups, auto_pad="SAME_UPPER"
        )

    def depthwise(self, x: str, stride: int = 1) -> str:
        return self.conv(x, self.channels[x], 3, stride, self.channels[x])

    def dense(self, x: str, outputs: int) -> str:
        return self.op("Gemm", x, *self.parameters(outputs, self.channels[x]), channels=outputs, transB=1)

    def relu(self, x: str) -> str:
        return self.op("Relu", x)

    def relu6(self, x: str) -> str:
        return self.op("Clip", x, self.constant(0), self.constant(6))

    def scores(self, x: str, classes: int) -> str:
        return self.dense(self.op("Flatten", self.op("GlobalAveragePool", x)), classes)

    def model(self, y: str) -> onnx.ModelProto:
        inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.shape)]
        outputs = [helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, [1, self.channels[y]])]
        graph = helper.make_graph(self.nodes, "network", inputs, outputs, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def keywords() -> onnx.ModelProto:
    """DS-CNN."""
    net = Network(1, 49, 10, 1)
    x = net.relu(net.conv(net.input, 64, (10, 4), 2))
    for _ in range(4):
        x = net.relu(net.conv(net.relu(net.depthwise(x)), 64))
    return net.model(net.op("Softmax", net.scores(x, 12)))


def visual_wake_words() -> onnx.ModelProto:
    """MobileNetV1 of width 0.25."""
    net = Network(1, 96, 96, 3)
    x = net.relu(net.conv(net.input, 8, 3, 2))
    for outputs, stride in [(16, 1), (32, 2), (32, 1), (64, 2), (64, 1), (128, 2), *[(128, 1)] * 5, (256, 2), (256, 1)]:
        x = net.relu(net.conv(net.relu(net.depthwise(x, stride)), outputs))
    return net.model(net.op("Softmax", net.scores(x, 2)))


def resnet8() -> onnx.ModelProto:
    net = Network(1, 32, 32, 3)
    x = net.relu(net.conv(net.input, 16, 3))
    for outputs, stride in (16, 1), (32, 2), (64, 2):
        y = net.conv(net.relu(net.conv(x, outputs, 3, stride)), outputs, 3)
        x = net.relu(net.op("Add", net.conv(x, outputs, 1, stride) if stride > 1 else x, y))
    return net.model(net.op("Softmax", net.scores(x, 10)))


def autoencoder() -> onnx.ModelProto:
    net = Network(1, 640)
    x = net.input
    for outputs in *[128] * 4, 8, *[128] * 4:
        x = net.relu(net.dense(x, outputs))
    return net.model(net.dense(x, 640))


def mobilenet_v2() -> onnx.ModelProto:
    """Of width 0.35, on 144 x 144."""
    net = Network(1, 144, 144, 3)
    x = net.conv(net.relu6(net.depthwise(net.relu6(net.conv(net.input, 16, 3, 2)))), 8)
    for outputs, blocks, stride in (8, 2, 2), (16, 3, 2), (24, 4, 2), (32, 3, 1), (56, 3, 2), (112, 1, 1):
        for block in range(blocks):
            wide = net.relu6(net.conv(x, 6 * net.channels[x]))
            y = net.conv(net.relu6(net.depthwise(wide, 1 if block else stride)), outputs)
            x = net.op("Add", x, y) if block else y
    return net.model(net.scores(net.relu6(net.conv(x, 1280)), 1000))


NETWORKS: dict[str, Callable[[], onnx.ModelProto]] = {
    "Keywords": keywords,
    "Visual wake words": visual_wake_words,
    "ResNet-8": resnet8,
    "Autoencoder": autoencoder,
    "MobileNetV2": mobilenet_v2,
}
