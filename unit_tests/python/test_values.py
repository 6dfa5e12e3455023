"""Narrow types, strings and containers, against ml_dtypes and ONNX Runtime, as loaded and as saved again."""

import fovea
import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

RANDOM = np.random.default_rng(0)
FLOATS = ["bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"]
OPSETS = '<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3, "com.microsoft": 1]>'


def parse(text):
    return onnx.parser.parse_model(f"{OPSETS} g {text}")


def strings(*values):
    return np.array(values, object)


def noise(*shape):
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


def assert_same(got, want):
    assert type(got) is type(want)
    if isinstance(want, list):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    elif isinstance(want, np.ndarray) and want.dtype == np.float32:
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5, strict=True)
    elif isinstance(want, np.ndarray):
        np.testing.assert_array_equal(got, want, strict=True)
    else:
        assert got == want


def peer(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def saved(graph, folder):
    graph.save(folder / "saved.onnx")
    onnx.checker.check_model(model := onnx.load(folder / "saved.onnx"), full_check=True)
    return model


def run(model, feeds, **options):
    return list(fovea.load(model.SerializeToString()).compile(**options).run(feeds).values())


# ---- Narrow types ----


@pytest.mark.parametrize("name", FLOATS)
def test_floats_round_as_ml_dtypes_does(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    every = np.arange(1 << ml_dtypes.finfo(dtype).bits, dtype=f"u{dtype.itemsize}").view(dtype)
    with np.errstate(all="ignore"):
        exact = np.sort(every.astype(np.float32)[np.isfinite(every.astype(np.float32))])
        ties = np.append(exact[:-1] + np.diff(exact) / 2, exact[-1] + (exact[-1] - exact[-2]) / 2)
        x = np.concatenate([exact, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), np.float32([np.inf])])
        wanted = x.astype(dtype).astype(np.float32)
    graph = fovea.Graph()
    graph.output("narrow", graph.apply("Cast", graph.input("x", [None]), to=dtype, saturate=0))
    graph.output("wide", graph.apply("Cast", graph.input("codes", [None], dtype), to=np.float32))
    got = graph.compile().run({"x": x, "codes": every})
    assert got["narrow"].dtype == dtype
    np.testing.assert_array_equal(got["narrow"].astype(np.float32), wanted)
    np.testing.assert_array_equal(got["wide"], every.astype(np.float32))


@pytest.mark.parametrize("name", ["int4", "uint4", "int2", "uint2", *FLOATS[1:]])
def test_blocked_weights_run_and_stay_packed(tmp_path, name):
    weights = RANDOM.integers(-2, 2, (33, 7)).astype(getattr(ml_dtypes, name))
    scales, x = noise(3, 7), noise(5, 33)
    model = parse("""(float[5, 33] x) => (float[5, 7] y) {
        real = DequantizeLinear<axis = 0, block_size = 16>(w, scales)
        y = MatMul(x, real) }""")
    model.opset_import[0].version = 25
    model.graph.initializer.extend([numpy_helper.from_array(weights, "w"), numpy_helper.from_array(scales, "scales")])
    wanted = x @ (weights.astype(np.float32) * np.repeat(scales, 16, 0)[:33])
    assert_same(run(model, x, tile=(2, 4)), [wanted])
    fovea.recipes.optimize(graph := fovea.load(model.SerializeToString()))
    again = saved(graph, tmp_path)
    assert model.graph.initializer[0].raw_data == next(w.raw_data for w in again.graph.initializer if w.name == "w")
    assert_same(run(again, x), [wanted])


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_network_in_bfloat16(backend):
    def network(dtype):
        graph = fovea.Graph()
        y = graph.apply("Relu", graph.apply("Conv", graph.input("x", x.shape, dtype), w.astype(dtype), pads=[1] * 4))
        y = graph.apply("LayerNormalization", graph.apply("MaxPool", y, kernel_shape=[2, 2]), np.ones(8, dtype))
        graph.output("y", graph.apply("Softmax", graph.apply("MatMul", y, np.eye(8, dtype=dtype))))
        return graph.compile(backend=backend).run(x.astype(dtype))["y"]

    x, w = noise(1, 3, 9, 9).astype(ml_dtypes.bfloat16), noise(4, 3, 3, 3).astype(ml_dtypes.bfloat16)
    got = network(ml_dtypes.bfloat16)
    assert got.dtype == ml_dtypes.bfloat16
    np.testing.assert_allclose(got.astype(np.float32), network(np.float32), atol=0.02)


# ---- Strings and containers ----

WORDS = strings("The", "\u00c9t\u00e9", "a", "stra\u00dfe", "THE", "")
TEXTS = strings("one two,three  one", "", "\u00e9t\u00e9, a two one two ")
LIST = [noise(2, 3), noise(1, 3), noise(4, 3)]
ML = "ai.onnx.ml"

MODELS = {
    "moves": (
        """(string[6] x) => (string[?] y, string[?] u, string[6] w) <int64[3] at = {5, 0, 1}> {
        picked = Gather(x, at)
        none = Constant<value_string = "none">()
        empty = Constant<value_strings = [""]>()
        y = Concat<axis = 0>(picked, x)
        u = Unique(y)
        missing = Equal(x, empty)
        w = Where(missing, none, x) }""",
        {"x": WORDS},
    ),
    "casts": (
        """(float[5] x, int64[2] n, string[4] s) => (string[5] a, string[2] b, int64[2] c, float[4] d) {
        a = Cast<to = 8>(x)
        b = Cast<to = 8>(n)
        c = Cast<to = 7>(b)
        d = Cast<to = 1>(s) }""",
        {
            "x": np.float32([0.1, -3, 1e20, np.nan, -np.inf]),
            "n": np.int64([-7, 2**62 + 1]),
            "s": strings("1e-3", "-INF", "NaN", "+4"),
        },
    ),
    "normalizer": (
        """(string[6] x) => (string[?] y) {
        y = StringNormalizer<case_change_action = "LOWER", stopwords = ["the"], locale = "C.UTF-8">(x) }""",
        {"x": WORDS},
    ),
    "splits": (
        """(string[3] x) => (string[3, ?] a, int64[3] m, string[3, ?] b, int64[3] n, bool[3] c) {
        a, m = StringSplit<maxsplit = 1>(x)
        b, n = StringSplit<delimiter = "two">(x)
        c = RegexFullMatch<pattern = "o|one.*?|\\\\pL{3},.*">(x) }""",
        {"x": TEXTS},
    ),
    "tokens": (
        """(string[3] x) => (string[3, ?] a, string[3, ?] b, string[3, ?] c, float[3, 4] y) {
        a = com.microsoft.Tokenizer<mark = 0, mincharnum = 2, pad_value = "#", tokenexp = "[a-z]|[a-z]+">(x)
        b = com.microsoft.Tokenizer<mark = 1, mincharnum = 2, pad_value = "", separators = [",", " +"]>(x)
        c = com.microsoft.Tokenizer<mark = 0, mincharnum = 1, pad_value = "#", separators = [""]>(x)
        y = TfIdfVectorizer<mode = "TFIDF", min_gram_length = 1, max_gram_length = 3, max_skip_count = 1,
            pool_strings = ["two", "one", "two", "two", "one", "two", "three"], ngram_counts = [0, 2, 4],
            ngram_indexes = [1, 0, 3, 2], weights = [0.5, 2.0, 3.0, 7.0]>(a) }""",
        {"x": TEXTS},
    ),
    "encoders": (
        f"""(string[6] x) => (int64[6] n, string[6] back, string[6] s, float[6, 2] hot) {{
        n = {ML}.CategoryMapper<cats_strings = ["a", "THE"], cats_int64s = [7, 3], default_int64 = 9>(x)
        back = {ML}.CategoryMapper<cats_strings = ["x"], cats_int64s = [3]>(n)
        s = {ML}.LabelEncoder<keys_strings = ["a", ""], values_strings = ["b", "c"], default_string = "">(x)
        hot = {ML}.OneHotEncoder<cats_strings = ["The", "a"]>(x) }}""",
        {"x": WORDS},
    ),
    "classifier": (
        f"""(float[?, 2] x) => (string[?] label, seq(map(string, float[])) maps) {{
        label, scores = {ML}.LinearClassifier<coefficients = [1.0, 0.0, 0.0, 1.0], intercepts = [0.0, 0.0],
            classlabels_strings = ["cat", "dog"]>(x)
        maps = {ML}.ZipMap<classlabels_strings = ["cat", "dog"]>(scores) }}""",
        {"x": noise(9, 2)},
    ),
    "maps": (
        f"""(map(string, float[]) x, map(int64, float[]) n) => (float[1, 3] y, float[1, ?] dense, int64[1, 6] sparse) {{
        y = {ML}.DictVectorizer<string_vocabulary = ["c", "a", "b"]>(x)
        dense = {ML}.CastMap<cast_to = "TO_FLOAT", map_form = "DENSE", max_map = 1>(n)
        sparse = {ML}.CastMap<cast_to = "TO_INT64", map_form = "SPARSE", max_map = 6>(n) }}""",
        {"x": {"a": 1.5, "other": 2.0, "c": -1.0}, "n": {4: 2.5, 1: -7.0, 9: 1.0}},
    ),
    "edits": (
        """(seq(float[?, 3]) list, int64 at) => (seq(float[?, 3]) less, float[?, 3] all, int64 count) {
        item = SequenceAt(list, at)
        more = SequenceInsert(list, item, at)
        less = SequenceErase(more)
        all = ConcatFromSequence<axis = -2>(more)
        count = SequenceLength(less) }""",
        {"list": LIST, "at": np.array(-2)},
    ),
    "known items": (
        """(float[4, 3] x) => (float[3, 4] y, seq(float[?, ?]) parts, float[3] z)
        <int64 first = {0}, int64 back = {-1}, int64 three = {3}> {
        rows = SplitToSequence<keepdims = 0>(x)
        last = SequenceAt(rows, back)
        fewer = SequenceErase(rows, first)
        others = SequenceInsert(fewer, last, back)
        y = ConcatFromSequence<axis = -1, new_axis = 1>(others)
        count = SequenceLength(fewer)
        z = SequenceAt(others, count)
        parts = SplitToSequence(x, three) }""",
        {"x": noise(4, 3)},
    ),
    "unbind": (
        """(float[2, 3] x) => (seq(float[]) rows, seq(float[]) listed) <int64 one = {1}, int64[2] ones = {1, 1}> {
        rows = SplitToSequence<keepdims = 0>(x, one)
        listed = SplitToSequence<keepdims = 0>(x, ones) }""",
        {"x": noise(2, 3)},
    ),
    "loops": (
        """(seq(float[?, 3]) list, float[3] bias) => (seq(float[?, 3]) kept) {
        count = SequenceLength(list)
        none = SequenceEmpty()
        some = Loop(count, "", none) <
          body = step(int64 i, bool go, seq(float[?, 3]) old) => (bool on, seq(float[?, 3]) new) {
            on = Identity(go)
            item = SequenceAt(list, i)
            odd = Cast<to = 9>(i)
            new = If(odd) <then_branch = add() => (seq(float[?, 3]) longer) { longer = SequenceInsert(old, item) },
                           else_branch = leave() => (seq(float[?, 3]) same) { same = Identity(old) }> }>
        kept = SequenceMap(some) <body = each(float[?, 3] x) => (float[?, 3] y) { y = Add(x, bias) }> }""",
        {"list": LIST * 9, "bias": noise(3)},
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_onnx_runtime(tmp_path, name):
    model, feeds = parse(MODELS[name][0]), MODELS[name][1]
    wanted = peer(model, feeds)
    plan = (graph := fovea.load(model.SerializeToString())).compile()
    for _ in range(3):
        assert_same(list(plan.run(feeds).values()), wanted)
    fovea.recipes.optimize(graph)
    again = saved(graph, tmp_path)
    assert_same(peer(again, feeds), wanted)
    assert_same(run(again, feeds), wanted)


def test_a_list_whose_items_are_known_costs_nothing_and_tiles():
    model = parse("""(float[1, 4, 64, 64] x) => (float[1, 6, 64, 64] y) <int64 two = {2}, int64 last = {-1}> {
        parts = SplitToSequence<axis = 1>(x, two)
        part = SequenceAt(parts, last)
        pooled = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(part)
        more = SequenceInsert(parts, pooled)
        y = ConcatFromSequence<axis = 1>(more) }""")
    plan, x = fovea.load(model.SerializeToString()).compile(tile=16), noise(1, 4, 64, 64)
    assert_same([plan.run(x)["y"]], peer(model, {"x": x}))
    assert plan.report.tiles >= 16
    assert not [step for step in plan.steps if "Sequence" in step.op]


def test_an_optional_input_is_a_value_or_none():
    model = parse("""(optional(float[2]) x) => (float[2] y, optional(float[2]) same) <float[2] usual = {1, 2}> {
        has = OptionalHasElement(x)
        same = Identity(x)
        y = If(has) <then_branch = given() => (float[2] a) { a = OptionalGetElement(x) },
                     else_branch = not() => (float[2] b) { b = Identity(usual) }> }""")
    plan = fovea.load(model.SerializeToString()).compile()
    assert_same(list(plan.run({"x": [5, 6]}).values()), [np.float32([5, 6])] * 2)
    for feeds in ({}, {"x": None}):
        assert_same(list(plan.run(feeds).values()), [np.float32([1, 2]), None])
    with pytest.raises(fovea.InvalidError, match="input 'x': it takes float32 or nothing, not int64"):
        plan.run({"x": np.int64([1, 2])})


@pytest.mark.parametrize("form", [list, np.array, np.char.encode, lambda x: np.array(x * 2, object)[2:]])
def test_strings_come_in_any_form(form):
    graph = fovea.Graph()
    graph.output("y", graph.apply("StringConcat", graph.input("x", [None], str), "!"))
    assert graph.compile().run({"x": form(["h\u00e9", ""])})["y"].tolist() == ["h\u00e9!", "!"]


def test_a_live_stream_picks_strings_but_makes_none():
    graph = fovea.Graph()
    x = graph.input("x", [None], np.int64)
    graph.output("y", graph.apply("Gather", graph.constant(["no", "yes"]), x))
    assert graph.compile().stream(0).push(np.int64([1, 0]))["y"].tolist() == ["yes", "no"]
    graph.output("digits", graph.apply("Cast", x, to=str))
    with pytest.raises(fovea.UnsupportedError, match="not in a live stream"):
        graph.compile().stream(0).push(np.int64([1, 0]))
    with pytest.raises(fovea.InvalidError, match="input 'x' is a string"):
        fovea.load(parse(MODELS["moves"][0]).SerializeToString()).compile().stream(0).push(WORDS)


def test_maps_can_be_a_matrix():
    graph = fovea.load(parse(MODELS["classifier"][0]).SerializeToString())
    fovea.recipes.remove_zip_maps(graph)
    assert_same(graph.compile().run(x := noise(3, 2))["maps"], x)
    assert "ZipMap" in graph.notices[0]


@pytest.mark.parametrize(
    ("name", "change", "error", "part"),
    [
        ("edits", {"at": np.array(3)}, fovea.InvalidError, "position 3 is outside a sequence of 3 items"),
        ("edits", {"list": [noise(1, 3), noise(1, 2)]}, fovea.InvalidError, "item 2 is 1x2, which cannot join"),
        ("edits", {"list": [np.zeros(3)]}, fovea.InvalidError, "array 0 of the sequence is float64, not float32"),
        ("edits", {"list": noise(3)}, TypeError, "input 'list' takes a list, not ndarray"),
        ("maps", {"x": {1: 2.0}}, fovea.InvalidError, "array 0 of the map is int64, not string"),
        ("casts", {"s": strings("1", "2", "3", "4 kg")}, fovea.InvalidError, "'4 kg' is not a number"),
        ("casts", {"s": strings("1", "2", "3", "4\0")}, fovea.InvalidError, "has a NUL"),
        ("casts", {"s": strings("1", "2", "3", None)}, TypeError, "must be strings, not NoneType"),
        ("tokens", {"x": strings("", "", b"a\xff")}, fovea.InvalidError, "UTF-8 error"),
    ],
)
def test_refusals(name, change, error, part):
    with pytest.raises(error, match=part):
        run(parse(MODELS[name][0]), MODELS[name][1] | change)
