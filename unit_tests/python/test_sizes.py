import dask.array as da
import fovea
import fovea.dask
import numpy as np
import pytest
from fovea import layers, ops
from networks import assert_close, conv, graph_of, noise, unet, whole


def needs(*multiples, then=lambda y: y):
    def build(x):
        small = ops.AveragePool(x, kernel_shape=multiples, strides=multiples)
        return then(x + ops.Resize(small, scales=[1, 1, *multiples]))

    return graph_of(build, (1, 3, *[None] * len(multiples)))


def mirrored(x, *extents):
    return np.pad(x, [(0, 0), (0, 0), *[(0, n - m) for n, m in zip(extents, x.shape[2:], strict=True)]], "reflect")


@pytest.mark.parametrize("options", [{}, {"memory": "128K"}, {"tile": 16}])
@pytest.mark.parametrize(("size", "padded"), [((45, 61), (48, 64)), ((40, 33), (40, 36)), ((3, 1), (4, 4))])
def test_a_unet_takes_any_size(size, padded, options):
    graph, x = unet(), noise(1, 3, *size)
    plan = graph.compile(**options)
    with pytest.warns(fovea.ConversionWarning, match=rf"padding the input to \(1, 3, {padded[0]}, {padded[1]}\)"):
        got = plan.run(x)["y"]
    assert plan.report.fitted == (1, 3, *padded)
    assert_close(got, whole(graph, mirrored(x, *padded))[..., : size[0], : size[1]])
    plan.run(mirrored(x, *padded))
    assert plan.report.fitted == ()


@pytest.mark.parametrize(
    ("multiples", "size", "padded"),
    [((14, 14), (30, 57), (42, 70)), ((1, 8, 3), (5, 17, 10), (5, 24, 12)), ((160,), (1001,), (1120,))],
)
def test_each_axis_gets_its_own_multiple(multiples, size, padded):
    plan = needs(*multiples).compile()
    with pytest.warns(fovea.ConversionWarning):
        assert plan.prepare((1, 3, *size))["y"].shape == (1, 3, *size)
    assert plan.report.fitted == (1, 3, *padded)


@pytest.mark.filterwarnings("ignore::fovea.ConversionWarning")
@pytest.mark.parametrize(
    ("then", "kept"),
    [
        (lambda y: ops.Resize(y, scales=[1, 1, 3, 3]), np.s_[..., :63, :48]),
        (lambda y: ops.MaxPool(y, kernel_shape=[2, 2], strides=[2, 2]), np.s_[..., :11, :8]),
        (lambda y: ops.Transpose(y, perm=[0, 3, 2, 1]), np.s_[:, :16, :21]),
        (lambda y: layers.fc(ops.GlobalAveragePool(y), 5), ...),
        (lambda y: ops.Reshape(y, [1, 3, -1]), ...),
    ],
)
def test_outputs_are_cropped_where_they_follow_one_axis(then, kept):
    graph, x = needs(8, 8, then=then), noise(1, 3, 21, 16)
    assert_close(whole(graph, x), whole(graph, mirrored(x, 24, 16))[kept])


@pytest.mark.filterwarnings("ignore::fovea.ConversionWarning")
def test_regions_and_dask():
    graph, x = unet(), noise(1, 3, 45, 61)
    want = whole(graph, x)
    assert_close(graph.compile().run(x, region=np.s_[..., -9:, 50:])["y"], want[..., -9:, 50:])
    with pytest.warns(fovea.ConversionWarning, match="padding"):
        lazy = fovea.dask.apply(graph, da.from_array(x, (1, 3, 20, 32)))
    assert_close(lazy.compute(), want)


def test_what_padding_must_not_hide():
    with pytest.raises(fovea.InvalidError, match="Concat"):
        unet().compile(pad=False).run(noise(1, 3, 45, 61))
    with pytest.raises(fovea.InvalidError, match="Conv"):
        whole(unet(), noise(1, 5, 45, 61))
    with pytest.raises(fovea.InvalidError, match="Add"):
        whole(graph_of(lambda x: conv(x) + noise(16, 16)), noise(1, 3, 15, 15))
    with pytest.raises(fovea.InvalidError, match="kernel spans"):
        whole(graph_of(lambda x: layers.conv(x, 2, kernel_shape=[7, 7])), noise(1, 3, 5, 5))
    with pytest.raises(fovea.InvalidError, match="Reshape"):
        whole(graph_of(lambda x: ops.Reshape(ops.Slice(x, [0], [6], [1]), [40, 6]), (None, None)), noise(40, 4))
    graph = fovea.Graph()
    graph.output("y", graph.input("a", [1, 3, None, None]) + graph.input("b", [1, 3, None, None]))
    for a, b in [(30, 31), (30, 32)]:
        with pytest.raises(fovea.InvalidError, match="Add"):
            graph.compile().run({"a": noise(1, 3, a, 8), "b": noise(1, 3, b, 8)})
