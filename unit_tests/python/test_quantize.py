import math

import fovea
import numpy as np
import onnx
import onnxruntime
import pytest
from fovea import layers, ops
from networks import conv, conv_relu, graph_of, noise, unet, whole

SHAPE = (1, 3, 16, 16)
SAMPLES = noise(8, *SHAPE[1:], seed=1)


def relu6(x):
    return ops.Clip(x, np.float32(0), np.float32(6))


def pointwise(x, channels, name):
    return layers.conv(x, channels, kernel_shape=[1, 1], name=name)


def depthwise(x, name):
    return layers.conv_depthwise(x, kernel_shape=[3, 3], pads=[1] * 4, name=name)


def mobile():
    def build(x):
        x = ops.MaxPool(relu6(layers.batch_norm(conv(x, 8, name="stem"))), kernel_shape=[2, 2], strides=[2, 2])
        x = x + pointwise(relu6(depthwise(relu6(pointwise(x, 16, "expand")), "filter")), 8, "project")
        return layers.fc(ops.GlobalAveragePool(ops.Relu(conv(x, 16, name="head"))), 10, name="fc")

    return graph_of(build, SHAPE)


def joined():
    def build(x):
        top = ops.Relu(conv(x))
        low = ops.LeakyRelu(conv(ops.AveragePool(top, kernel_shape=[2, 2], strides=[2, 2]), 6))
        raised = layers.conv_transpose(low, 4, kernel_shape=[2, 2], strides=[2, 2], group=2)
        return conv(ops.Concat(top, raised, ops.Resize(low, scales=[1, 1, 2, 2]), axis=1), 2)

    return graph_of(build)


def products():
    def build(x):
        y = ops.Relu(ops.MatMul(ops.Relu(ops.MatMul(x, noise(16, 24) / 4)), noise(24, 16) / 5) + noise(16))
        return ops.MatMul(ops.Softmax(y @ x), noise(16, 5))

    return graph_of(build, SHAPE)


def channels_last():
    def build(x):
        return conv(ops.Relu(conv(ops.Transpose(x, perm=[0, 2, 3, 1]), layout="NHWC")), layout="NHWC")

    return graph_of(build, SHAPE)


def shared():
    """Two layers read one tensor, and two the same weights."""

    def build(x):
        x, weights = ops.Relu(conv(x)), x.graph.constant(noise(4, 4, 1, 1) / 2)
        return conv(ops.Conv(ops.Relu(ops.Conv(x, weights)), weights) + conv(x))

    return graph_of(build, SHAPE)


def unbalanced(activation=ops.Relu):
    """The channels between the layers differ in range by a factor of 100, which the next layer undoes."""
    graph = graph_of(lambda x: pointwise(activation(depthwise(activation(conv(x, 8, name="a")), "b")), 4, "c"), SHAPE)
    gains = np.geomspace(0.03, 3, 8, dtype=np.float32).reshape(-1, 1, 1, 1)
    graph.weights["a.weight"].data = graph.weights["a.weight"].data * gains
    graph.weights["b.weight"].data = graph.weights["b.weight"].data / gains
    return graph


def results(graph, samples=SAMPLES):
    plan = graph.compile(threads=1)
    return np.concatenate([plan.run(x[None])["y"] for x in samples])


