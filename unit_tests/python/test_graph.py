import copy
import gc
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import fovea
import numpy as np
import pytest
from fovea import layers, ops, recipes
from networks import UPSCALER, assert_close, conv, conv_relu, graph_of, noise, whole


def test_builders_take_attributes_ports_and_literals():
    def build(x):
        picked = ops.Gather(ops.Clip(2 * x - 1, max=0.5), [2, 0], axis=1)
        return ops.Cast(ops.ReduceSum(np.float32([1, 3]) / (picked + 9), axes=[0], keepdims=False), to=np.float64)

    x = noise(4, 3)
    expected = (np.float32([1, 3]) / (np.minimum(2 * x - 1, 0.5)[:, [2, 0]] + 9)).sum(0).astype(np.float64)
    assert_close(whole(graph_of(build, (None, 3)), x), expected)


def test_several_outputs_and_array_and_graph_attributes():
    graph = fovea.Graph()
    left, right = ops.Split(graph.input("x", [4]), [1, 3], outputs=2).node.outputs
    assert (left.shape, right.shape) == ((1,), (3,))
    sevens = ops.ConstantOfShape(ops.Shape(right), value=np.int32([7]))
    assert sevens.node.attributes["value"].tolist() == [7]
    branches = {}
    for name, value in ("then_branch", 1), ("else_branch", 2):
        branches[name] = branch = fovea.Graph()
        branch.output("value", branch.constant(np.int32(value)))
    chosen = ops.If(graph.input("flag", [], bool), **branches)
    assert list(chosen.node.attributes["else_branch"].outputs) == ["value"]
    graph.output("y", sevens * chosen)
    assert whole(graph, {"x": noise(4), "flag": False}).tolist() == [14, 14, 14]


def test_every_operator_has_a_documented_builder():
    assert len(fovea.operators()) > 150
    assert all("Outputs: " in getattr(ops, name).__doc__ for name in fovea.operators())
    assert "blocksize (required)" in ops.SpaceToDepth.__doc__
    assert not hasattr(ops, "Input")


@pytest.mark.parametrize(
    ("layer", "shape", "result"),
    [
        (lambda x: layers.fc(x, 5), (2, 3, 4), (2, 5)),
        (lambda x: layers.conv_depthwise(x, kernel_shape=[3]), (1, 4, 6), (1, 4, 4)),
        (layers.batch_norm, (1, 4, 6), (1, 4, 6)),
        (lambda x: layers.group_norm(x, num_groups=2), (1, 4, 6), (1, 4, 6)),
        (lambda x: layers.rms_norm(layers.layer_norm(x)), (1, 4, 6), (1, 4, 6)),
        (lambda x: layers.lstm(x, hidden_size=3), (5, 2, 4), (5, 1, 2, 3)),
        (lambda x: layers.gru(x, hidden_size=3), (5, 2, 4), (5, 1, 2, 3)),
        (lambda x: layers.rnn(x, hidden_size=3), (5, 2, 4), (5, 1, 2, 3)),
    ],
)
def test_layers_size_their_weights(layer, shape, result):
    assert whole(graph_of(layer, shape), noise(*shape)).shape == result


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda x: ops.Relu(x, slope=1), KeyError, "no attribute 'slope'"),
        (lambda x: ops.Softmax(x, axis="last"), ValueError, "takes an integer"),
        (lambda x: ops.Softmax(x, axis=object()), TypeError, "attribute 'axis'"),
        (lambda x: ops.Softmax(x, axis=2**70), ValueError, "64 bits"),
        (lambda x: ops.Pad(x, [0] * 8, mode="mirror"), ValueError, "not one of constant"),
        (lambda x: x + noise(5), ValueError, "Add"),
        (lambda x: ops.Relu(x, x), ValueError, "no input 1"),
        (lambda x: ops.Relu(x, name="x"), ValueError, "two nodes are named"),
        (lambda x: ops.Relu(x, name="a\0b"), ValueError, "null character"),
        (lambda x: x + fovea.Graph().input("z", [1]), ValueError, "another graph"),
        (lambda x: x.graph.apply("Rellu", x), KeyError, "no operator 'Rellu'"),
        (lambda x: x.graph.input("z", [1] * 13), ValueError, "at most 12"),
        (lambda x: x.graph.constant([1j]), TypeError, "must be one of float32"),
        (lambda x: layers.conv(x, 4), ValueError, "kernel_shape"),
        (lambda x: x.graph.call(conv_relu()), ValueError, "takes 1 inputs"),
    ],
)
def test_a_refused_builder_leaves_the_graph_usable(build, error, message):
    graph = fovea.Graph()
    x = graph.input("x", [1, 3, 8, 8])
    with pytest.raises(error, match=message):
        build(x)
    assert graph.nodes == [x.node]
    assert ops.Relu(x).shape == (1, 3, 8, 8)


