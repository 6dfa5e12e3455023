"""Small graphs and data for the tests."""

from pathlib import Path

import fovea
import numpy as np
from fovea import layers, ops

UPSCALER = Path(__file__).parents[2] / "examples/upscale/upscaler.onnx"


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def graph_of(build, shape=(1, 3, None, None), dtype=np.float32):
    graph = fovea.Graph()
    graph.output("y", build(graph.input("x", shape, dtype)))
    graph.fill()
    return graph


def conv(x, channels=4, **keywords):
    return layers.conv(x, channels, kernel_shape=[3, 3], pads=[1, 1, 1, 1], **keywords)


def conv_relu():
    return graph_of(lambda x: ops.Relu(conv(x, name="conv"), name="relu"))


def unet():
    def block(x, channels):
        return ops.Relu(layers.instance_norm(conv(x, channels)))

    def build(x):
        top = block(x, 4)
        middle = block(ops.MaxPool(top, kernel_shape=[2, 2], strides=[2, 2]), 8)
        bottom = block(conv(middle, 8, strides=[2, 2]), 8)
        middle = block(ops.Concat(middle, ops.Resize(bottom, scales=[1, 1, 2, 2], mode="linear"), axis=1), 8)
        raised = layers.conv_transpose(middle, 4, kernel_shape=[2, 2], strides=[2, 2])
        return conv(block(ops.Concat(top, raised, axis=1), 4), 2)

    return graph_of(build)


def whole(graph, x):
    (result,) = graph.compile().run(x).values()
    return result


def assert_close(got, expected):
    got = np.asarray(got)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(got, expected, rtol=0, atol=1e-4 * np.abs(expected).max(initial=0))