def distance(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def quantize(graph, samples=SAMPLES, **keywords):
    return fovea.quantize(graph, samples, threads=1, **keywords)


def error_of(graph, samples=SAMPLES, **keywords):
    return quantize(graph, samples, **keywords).errors["y"]


def steps_of(graph):
    plan = graph.compile(threads=1)
    plan.prepare(SAMPLES[:1])
    return [step.op for step in plan.steps]


def input_scale(result):
    return result.graph.weights["x.scale"].data


@pytest.mark.parametrize("unsigned", [False, True])
@pytest.mark.parametrize("network", [mobile, joined, products, channels_last, shared, unet])
def test_the_result_is_standard_onnx_near_the_float_model(network, unsigned, tmp_path):
    graph = network()
    want = results(graph)
    result = quantize(graph, unsigned=unsigned)
    np.testing.assert_array_equal(results(graph), want)
    got = results(result.graph)
    assert distance(got, want) == pytest.approx(result.errors["y"], rel=0.02)
    assert 0 < result.errors["y"] < 0.08
    assert result.graph.inputs["x"].shape == graph.inputs["x"].shape
    assert result.graph.weights["x.zero"].dtype == (np.uint8 if unsigned else np.int8)

    result.graph.save(path := tmp_path / "model.onnx")
    onnx.checker.check_model(path, full_check=True)
    assert {node.domain for node in onnx.load(path).graph.node} == {""}
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (theirs,) = onnxruntime.InferenceSession(path, options).run(None, {"x": SAMPLES[:1]})
    assert distance(theirs, got[:1]) < result.errors["y"] / 2


def test_layers_and_what_lies_between_them_run_on_bytes():
    result = quantize(mobile())
    assert [(layer.name, layer.quantized) for layer in result.layers] == [
        (name, True) for name in ("stem", "expand", "filter", "project", "head", "fc")
    ]
    steps = steps_of(result.graph)
    assert (steps.count("fused.IntegerConv"), steps.count("fused.IntegerGemm")) == (5, 1)
    assert steps.count("QuantizeLinear") <= 2  # of the input, and of the mean


def test_weights_have_a_scale_for_each_filter():
    graph = conv_relu()
    weights, found = graph.weights["conv.weight"].data, quantize(graph).graph.weights
    scales = found["conv.w.scale"].data
    np.testing.assert_allclose(scales, np.abs(weights).max((1, 2, 3)) / 127, rtol=1e-6)
    np.testing.assert_array_equal(found["conv.w"].data, np.rint(weights / scales.reshape(-1, 1, 1, 1)))


def test_each_calibration_chooses_its_range():
    x = np.random.default_rng(0).standard_t(3, (64, 3, 32, 32)).astype(np.float32)
    graph = conv_relu()
    by = {name: quantize(graph, x, calibration=name) for name in ("minmax", "mse")}
    assert input_scale(by["minmax"]) == pytest.approx(np.ptp(x) / 255)
    cut = np.ptp(np.percentile(x, [0.1, 99.9])) / 255
    assert input_scale(quantize(graph, x, percentile=99.9)) == pytest.approx(cut, rel=0.02)

    def rounding_error(result):
        scale, zero = input_scale(result), result.graph.weights["x.zero"].data
        return distance((np.clip(np.rint(x / scale) + zero, -128, 127) - zero) * scale, x)

    assert rounding_error(by["mse"]) < 0.9 * rounding_error(by["minmax"])


@pytest.mark.parametrize("activation", [ops.Relu, relu6, ops.LeakyRelu])
def test_equalization_evens_out_channels(activation):
    graph = unbalanced(activation)
    assert error_of(graph) < 0.4 * error_of(graph, equalization=False)


def test_equalization_stops_where_a_gain_would_change_the_result():
    graph = unbalanced(ops.Tanh)
    assert error_of(graph) == pytest.approx(error_of(graph, equalization=False), rel=0.2)


def test_equalization_leaves_room_for_a_channel_that_the_samples_do_not_excite():
    graph = graph_of(lambda x: depthwise(ops.Relu(depthwise(x, "a")), "b"), SHAPE)
    graph.weights["a.weight"].data = np.full((3, 1, 3, 3), 0.1, np.float32)
    result = quantize(graph, SAMPLES * np.float32([1, 1, 0.01])[:, None, None])
    assert distance(results(result.graph), results(graph)) < 0.1


def test_bias_correction_takes_out_the_mean_error():
    """One large weight leaves the others so few steps that they all round down."""
    graph = graph_of(lambda x: pointwise(x, 2, "conv"), (1, 64, 8, 8))
    weights = np.full((2, 64, 1, 1), 1.4, np.float32)
    weights[:, 0] = 127
    graph.weights["conv.weight"].data = weights
    x = np.random.default_rng(0).random((8, 64, 8, 8), np.float32)
    corrected, plain = (quantize(graph, x, bias_correction=on) for on in (True, False))
    assert corrected.errors["y"] < 0.2 * plain.errors["y"]
    assert plain.layers[0].error == pytest.approx(plain.errors["y"], rel=0.1)
    assert corrected.layers[0].error == pytest.approx(corrected.errors["y"], rel=0.2)


def test_the_worst_layer_can_stay_in_float():
    graph = unbalanced()
    every, most = (quantize(graph, equalization=False, float_worst=n) for n in (0, 1))
    assert max(every.layers, key=lambda layer: layer.error).name == "b"
    assert [layer.quantized for layer in most.layers] == [True, False, True]
    assert most.layers[1].error == every.layers[1].error
    assert most.errors["y"] < 0.3 * every.errors["y"]
    assert error_of(graph, equalization=False, float_layers=["b"]) == most.errors["y"]


def test_a_product_without_constant_weights_is_reported_as_float():
    (left,) = [layer for layer in quantize(products()).layers if not layer.quantized]
    assert left.op == "MatMul"
    assert math.isnan(left.error)


def test_powers_of_two_give_fixed_point_convolutions(tmp_path):
    graph = mobile()
    result = quantize(graph, power_of_two=True)
    result.graph.save(tmp_path / "model.onnx")
    saved = fovea.load(tmp_path / "model.onnx")
    assert [node.name for node in saved.nodes if node.type == "FixedPointConv"] == [x.name for x in result.layers[:5]]
    scales = np.concatenate([x.data.ravel() for x in saved.weights.values() if x.dtype == np.float32])
    assert set(np.frexp(scales)[0]) == {0, 0.5, 0.75}  # Relu6 has the bounds 0 and 6
    assert distance(results(saved), results(graph)) < 0.05
    assert "Clip" not in steps_of(saved)
    np.testing.assert_array_equal(whole(saved, SAMPLES[:1]), saved.compile("reference").run(SAMPLES[:1])["y"])


def test_a_dead_channel_keeps_its_bias():
    graph = conv_relu()
    graph.weights["conv.weight"].data = (
        graph.weights["conv.weight"].data * np.float32([1, 0, 1e-12, 1])[:, None, None, None]
    )
    graph.weights["conv.bias"].data = np.float32([0, 2, 3, 0])
    np.testing.assert_allclose(results(quantize(graph).graph)[:, 1:3].mean((0, 2, 3)), [2, 3], atol=0.03)


class Sliced:
    def __init__(self, array):
        self.array, self.shape, self.dtype, self.largest = array, array.shape, array.dtype, 0

    def __getitem__(self, box):
        self.largest = max(self.largest, self.array[box].nbytes)
        return self.array[box]


def test_calibration_keeps_to_a_budget():
    graph, x = graph_of(lambda x: conv(ops.Relu(conv(x, 8)))), Sliced(noise(2, 3, 96, 96))
    done = []
    bounded = quantize(graph, x, memory="128K", spill=False, progress=done.append)
    assert x.largest < x.array[0].nbytes
    assert bounded.errors["y"] == pytest.approx(error_of(graph, x.array), rel=0.01)
    assert done == sorted(done)
    assert done[-1] == pytest.approx(1)
    with pytest.raises(fovea.OutOfMemoryError):
        quantize(graph, x, memory=64, spill=False)


@pytest.mark.filterwarnings("ignore::fovea.ConversionWarning")
def test_samples_come_in_many_forms():
    graph = conv_relu()
    forms = [SAMPLES[:, None], {"x": SAMPLES}, np.float64(SAMPLES), list(SAMPLES), iter(np.split(SAMPLES, [3]))]
    assert [error_of(graph, form) for form in forms] == [error_of(graph)] * len(forms)
    assert error_of(unet(), [noise(1, 3, 18, 13), noise(1, 3, 16, 24)]) < 0.08
    assert error_of(graph_of(conv, (1, 1, 8, 8)), noise(5, 8, 8)) < 0.03
    assert error_of(graph_of(lambda x: conv(ops.Reshape(x, [3, 3, 16, 16])), (3, 3, 16, 16))) < 0.03


def test_two_inputs_need_as_many_samples():
    graph = fovea.Graph()
    graph.output("y", conv(graph.input("a", SHAPE)) + conv(graph.input("b", SHAPE)))
    graph.fill()
    assert error_of(graph, {"a": SAMPLES, "b": np.ones_like(SAMPLES)}) < 0.03
    with pytest.raises(fovea.InvalidError, match="'b' has 3 samples, but 'a' has 8"):
        quantize(graph, {"a": SAMPLES, "b": SAMPLES[:3]})
    with pytest.raises(fovea.InvalidError, match="no samples are given for input 'b'"):
        quantize(graph, {"a": SAMPLES})


def spoilt(value):
    x = SAMPLES.copy()
    x[5, 1, 2, 3] = value
    return x


@pytest.mark.parametrize(
    ("samples", "keywords", "message"),
    [
        ([], {}, "no samples"),
        (SAMPLES[:0], {}, "are empty"),
        (np.zeros_like(SAMPLES), {}, "constant"),
        (np.zeros_like(SAMPLES) + np.float32([1, 2, 3])[:, None, None], {}, "constant"),
        (spoilt(np.nan), {}, "sample 5 gives input 'x' a value that is not finite"),
        ([SAMPLES, spoilt(-np.inf)], {}, "item 1: sample 5 gives input 'x'"),
        (np.sign(SAMPLES) * np.float32(3e38), {}, "sample 0 makes the model give tensor 'relu'"),
        (SAMPLES[:, :2], {}, "channels"),
        (SAMPLES[None, None], {}, "too many axes"),
        (SAMPLES, {"calibration": "entropy"}, "not 'entropy'"),
        (SAMPLES, {"percentile": 101}, "at most 100"),
        (SAMPLES, {"calibration": "minmax", "percentile": 99}, "takes no percentile"),
        (SAMPLES, {"power_of_two": True, "unsigned": True}, "takes int8"),
        (SAMPLES, {"float_worst": 1}, "every layer"),
        (SAMPLES, {"float_layers": ["relu"]}, "no layer 'relu'"),
        (SAMPLES, {"window": 8}, "sliding window"),
    ],
)
def test_refusals(samples, keywords, message):
    with pytest.raises(fovea.Error, match=message):
        quantize(conv_relu(), samples, **keywords)


def test_a_quantized_model_has_nothing_left_to_quantize():
    with pytest.raises(fovea.InvalidError, match="nothing to quantise"):
        quantize(quantize(conv_relu()).graph)


def test_progress_can_stop_it():
    with pytest.raises(ZeroDivisionError):
        quantize(conv_relu(), progress=lambda _: 1 / 0)
