"""Writes cases that the standard lacks, in its layout, with ONNX Runtime's results: old opsets, functions, subgraphs
that capture, the linear models and Einsum in float32. Models are in ONNX's text syntax; x and the like are random."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

# Name: opset, graph. An extent named N is fed as 3.
MODELS = {
    "softmax_11_flattens": (11, "(float[N,3,4] x) => (float[N,3,4] y) { y = Softmax(x) }"),
    "softmax_11_last_axis": (11, "(float[N,3,4] x) => (float[N,3,4] y) { y = Softmax<axis=2>(x) }"),
    "log_softmax_7": (7, "(float[2,3,4] x) => (float[2,3,4] y) { t = LogSoftmax<axis=0>(x) y = Neg(t) }"),
    "hardmax_11": (11, "(float[2,3,4] x) => (float[2,3,4] y) { y = Hardmax<axis=-2>(x) }"),
    "clip_6": (7, "(float[N,5] x) => (float[N,5] y) { y = Clip<min=-0.2, max=0.3>(x) }"),
    "pad_2": (7, "(double[2,3] x) => (double[3,6] y) { y = Pad<pads=[1,1,0,2], value=1.5>(x) }"),
    "slice_1": (9, "(float[4,5] x) => (float[4,3] y) { y = Slice<starts=[1], ends=[-1], axes=[1]>(x) }"),
    "split_11": (11, "(float[2,5] x) => (float[2,2] a, float[2,3] b) { a, b = Split<axis=1, split=[2,3]>(x) }"),
    "split_13_evenly": (13, "(float[6] x) => (float[2] a, float[2] c) { a, b, c = Split(x) }"),
    "top_k_1": (9, "(float[2,5] x) => (float[2,2] y, int64[2,2] i) { y, i = TopK<k=2>(x) }"),
    "squeeze_11": (11, "(float[1,3] x) => (float[3,1] y) { t = Squeeze<axes=[0]>(x) y = Unsqueeze<axes=[-1]>(t) }"),
    "reduce_11": (
        11,
        "(float[2,3,4] x) => (float[3] y) { t = ReduceSum<axes=[0]>(x) y = ReduceMean<axes=[0,2], keepdims=0>(t) }",
    ),
    "dropout_10": (10, "(float[4] x) => (float[4] y) { y, mask = Dropout<ratio=0.3>(x) }"),
    "upsample_7": (7, "(float[1,1,3,3] x) => (float[1,1,6,7] y) { y = Upsample<scales=[1.0,1.0,2.0,2.5]>(x) }"),
    "upsample_9_linear": (
        9,
        '(float[1,1,3,3] x) => (float[1,1,6,9] y) <float[4] s = {1,1,2,3}> { y = Upsample<mode="linear">(x, s) }',
    ),
    "resize_10_both_ways": (
        10,
        "(float[1,1,3,8] x) => (float[1,1,7,4] y) <float[4] s = {1,1,2.5,0.6}> { y = Resize(x, s) }",
    ),
    "resize_11_empty_inputs": (
        11,
        "(float[1,1,3,3] x) => (float[1,1,5,4] y) <float[0] e = {}, int64[4] s = {1,1,5,4}> { y = Resize(x, e, e, s) }",
    ),
    "grid_sample_16": (
        16,
        '(float[1,2,4,4] x, float[1,3,3,2] g) => (float[1,2,3,3] y) { y = GridSample<mode="bicubic">(x, g) }',
    ),
    "roi_align_10": (
        10,
        """(float[1,2,6,6] x) => (float[1,2,2,2] y) <float[1,4] r = {0.5,1,4,5}, int64[1] b = {0}>
        { y = RoiAlign<output_height=2, output_width=2>(x, r, b) }""",
    ),
    "group_normalization_18": (
        18,
        "(float[2,6,4] x, float[2] s, float[2] b) => (float[2,6,4] y) { y = GroupNormalization<num_groups=2>(x,s,b) }",
    ),
    "batch_normalization_7_for_each_element": (
        7,
        """(float[2,3,4] x, float[3,4] s, float[3,4] b, float[3,4] m, float[3,4] v) => (float[2,3,4] y)
        { a = Abs(v) y = BatchNormalization<spatial=0>(x, s, b, m, a) }""",
    ),
    "scan_8_backwards": (
        8,
        """(float[2,4] s, float[2,3,4] x, float[4] k) => (float[2,4] t, float[2,3,4] y) {
        t, y = Scan<num_scan_inputs=1, directions=[1], body = b (float[4] sum, float[4] next) => (float[4] a,
        float[4] c) { a = Add(sum, next) c = Mul(a, k) }>("", s, x) }""",
    ),
    "depthwise_of_dynamic_size": (
        17,
        "(float[N,2,N,N] x) => (float[N,4,N,N] y) <float[4,1,1,1] w = {1,2,3,4}> { y = Conv<group=2>(x, w) }",
    ),
    "constants": (
        17,
        """(float[6] x) => (float[2,3] y, int64 n) { s = Constant<value_ints=[2,3]>() k = Constant<value_float=2.5>()
        n = Constant<value_int=7>() t = Reshape(x, s) y = Mul(t, k) }""",
    ),
    "input_as_output": (17, "(float[2] x) => (float[2] x, float[2] y) { y = Neg(x) }"),
    "branches_capture_different_values": (
        17,
        """(float[2] x, float[2] z) => (float[2] y, float[2] w) <bool no = {0}> { r = Relu(x)
        y, w = If<then_branch = t () => (float[2] a, float[2] b) { a = Neg(r) b = Abs(r) },
        else_branch = e () => (float[2] a, float[2] b) { a = Sub(z, r) b = Identity(x) }>(no) }""",
    ),
    "captures_through_two_levels": (
        17,
        """(float[2] x, float[2] z) => (float[2] y, float[3,2] all) <int64 n = {3}, int64 one = {1}> {
        y, all = Loop<body = b (int64 i, bool go, float[2] v) => (bool on, float[2] next, float[2] seen) {
        on = Identity(go) early = Less(i, one) seen = Neg(v)
        next = If<then_branch = t () => (float[2] a) { a = Add(v, z) },
        else_branch = e () => (float[2] a) { a = Mul(v, x) }>(early) }>(n, "", x) }""",
    ),
    "functions": (
        17,
        """(float[N,4] x) => (float[N,4] y) { t = local.Twice<slope=0.3>(x) y = local.Twice(t) }
        <domain: "local", opset_import: ["" : 17, "local" : 1]>
        Twice <slope: float = 0.5> (a) => (c) { b = local.Leak<by: float = @slope>(a) c = local.Leak(b) }
        <domain: "local", opset_import: ["" : 17]>
        Leak <by> (a) => (c) { k = Constant<value = float {0.25}>() b = LeakyRelu<alpha: float = @by>(a)
        c = Sub(b, k) }""",
    ),
}

EINSUMS = {
    "bij,bjk->bik": ("2,3,4", "2,4,5"),
    "ij,jk": ("3,4", "4,5"),
    "...ii->...i": ("2,3,3",),
    "i, j -> j i": ("3", "4"),
    "ab,bc,cd->da": ("2,3", "3,4", "4,5"),
    "...hqd,...hkd->...hqk": ("2,2,3,4", "1,2,5,4"),
}


def numbers(count: int) -> str:
    return str([round(float(np.sin(3 * i + 1)), 3) for i in range(count)])


def models() -> Iterator[tuple[str, int, str]]:
    for name, (opset, graph) in MODELS.items():
        yield name, opset, graph
    for index, (equation, shapes) in enumerate(EINSUMS.items()):
        names = [f"x{i}" for i in range(len(shapes))]
        inputs = ", ".join(f"float[{shape}] {name}" for shape, name in zip(shapes, names, strict=True))
        node = f'y = Einsum<equation="{equation}">({", ".join(names)})'
        yield f"einsum_{index}", 17, f"({inputs}) => (float[] y) {{ {node} }}"
    for transform in ("NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"):
        for rows, labels in ((3, [5, 7, 9]), (2, [0, 1])):
            given = f'coefficients={numbers(4 * rows)}, intercepts={numbers(rows)}, post_transform="{transform}"'
            node = f"l, s = ai.onnx.ml.LinearClassifier<{given}, classlabels_ints={labels}>(x)"
            yield f"classifier_{rows}_{transform}", 17, f"(float[N,4] x) => (int64[N] l, float[N,{rows}] s) {{{node}}}"
    node = f"y = ai.onnx.ml.LinearRegressor<coefficients={numbers(8)}, intercepts={numbers(2)}, targets=2>(x)"
    yield "regressor", 17, f"(float[N,4] x) => (float[N,2] y) {{ {node} }}"


def write_case(folder: Path, opset: int, graph: str) -> None:
    header = f'<ir_version: 9, opset_import: ["" : {opset}, "ai.onnx.ml" : 1, "local" : 1]>'
    model = onnx.parser.parse_model(f"{header} main {graph}")
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    random = np.random.default_rng(0)
    inputs = {}
    for value in model.graph.input:
        declared = value.type.tensor_type
        data = random.uniform(-1, 1, [extent.dim_value or 3 for extent in declared.shape.dim])
        inputs[value.name] = data.astype(onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type))
    (folder / "test_data_set_0").mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    for side, arrays in (("input", inputs.values()), ("output", session.run(None, inputs))):
        for i, array in enumerate(arrays):
            onnx.save_tensor(onnx.numpy_helper.from_array(array), folder / "test_data_set_0" / f"{side}_{i}.pb")


def main() -> None:
    root = Path(sys.argv[1])
    onnxruntime.set_default_logger_severity(3)
    for old in root.glob("test_*"):
        shutil.rmtree(old)
    for name, opset, graph in models():
        write_case(root / f"test_{name}", opset, graph)


if __name__ == "__main__":
    main()
