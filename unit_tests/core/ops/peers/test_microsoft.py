"""The operators of com.microsoft, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from nodes import Fed, Node, noise, octets
from onnx import TensorProto, helper

F, U, I = np.float32, np.uint8, np.int8  # noqa: E741
X, IMAGE = Fed(noise(2, 5, 8)), Fed(noise(2, 4, 7, 6))
PROJECTION = [X, noise(8, 24), noise(24)]
KEPT = np.int32([[1, 1, 1, 0, 0], [1, 0, 1, 1, 1]])
IDS = Fed(np.int32([[3, 1, 4, 1, 5], [9, 2, 6, 5, 3]]))
HEADS, GROUPS = {"num_heads": 2}, {"num_heads": 4, "kv_num_heads": 2}
ANGLES = [noise(10, 2), noise(10, 2)]


def nibbles(*shape):
    return (octets(*shape, dtype=I) >> 4).astype(helper.tensor_dtype_to_np_dtype(TensorProto.INT4))


def tokens(batch, length):
    return [Fed(noise(batch, length, 16 * heads)) for heads in (4, 2, 2)]


def cache(batch, length, filled=np.inf):
    return [Fed(noise(batch, 2, length, 16) * (np.arange(length) < filled)[:, None]) for _ in range(2)]


def lengths(*totals):
    return [Fed(np.int32(totals) - 1), Fed(np.array(max(totals), np.int32))]


def coded(*shape, dtype=U):
    return [Fed(octets(*shape, dtype=dtype)), F(0.02), dtype(100)]


FLOAT_CASES = [
    ("FusedConv", [IMAGE, noise(3, 4, 3, 3), noise(3)], 1, {"activation": "Relu", "pads": [1, 0, 1, 2]}),
    ("FusedConv", [IMAGE, noise(4, 1, 1, 1), None, IMAGE], 1, {"activation": "Tanh", "group": 4}),
    ("FusedConv", [IMAGE, noise(3, 4, 1, 1)], 1, {"activation": "Clip", "activation_params": [-0.2, 0.4]}),
    ("FusedConv", [IMAGE, noise(3, 4, 1, 1)], 1, {"activation": "HardSigmoid", "activation_params": [0.7, 0.1]}),
    (
        "FusedGemm",
        [Fed(noise(3, 4)), noise(5, 4), noise(5)],
        1,
        {"activation": "LeakyRelu", "activation_alpha": 0.3, "transB": 1, "alpha": 2.0},
    ),
    ("FusedMatMul", [X, Fed(noise(2, 3, 8))], 1, {"transB": 1, "alpha": 0.5}),
    ("FusedMatMul", [X, noise(5, 3)], 1, {"transA": 1}),
    (
        "FusedMatMul",
        [Fed(noise(3, 2, 4, 5)), Fed(noise(6, 2, 4, 5))],
        1,
        {"transBatchA": 1, "transBatchB": 1, "transB": 1},
    ),
    ("Gelu", [X], 1, {}),
    ("BiasGelu", [X, noise(8)], 1, {}),
    ("FastGelu", [X, noise(8)], 1, {}),
    ("QuickGelu", [X], 1, {}),
    ("SkipLayerNormalization", [X, Fed(noise(2, 5, 8)), noise(8), noise(8), noise(8)], ["y", "", "", "sum"], {}),
    ("SkipLayerNormalization", [X, noise(5, 8), noise(8)], 1, {"epsilon": 0.1}),
    ("SkipSimplifiedLayerNormalization", [X, X, noise(8), noise(8)], ["y", "", "", "sum"], {"epsilon": 0.1}),
    ("SimplifiedLayerNormalization", [X, noise(8)], 1, {"domain": "", "epsilon": 0.1}),
    (
        "EmbedLayerNormalization",
        [IDS, Fed(KEPT), noise(10, 8), noise(7, 8), noise(2, 8), noise(8), noise(8), Fed(-np.sort(-KEPT))],
        3,
        {},
    ),
    ("EmbedLayerNormalization", [IDS, None, noise(10, 8), noise(10, 8), None, noise(8), noise(8), None, IDS], 2, {}),
    (
        "QEmbedLayerNormalization",
        [
            IDS,
            Fed(KEPT),
            octets(10, 8),
            octets(7, 8),
            octets(2, 8),
            octets(8),
            octets(8),
            Fed(-np.sort(-KEPT)),
            *noise(5) / 99,
            *octets(5),
        ],
        2,
        {},
    ),
    ("Attention", PROJECTION, 1, {**HEADS, "unidirectional": 1, "scale": 0.3}),
    ("Attention", [*PROJECTION, Fed(np.int32([3, 5]))], 1, HEADS),
    ("Attention", [*PROJECTION, Fed(KEPT), None, Fed(noise(1, 2, 5, 5))], 1, {**HEADS, "mask_filter_value": -2.0}),
    ("Attention", [*PROJECTION, Fed(KEPT[:, None] | KEPT[:, :, None])], 1, {**HEADS, "qkv_hidden_sizes": [6, 6, 12]}),
    (
        "Attention",
        [*PROJECTION, Fed(np.hstack([KEPT, KEPT])), Fed(noise(2, 2, 2, 5, 4))],
        2,
        {**HEADS, "unidirectional": 1},
    ),
    ("MultiHeadAttention", [Fed(noise(2, 3, 8)), X, Fed(noise(2, 5, 4)), noise(20), Fed(KEPT)], 1, HEADS),
    ("MultiHeadAttention", [X, Fed(noise(2, 2, 3, 4)), Fed(noise(2, 2, 3, 4))], 1, HEADS),
    (
        "MultiHeadAttention",
        [X, X, X, None, None, Fed(noise(2, 1, 5, 8)), Fed(noise(2, 2, 3, 4)), Fed(noise(2, 2, 3, 4))],
        3,
        {**HEADS, "unidirectional": 1},
    ),
    (
        "QAttention",
        [Fed(octets(2, 5, 8)), octets(8, 24), noise(24), F(0.01), noise(24) / 99, Fed(KEPT), U(120), octets(24)],
        1,
        HEADS,
    ),
    ("DynamicQuantizeMatMul", [X, octets(8, 3), noise(3) / 99, octets(3), noise(3)], 1, {}),
    ("MatMulIntegerToFloat", [Fed(octets(2, 3, 8)), octets(8, 3), F(0.01), F(0.02), U(7), U(130), noise(3)], 1, {}),
    (
        "QGemm",
        [*coded(4, 3), octets(4, 5), noise(5) / 99, octets(5), np.int32(9999 * noise(5))],
        1,
        {"transA": 1, "alpha": 0.5},
    ),
    ("DequantizeLinear", coded(3, 4), 1, {}),
    ("MatMulNBits", [Fed(noise(2, 3, 40)), octets(5, 3, 8), noise(15) / 8], 1, {"K": 40, "N": 5, "block_size": 16}),
    (
        "MatMulNBits",
        [Fed(noise(3, 48)), octets(5, 3, 8), noise(5, 3) / 8, octets(5, 2), None, noise(5)],
        1,
        {"K": 48, "N": 5, "block_size": 16},
    ),
    (
        "MatMulNBits",
        [Fed(noise(3, 32)), octets(5, 2, 8), noise(5, 2) / 8, 8 + noise(5, 2)],
        1,
        {"K": 32, "N": 5, "block_size": 16},
    ),
    (
        "MatMulNBits",
        [Fed(noise(3, 32)), octets(5, 2, 4), noise(5, 2)],
        1,
        {"K": 32, "N": 5, "block_size": 16, "bits": 2},
    ),
    (
        "MatMulNBits",
        [Fed(noise(3, 32)), octets(5, 2, 16), noise(5, 2) / 99, octets(5, 2)],
        1,
        {"K": 32, "N": 5, "block_size": 16, "bits": 8},
    ),
    ("MatMulBnb4", [Fed(noise(3, 9)), octets(23), noise(3)], 1, {"K": 9, "N": 5, "block_size": 16, "quant_type": 0}),
    ("MatMulBnb4", [X, octets(32), noise(4)], 1, {"K": 8, "N": 8, "block_size": 16, "quant_type": 1}),
    ("GatherBlockQuantized", [octets(10, 24), IDS, noise(10, 3), octets(10, 2)], 1, {"block_size": 16}),
    ("GatherBlockQuantized", [octets(10, 32), IDS, noise(10, 2)], 1, {"block_size": 16, "bits": 8}),
    ("GatherBlockQuantized", [nibbles(10, 20), IDS, noise(10, 2), nibbles(10, 2)], 1, {"block_size": 16}),
    ("GatherBlockQuantized", [nibbles(2, 20), IDS, noise(2, 2)], 1, {"block_size": 16, "gather_axis": -1}),
    ("RotaryEmbedding", [X, Fed(np.int64([3])), *ANGLES], 1, {}),
    ("RotaryEmbedding", [Fed(noise(2, 3, 5, 4)), Fed(np.int64(IDS.array)), *ANGLES], 1, {"interleaved": 1}),
    ("RotaryEmbedding", [X, Fed(np.int64(IDS.array)), *ANGLES], 1, {"num_heads": 1, "rotary_embedding_dim": 4}),
    ("GroupQueryAttention", [*tokens(2, 3), None, None, *lengths(3, 3)], 3, {**GROUPS, "softcap": 0.5}),
    (
        "GroupQueryAttention",
        [*tokens(2, 1), *cache(2, 4), *lengths(5, 5), noise(9, 8), noise(9, 8)],
        3,
        {**GROUPS, "do_rotary": 1},
    ),
    (
        "GroupQueryAttention",
        [*tokens(2, 1), *cache(2, 7, filled=3), *lengths(3, 4)],
        3,
        {**GROUPS, "local_window_size": 2},
    ),
    (
        "GroupQueryAttention",
        [Fed(noise(1, 3, 128)), None, None, *cache(1, 2), *lengths(5)],
        3,
        {**GROUPS, "scale": 0.3},
    ),
    (
        "GroupQueryAttention",
        [*tokens(1, 4), *cache(1, 0), *lengths(4), None, None, None, Fed(noise(1, 4, 4, 4))],
        3,
        GROUPS,
    ),
]

RESULT = [F(0.03), U(110)]
BYTE_CASES = [
    ("QLinearAdd", [*coded(2, 3, 4), *coded(3, 1), *RESULT], {}),
    ("QLinearMul", [*coded(2, 9, dtype=I), *coded(2, 9, dtype=I), F(0.2)], {}),
    ("QLinearSigmoid", [*coded(2, 9), F(1 / 256), U(0)], {}),
    ("QLinearLeakyRelu", [*coded(2, 9), *RESULT], {"alpha": 0.3}),
    ("QLinearSoftmax", [*coded(2, 3, 4), F(1 / 256), U(0)], {"axis": 1, "opset": 13}),
    ("QLinearSoftmax", [*coded(2, 3, 4), F(1 / 256), U(0)], {"axis": 1, "opset": 11}),
    ("QLinearAveragePool", [*coded(1, 3, 6, 7), *RESULT], {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1]}),
    ("QLinearGlobalAveragePool", [*coded(2, 3, 4, 5), *RESULT], {"channels_last": 1}),
    ("QLinearConcat", [*RESULT, *coded(2, 3), *coded(2, 1), *coded(2, 4)], {"axis": 1}),
    ("QLinearWhere", [Fed(noise(2, 9) > 0), *coded(2, 9), *coded(2, 9), *RESULT], {}),
    ("QGemm", [*coded(3, 4), octets(5, 4), F(0.004), U(128), np.int32(9999 * noise(5)), *RESULT], {"transB": 1}),
    ("QuantizeLinear", [X, *RESULT], {}),
]


def node(folder, op, inputs, outputs=1, **attributes):
    return Node(folder, op, inputs, outputs, **{"domain": "com.microsoft", **attributes})


@pytest.mark.parametrize(("op", "inputs", "outputs", "attributes"), FLOAT_CASES)
def test_floats(tmp_path, op, inputs, outputs, attributes):
    node(tmp_path, op, inputs, outputs, **attributes).assert_agrees()


@pytest.mark.parametrize(("op", "inputs", "attributes"), BYTE_CASES)
def test_bytes_are_within_a_step(tmp_path, op, inputs, attributes):
    node(tmp_path, op, inputs, **attributes).assert_agrees(atol=1)


def test_those_that_onnx_runtime_has_only_on_gpus(tmp_path):
    def peer(op, inputs, **attributes):
        return node(tmp_path, op, inputs, **attributes).peer()[0]

    def check(op, inputs, *wanted, **attributes):
        node(tmp_path, op, inputs, len(wanted), **attributes).assert_gives(wanted)

    x, bias, weights = X.array, noise(8), noise(8, 8)
    check("BiasAdd", [X, bias, X], x + bias + x)
    check("BiasSplitGelu", [X, bias], (x + bias)[..., :4] * peer("Gelu", [Fed((x + bias)[..., 4:])]))
    check("GemmFastGelu", [X, weights, bias], peer("FastGelu", [Fed(x @ weights), bias]))
    parts = noise(2, 5, 2, 3, 4)
    q, k, v = (Fed(parts[:, :, :, i].reshape(2, 5, 8)) for i in range(3))
    for inputs in [Fed(parts)], [q, Fed(parts[:, :, :, 1:])]:
        check("MultiHeadAttention", inputs, peer("MultiHeadAttention", [q, k, v], **HEADS), **HEADS)

    image, filters, affine = np.moveaxis(IMAGE.array, 1, 3), noise(3, 4, 2, 3), [noise(4), noise(4)]
    y = peer("Conv", [IMAGE, filters], domain="", strides=[2, 1])
    check("NhwcConv", [Fed(image), np.moveaxis(filters, 1, 3)], np.moveaxis(y, 1, 3), strides=[2, 1])
    y = peer("GroupNormalization", [IMAGE, *affine], domain="", num_groups=2)
    check("GroupNorm", [IMAGE, *affine], y / (1 + np.exp(-y)), groups=2, activation=1, channels_last=0)
    for skip in noise(2, 4), noise(2, 7, 6, 4):
        rest = image - (skip if skip.ndim == 4 else skip[:, None, None]) - bias[:4]
        check("SkipGroupNorm", [Fed(rest), *affine, Fed(skip), bias[:4]], np.moveaxis(y, 1, 3), image, groups=2)


def test_a_table_may_be_a_reshape_outside_the_branch_that_reads_it(tmp_path):
    made = node(tmp_path, "GatherBlockQuantized", [octets(10, 16), IDS, noise(10, 2)], block_size=16)
    wanted, model = made.peer(), onnx.load(made.path)
    graph = model.graph
    graph.node[0].input[0], graph.node[0].output[0] = "table", "rows"
    branch = helper.make_graph(graph.node, "branch", [], [helper.make_empty_tensor_value_info("rows")])
    graph.initializer.append(helper.make_tensor("shape", TensorProto.INT64, [2], [10, 16]))
    graph.initializer.append(helper.make_tensor("yes", TensorProto.BOOL, [], [True]))
    graph.ClearField("node")
    graph.node.append(helper.make_node("Reshape", ["x0", "shape"], ["table"]))
    graph.node.append(helper.make_node("If", ["yes"], ["y0"], then_branch=branch, else_branch=branch))
    onnx.save(model, made.path)
    made.assert_gives(wanted)


@pytest.mark.parametrize("each", [(2,), (2, 12)])
def test_lstm_is_within_the_rounding_of_its_inputs(tmp_path, each):
    scale, zero = np.abs(noise(*each)) / 200, np.full(each, 120, U)
    inputs = [X, octets(2, 8, 12), octets(2, 3, 12), noise(2, 24), None, None, None, None, scale, zero, scale, zero]
    node(tmp_path, "DynamicQuantizeLSTM", inputs, 3, hidden_size=3, direction="bidirectional").assert_agrees(atol=5e-3)


@pytest.mark.parametrize(
    ("op", "inputs", "outputs", "attributes", "part"),
    [
        ("Attention", PROJECTION, 1, {**HEADS, "do_rotary": 1}, "'do_rotary' is not supported"),
        ("Attention", [*PROJECTION, Fed(np.int32([3, 5, 0, 1]))], 1, HEADS, "Reshape"),
        ("MultiHeadAttention", [X, X, X], 4, HEADS, "output 3 is not supported"),
        ("FusedMatMul", [X, X], 1, {"novelty": 1}, "'novelty' is not supported"),
        ("FusedGemm", [X, X], 1, {"activation": "Loop"}, "activation 'Loop'"),
        ("MatMulNBits", [X, octets(1)], 1, {"K": 8, "N": 1, "block_size": 16, "bits": 3}, "2, 4 or 8"),
        (
            "GroupQueryAttention",
            [*tokens(1, 1), *cache(1, 0), *lengths(1)],
            3,
            {**GROUPS, "smooth_softmax": 1},
            "smooth",
        ),
        ("GatherBlockQuantized", [octets(10, 8), IDS, noise(10, 1)], 1, {"gather_axis": 2}, "outside its table"),
        ("QLinearAdd", [X], 1, {}, "not connected"),
    ],
)
def test_refusals(tmp_path, op, inputs, outputs, attributes, part):
    node(tmp_path, op, inputs, outputs, **attributes).assert_refused(part)
