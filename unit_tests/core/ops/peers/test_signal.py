"""Spectra against NumPy, and noise against its distribution."""

import numpy as np
import onnx
import pytest
from nodes import Fed, Node, noise

L = np.int64


def parts(z):
    return np.float32(np.stack([z.real, z.imag], -1))


def whole(x):
    return x[..., 0] + 1j * x[..., 1] if x.shape[-1] == 2 else x[..., 0]


@pytest.mark.parametrize("length", [1, 2, 60, 61, 67, 268, 1009])
def test_dft_of_any_length(tmp_path, length):
    x = noise(2, 90, 3, 2)
    for inverse, transform in enumerate([np.fft.fft, np.fft.ifft]):
        node = Node(tmp_path, "DFT", [Fed(x), L(length), L(1)], inverse=inverse)
        node.assert_gives([parts(transform(whole(np.float64(x)), length, 1))])


@pytest.mark.parametrize("length", [None, 9, 20])
def test_dft_of_one_side(tmp_path, length):
    x, size = noise(5, 7, 2), length and L(length)
    real = Node(tmp_path, "DFT", [Fed(x[..., :1]), size], onesided=1, version=17)
    real.assert_gives([parts(np.fft.rfft(x[..., 0], length))], "--tile", "2x2x1")
    Node(tmp_path, "DFT", [Fed(x), size], onesided=1, inverse=1).assert_gives(
        [np.fft.irfft(whole(x), length)[..., None]]
    )


@pytest.mark.parametrize("options", [[], ["--tile", "5x4x2"]])
@pytest.mark.parametrize(("shape", "step"), [((2, 200), 7), ((2, 200, 1), 25), ((1, 200, 2), 3)])
def test_stft(tmp_path, shape, step, options):
    x, window = noise(*shape), noise(20)
    signal = whole(x) if x.ndim == 3 else x
    frames = np.lib.stride_tricks.sliding_window_view(signal, 20, 1)[:, ::step] * window
    node = Node(tmp_path, "STFT", [Fed(x), L(step), window], onesided=int(np.isrealobj(signal)))
    node.assert_gives([parts((np.fft.rfft if np.isrealobj(signal) else np.fft.fft)(frames))], *options)


def test_mel_filters(tmp_path):
    Node(
        tmp_path, "MelWeightMatrix", [Fed(np.array(40)), L(400), L(16000), np.float32(20), np.float32(7600)]
    ).assert_agrees()


def draw(folder, op, shape, *options, **attributes):
    return Node(folder, op, [Fed(np.zeros(shape, np.float32))], **attributes).run(*options)[0]


def test_noise_has_its_distribution(tmp_path):
    normal = (draw(tmp_path, "RandomNormalLike", (300, 300), mean=1.0, scale=2.0) - 1) / 2
    for power, moment, variance in ((1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)):
        assert abs(np.mean(normal**power) - moment) < 4 * np.sqrt(variance / normal.size)
    assert max(abs(np.mean(normal * np.roll(normal, 1, axis))) for axis in (0, 1)) < 0.015
    (uniform,) = Node(tmp_path, "RandomUniform", [], shape=[300, 300], low=2.0, high=5.0, dtype=11).run()
    assert uniform.dtype == np.float64
    np.testing.assert_allclose(np.histogram(uniform, 10, (2, 5))[0], 9000, rtol=0.04)


def test_draws_have_their_probabilities(tmp_path):
    chances = np.float32([0, 0.2, 0.8, 0, 1])
    (coins,) = Node(tmp_path, "Bernoulli", [Fed(np.tile(chances, (20000, 1)))]).run()
    np.testing.assert_allclose(coins.mean(0), chances, rtol=0.04)
    scores = np.float32([[-np.inf, 3, 3 + np.log(4), -np.inf]])
    (classes,) = Node(tmp_path, "Multinomial", [Fed(scores)], sample_size=20000).run()
    np.testing.assert_allclose(np.bincount(classes[0], minlength=4) / 20000, chances[:4], rtol=0.04)


def test_noise_depends_on_the_seed_and_the_place_alone(tmp_path):
    large = draw(tmp_path, "RandomNormalLike", (1, 2, 400, 400), seed=0.0)
    tiled = draw(tmp_path, "RandomNormalLike", (1, 2, 400, 400), "--tile", "150x70", seed=0.0)
    np.testing.assert_array_equal(tiled, large)
    small = Node(tmp_path, "RandomNormal", [], shape=[1, 2, 9, 7], seed=0.0)
    small.assert_gives([large[..., :9, :7]], path=small.saved([large]))
    assert np.all(draw(tmp_path, "RandomNormalLike", (1, 2, 9, 7), seed=1.0) != large[..., :9, :7])


def rewritten(folder, text):
    node = Node(folder, "Identity", [Fed(noise(50))])
    onnx.save(
        onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 21]> g (float[50] x0) => (float[50] y0) {text}'),
        node.path,
    )
    return node


def test_nodes_without_seeds_differ(tmp_path):
    node = rewritten(tmp_path, "{ a = RandomNormalLike(x0) b = RandomNormalLike(x0) y0 = Sub(a, b) }")
    difference = node.run()
    assert np.all(difference[0] != 0)
    node.assert_gives(difference, path=node.saved(difference))


def test_noise_that_a_loop_would_repeat_is_refused(tmp_path):
    body = "b (int64 i, bool go, float[50] v) => (bool go, float[50] w) { w = RandomNormalLike(v) }"
    rewritten(tmp_path, f'<int64 n = {{3}}> {{ y0 = Loop<body = {body}>(n, "", x0) }}').assert_refused("inside a loop")


@pytest.mark.parametrize(
    ("op", "inputs", "part"),
    [
        ("DFT", [Fed(noise(2, 5, 3))], "must end with an axis of 1"),
        ("DFT", [Fed(noise(2, 5, 2)), None, L(-1)], "cannot be transformed"),
        ("STFT", [Fed(noise(2, 5, 1)), L(0)], "frame_step is 0"),
        ("STFT", [Fed(noise(2, 5, 1)), L(1), noise(6)], "a frame spans 6 samples"),
    ],
)
def test_refusals(tmp_path, op, inputs, part):
    Node(tmp_path, op, inputs).assert_refused(part)
