import itertools
import pickle

import fovea
import numpy as np
import pytest
from fovea import layers, ops
from networks import assert_close, conv, graph_of, noise, unet, whole


def blended(model, x, window, overlap=0.25, blend="constant", scale=1):
    """The sliding window over the last axes of a batch with its channels first."""
    lacking = [max(n - size, 0) for n, size in zip(window, x.shape[2:], strict=True)]
    padded = np.pad(x, [(0, 0), (0, 0), *[(n // 2, n - n // 2) for n in lacking]])
    weight = np.ones([int(n * scale) for n in window])
    if blend == "gaussian":
        nearest = [np.floor((np.arange(int(n * scale)) + 0.5) / scale) for n in window]
        lines = [np.exp(-32 * ((at - (n - 1) / 2) / n) ** 2) for at, n in zip(nearest, window, strict=True)]
        weight = np.maximum(np.prod(np.meshgrid(*lines, indexing="ij"), 0), 1e-3)
    starts = [
        [*range(0, size - n, max(int(n * (1 - overlap)), 1)), size - n]
        for size, n in zip(padded.shape[2:], window, strict=True)
    ]
    total, weights = None, np.zeros([int(size * scale) for size in padded.shape[2:]])
    for corner in itertools.product(*starts):
        patch = padded[(..., *(slice(a, a + n) for a, n in zip(corner, window, strict=True)))]
        y = np.concatenate([model(item[None]) for item in patch])
        total = np.zeros((*y.shape[:2], *weights.shape)) if total is None else total
        box = (..., *(slice(int(a * scale), int((a + n) * scale)) for a, n in zip(corner, window, strict=True)))
        total[box] += y * weight
        weights[box] += weight
    ends = zip(lacking, x.shape[2:], strict=True)
    return np.float32(total / weights)[
        (..., *(slice(round(n // 2 * scale), round((n // 2 + m) * scale)) for n, m in ends))
    ]


def model_of(graph):
    plan = graph.compile()
    return lambda x: plan.run(x)["y"]


def normalised(rank=2, then=lambda y: y):
    def build(x):
        return then(layers.instance_norm(layers.conv(x, 4, kernel_shape=[3] * rank, pads=[1] * 2 * rank)))

    return graph_of(build, (None, 3, *[None] * rank))


@pytest.mark.parametrize("seed", range(24))
def test_any_window_on_any_input(seed):
    random, rank = np.random.default_rng(seed), 1 + seed % 3
    window = [int(n) for n in random.integers(3, 13, rank)]
    x = noise(1 + seed % 4 // 3, 3, *random.integers(2, [200, 40, 18][rank - 1], rank), seed=seed)
    options = {"overlap": random.choice([0, 0.25, 0.5, 0.7]), "blend": ["constant", "gaussian"][seed % 2]}
    graph = normalised(rank)
    assert_close(graph.compile(window=window, **options).run(x)["y"], blended(model_of(graph), x, window, **options))


@pytest.mark.parametrize("size", [(37, 51), (11, 40)])
@pytest.mark.parametrize("scale", [2, 0.25])
def test_outputs_at_another_resolution(scale, size):
    graph, x = normalised(then=lambda y: ops.Resize(y, scales=[1, 1, scale, scale])), noise(1, 3, *size)
    got = graph.compile(window=16, blend="gaussian").run(x)["y"]
    assert_close(got, blended(model_of(graph), x, (16, 16), blend="gaussian", scale=scale))


class Watched:
    """An output that counts how often each element is written."""

    def __init__(self, like):
        self.shape, self.dtype = like.shape, like.dtype
        self.values, self.writes = np.empty_like(like), np.zeros(like.shape, int)

    def __setitem__(self, box, values):
        self.values[box] = values
        self.writes[box] += 1


@pytest.mark.parametrize(("rank", "size", "kibibytes"), [(2, (40, 900), 128), (3, (20, 60, 50), 512)])
def test_a_budget_cuts_strips(rank, size, kibibytes):
    graph, x = normalised(rank), noise(1, 3, *size)
    plan = graph.compile(window=16, overlap=0.6, blend="gaussian", memory=kibibytes << 10)
    want = blended(model_of(graph), x, [16] * rank, 0.6, "gaussian")
    out, fractions = Watched(want), []
    plan.run(x, out=out, progress=fractions.append)
    assert_close(out.values, want)
    assert (out.writes == 1).all()
    assert plan.report.peak_bytes <= kibibytes << 10
    assert plan.report.recompute > 1
    assert fractions == pytest.approx(sorted(fractions)) and fractions[0] < 0.1 and fractions[-1] == 1


def test_the_least_budget_that_a_refusal_names_does():
    graph, x = unet(), noise(1, 3, 70, 90)
    with pytest.raises(fovea.OutOfMemoryError, match="sums of one window") as refusal:
        graph.compile(window=64, memory="16K").run(x)
    plan = graph.compile(window=64, memory=str(refusal.value).split("would do is ")[1].split()[0])
    assert_close(plan.run(x)["y"], blended(model_of(graph), x, (64, 64)))
    assert plan.report.tiles > plan.report.windows == 4


def test_windows_are_batched_unless_the_model_mixes_them():
    x = noise(1, 3, 40, 40)
    for graph, tiles in [(unet(), 1), (graph_of(lambda x: x - ops.ReduceMean(x)), 9)]:
        plan = pickle.loads(pickle.dumps(graph.compile(window=16)))
        assert_close(plan.run(x)["y"], blended(model_of(graph), x, (16, 16)))
        assert (plan.report.windows, plan.report.tiles, plan.report.fitted) == (9, tiles, (1, 3, 16, 16))
        assert_close(plan.run(x[..., :16, :16])["y"], whole(graph, x[..., :16, :16]))


@pytest.mark.parametrize(("channels", "layout"), [(3, None), (6, "nhwc")])
def test_channels_last_in_half_precision(channels, layout):
    def build(x):
        return ops.Cast(x - ops.ReduceMean(x, axes=[1, 2]), to=np.float16)

    graph, x = graph_of(build, (1, None, None, channels)), noise(1, 21, 30, channels)
    want = blended(lambda x: x - x.mean((2, 3), keepdims=True), x.transpose(0, 3, 1, 2), (8, 8))
    got = graph.compile(window=8, layout=layout).run(x)["y"]
    np.testing.assert_allclose(got, want.transpose(0, 2, 3, 1), atol=5e-3)


def test_several_inputs_and_outputs():
    graph = fovea.Graph()
    x, mask, gain = (
        graph.input("x", [1, 3, None, None]),
        graph.input("mask", [1, 1, None, None]),
        graph.input("gain", [1]),
    )
    graph.output("y", ops.Softmax(x * mask * gain))
    graph.output("z", ops.ReduceSum(x, axes=[1], keepdims=0))
    feeds = {"x": noise(1, 3, 20, 33), "mask": noise(1, 1, 20, 33), "gain": np.float32([2])}
    got = graph.compile(window=8).run(feeds)
    assert_close(got["y"], blended(model_of(graph_of(ops.Softmax)), feeds["x"] * feeds["mask"] * 2, (8, 8)))
    assert_close(got["z"], feeds["x"].sum(1))


def fixed():
    return graph_of(lambda x: conv(x) + noise(16, 24), (1, 3, 16, 24))


def test_a_fixed_size_calls_for_a_window():
    graph, x = fixed(), noise(2, 3, 40, 50)
    with pytest.raises(fovea.InvalidError, match="a sliding window of 16x24"):
        graph.compile().run(x)
    assert_close(graph.compile(window="16x24").run(x)["y"], blended(model_of(graph), x, (16, 24)))


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (unet, {"window": 16, "overlap": 1}, "at least 0 and below 1"),
        (unet, {"window": 16, "overlap": -0.1}, "at least 0 and below 1"),
        (unet, {"window": 16, "overlap": "nan"}, "at least 0 and below 1"),
        (unet, {"window": 16, "overlap": ""}, "at least 0 and below 1"),
        (unet, {"window": 16, "blend": "linear"}, "gaussian or constant"),
        (unet, {"window": 0}, "positive extents"),
        (unet, {"window": 1 << 62}, "too large|overflow"),
        (unet, {"overlap": 0.5}, "needs a window"),
        (unet, {"window": (8, 8, 8)}, "too few spatial axes"),
        (unet, {"window": (13, 16)}, "the next size that the model takes is 16x16"),
        (fixed, {"window": 32}, "the model's own size is 16x24"),
        (lambda: graph_of(lambda x: ops.ArgMax(x, axis=1)), {"window": 16}, "only reals"),
        (lambda: graph_of(lambda x: layers.conv(x, 2, kernel_shape=[3, 3])), {"window": 16}, "1x2x14x14"),
        (lambda: graph_of(lambda x: ops.ReduceSum(x, axes=[2, 3], keepdims=0)), {"window": 3}, "cannot be blended"),
    ],
)
def test_refusals(make, options, message):
    with pytest.raises(fovea.InvalidError, match=message):
        make().compile(**options).run(noise(1, 3, 40, 40))


def test_a_region_is_that_of_the_whole():
    plan, x = fixed().compile(window=(16, 24)), noise(1, 3, 40, 40)
    np.testing.assert_allclose(plan.run(x, region=np.s_[..., 20:, :4])["y"], plan.run(x)["y"][..., 20:, :4], atol=1e-5)


def test_what_a_window_excludes():
    graph = fixed()
    plan = graph.compile(window=(16, 24))
    with pytest.raises(fovea.InvalidError, match="live stream"):
        plan.stream(2)
    with pytest.raises(fovea.InvalidError, match="tiled graph"):
        graph.tiled(window=(16, 24), tile=8)