def test_edits():
    graph, x = conv_relu(), noise(1, 3, 8, 8)
    plan, before = graph.compile(), whole(graph, x)
    weight = graph.weights["conv.weight"]
    weight.data = 2 * weight.data
    assert_close(whole(graph, x), 2 * before)
    assert_close(plan.run(x)["y"], before)

    graph.node("conv").set(strides=[2, 2])
    assert graph.node("conv").attributes["strides"] == [2, 2]
    graph.outputs["y"].insert(graph_of(lambda x: x + 1, None))
    assert_close(whole(graph, x), 2 * before[..., ::2, ::2] + 1)

    (match,) = graph.match("Conv#c($image, $, $)->Relu#r")
    assert match.nodes == [match.named["c"], match.named["r"]]
    assert match.tensors["image"] == graph.inputs["x"]
    part = graph.extract(match.nodes)
    assert [node.type for node in part.nodes][-2:] == ["Conv", "Relu"]
    graph.group(match.nodes, "Block")
    recipes.expand_meta_operators(graph)
    graph.replace(graph.match("Conv->Relu")[0].nodes, graph_of(ops.Abs, None))
    assert_close(whole(graph, x), abs(x) + 1)


def test_a_cycle_is_refused():
    graph = conv_relu()
    graph.node("conv").connect("X", graph.outputs["y"])
    for use in graph.compile, graph.infer, lambda: pickle.dumps(graph), lambda: recipes.optimize(graph):
        with pytest.raises(fovea.InvalidError, match="cycle"):
            use()


@pytest.mark.parametrize("remove", [fovea.Node.remove, fovea.Node.bypass, lambda node: recipes.optimize(node.graph)])
def test_what_is_removed_raises(remove):
    graph = graph_of(lambda x: ops.Relu(ops.Identity(x, name="same")), [3])
    node = graph.node("same")
    (tensor,) = node.outputs
    remove(node)
    ops.Identity(graph.inputs["x"], name="same")
    for use in lambda: node.type, node.remove, lambda: tensor.shape, lambda: tensor + 1:
        with pytest.raises(fovea.NotFoundError, match="'same' has been removed"):
            use()
    assert repr(tensor) == "<Tensor, removed>"


def test_handles_outlive_their_graph_and_follow_a_rename():
    weight = conv_relu().weights["conv.weight"]
    gc.collect()
    weight.readers[0].name = "stem"
    assert repr(weight) == "<Tensor 'stem.weight' float32 (4, 3, 3, 3)>"
    assert repr(weight.readers[0]).startswith("<Node 'stem' Conv kernel_shape=[3,3]")
    assert repr(weight.graph) == "<Graph (x) -> (y), 5 nodes>"


def test_saving_copying_and_pickling(tmp_path):
    graph, x = conv_relu(), noise(1, 3, 9, 7)
    graph.node("relu").backend = "reference"
    path = tmp_path / "modèle.onnx"
    graph.save(path)
    restored = pickle.loads(pickle.dumps(graph))
    for other in fovea.load(path), fovea.load(path.read_bytes()), copy.deepcopy(graph), restored:
        assert_close(whole(other, x), whole(graph, x))
    assert [node.backend for node in restored.nodes if node.backend] == ["reference"]
    assert_close(pickle.loads(pickle.dumps(graph.compile(tile=(4, 4)))).run(x)["y"], whole(graph, x))
    with pytest.raises(OSError, match="missing"):
        fovea.load(tmp_path / "missing.onnx")
    with pytest.raises(fovea.InvalidError):
        fovea.load(path.read_bytes()[:100])


def test_receptive_fields():
    graph = graph_of(lambda x: conv(conv(x), strides=[2, 2]))
    x, y = graph.inputs["x"], graph.outputs["y"]
    with pytest.raises(fovea.InvalidError, match=r"Graph\.infer"):
        y.receptive_field(0, x)
    graph.infer({"x": (1, 3, 32, 32)})
    assert y.receptive_field(np.s_[..., 4, -2:], x) == np.s_[0:1, 0:3, 6:11, 26:32]
    assert x.influence(np.s_[..., 8, 8], y) == np.s_[0:1, 0:4, 3:6, 3:6]
    assert y.node.receptive_field(np.s_[0, 1, 0, 0])[1:] == [np.s_[1:2, 0:4, 0:3, 0:3], (slice(1, 2),)]
    rows = y.field_summary(x)[2]
    assert (rows.output_axis, rows.size, rows.stride, rows.offset, rows.halo) == (2, 5, 2, -2, (2, 1))
    pooled = ops.GlobalAveragePool(y)
    assert pooled.field_summary(x)[2].made_global_by == pooled.node
    assert_close(whole(graph.tiled(tile=(8, 8)), noise(1, 3, 32, 32)), whole(graph, noise(1, 3, 32, 32)))


def test_threads_share_a_graph():
    graph, x = conv_relu(), noise(1, 3, 4, 4)
    expected = whole(graph, x)

    def churn(_):
        added = ops.Neg(graph.outputs["y"])
        result = whole(graph, x)
        added.node.remove()
        return result

    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(churn, range(100)):
            assert_close(result, expected)
    assert len(graph.nodes) == 5


def test_the_registry_and_the_command(tmp_path):
    assert {"cpu", "reference"} <= set(fovea.backends())
    assert len(fovea.devices("cpu")) == 1
    with pytest.raises(OSError, match="did not load"):
        fovea.load_plugin(tmp_path / "missing.so")
    assert "Conv" in subprocess.check_output([sys.executable, "-m", "fovea", "info", UPSCALER], text=True)
