"""Chunks of any length join to the whole run's result."""

import gc
import itertools

import fovea
import numpy as np
import pytest
from fovea import layers, ops
from networks import assert_close, graph_of, noise, whole

SIGNAL = noise(1, 2, 300)


def filters(shape=(None, 2, None)):
    """It looks 2 + 1 samples ahead."""

    def build(x):
        hidden = ops.Relu(layers.conv(x, 4, kernel_shape=[5], pads=[2, 2]))
        return layers.conv(hidden, 3, kernel_shape=[3], pads=[1, 1])

    return graph_of(build, shape)


def joined(stream, x, axis, seed=0):
    cuts = np.sort(np.random.default_rng(seed).integers(0, x.shape[axis], 12))
    parts = [stream.push(chunk) for chunk in np.split(x, [0, *cuts], axis)] + [stream.finish()]
    return np.concatenate([part["y"] for part in parts], stream.axes["y"])


def resampler():
    def build(x):
        coarse = layers.conv(x, 4, kernel_shape=[4], strides=[2], pads=[1, 1])
        return layers.conv_transpose(coarse, 1, kernel_shape=[8], strides=[4], pads=[2, 2])

    return graph_of(build, (1, 2, None))


def vocoder():
    def build(x):
        for _ in range(2):
            x = ops.LeakyRelu(layers.conv_transpose(x, 2, kernel_shape=[32], strides=[16], pads=[8, 8]))
        return x

    return graph_of(build, (1, 2, None))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("make", "x", "axis"),
    [
        (filters, SIGNAL, 2),
        (filters, noise(3, 2, 50), -1),
        (lambda: filters((1, 2, 64)), SIGNAL, 2),
        (resampler, SIGNAL, 2),
        (vocoder, SIGNAL, 2),
        (lambda: graph_of(lambda x: layers.lstm(x, hidden_size=5), (None, 1, 3)), noise(40, 1, 3), 0),
        (lambda: graph_of(lambda x: ops.Transpose(ops.Neg(x)), (1, None, None)), SIGNAL, 2),
    ],
    ids=["filters", "batch", "declared length", "resampler", "vocoder", "lstm", "transposed"],
)
def test_chunks_join_to_the_whole(make, x, axis, seed):
    graph = make()
    assert_close(joined(graph.compile().stream(axis=axis), x, axis, seed), whole(graph, x))


def test_the_latency_is_what_is_held_back():
    stream = filters().compile().stream(axis=2)
    assert (stream.latency, stream.axes) == (3, {"y": 2})
    assert [stream.push(SIGNAL[..., :count])["y"].shape for count in (2, 8)] == [(1, 3, 0), (1, 3, 7)]
    assert stream.finish()["y"].shape == (1, 3, 3)
    with pytest.raises(fovea.InvalidError, match="finished"):
        stream.push(SIGNAL)


def test_other_inputs_are_taken_as_they_were():
    graph, gain = graph_of(lambda x: x * x.graph.input("gain", [2, 1]), (None, 2, None)), noise(2, 1)
    x = noise(2, 2, 30)
    plan, expected = graph.compile(), x * gain
    stream = plan.stream(2, {"gain": gain})
    gain[...] = 0
    assert_close(joined(stream, x, 2), expected)
    with pytest.raises(fovea.InvalidError, match="'x', 'gain'"):
        plan.stream(2)


def test_streams_and_runs_share_a_plan():
    graph = filters()
    plan, expected = graph.compile(), whole(graph, SIGNAL)
    streams, parts = [plan.stream(2), plan.stream(2)], [[], []]
    for chunk, index in itertools.product(np.split(SIGNAL, 3, 2), range(2)):
        parts[index].append(streams[index].push(chunk)["y"])
        assert_close(plan.run(SIGNAL)["y"], expected)
    for stream, own in zip(streams, parts, strict=True):
        assert_close(np.concatenate([*own, stream.finish()["y"]], 2), expected)


def test_chunks_are_converted_or_refused_and_the_stream_goes_on():
    graph = filters()
    stream = graph.compile().stream(2)
    with pytest.warns(fovea.ConversionWarning):
        first = stream.push(SIGNAL[0, :, :100].astype(float))["y"]
    for bad in noise(2, 2, 5), SIGNAL.astype(np.int16), np.ma.masked_less(SIGNAL, 0):
        with pytest.raises(fovea.InvalidError):
            stream.push(bad)
    rest = [stream.push(SIGNAL[..., 100:])["y"], stream.finish()["y"]]
    assert_close(np.concatenate([first, *rest], 2), whole(graph, SIGNAL))


def test_what_cannot_be_streamed():
    with pytest.raises(fovea.InvalidError, match="Softmax 'scores'"):
        graph_of(lambda x: ops.Softmax(x, name="scores"), (1, 2, None)).compile().stream(2)
    with pytest.raises(fovea.InvalidError, match="no axis 3"):
        filters().compile().stream(3)
    with pytest.raises(fovea.InvalidError, match="until a chunk"):
        graph_of(ops.Neg, None).compile().stream(0).finish()


def test_a_stream_outlives_its_plan_and_dies_in_a_cycle():
    stream = filters().compile().stream(2)
    gc.collect()
    assert stream.push(SIGNAL)["y"].shape == (1, 3, 297)
    stream.cycle = stream
    del stream
    gc.collect()
