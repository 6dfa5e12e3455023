"""Trees, support vectors and encoders, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from nodes import Fed, Node, noise

X = np.round(noise(40, 4), 1)
GAPS = np.where(noise(40, 4) > 0.6, np.nan, X)
COUNTS = Fed(np.int64(4 * X))
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def forest(kind, targets, lift=0.0):
    """Trees of 7 nodes, numbered with gaps, and one that is only a leaf. Their weights come in no order."""
    random = np.random.default_rng(3)
    nodes = [(tree, node) for tree in (4, 2, 9, 5) for node in range(7)] + [(7, 6)]
    weights = random.permutation(
        [(t, 2 * n, target) for t, n in nodes if n > 2 for target in range(targets)]
    ).T.tolist()
    return {
        "nodes_treeids": [t for t, _ in nodes],
        "nodes_nodeids": [2 * n for _, n in nodes],
        "nodes_modes": [MODES[(t + n) % 6] if n < 3 else "LEAF" for t, n in nodes],
        "nodes_truenodeids": [4 * n + 2 if n < 3 else 0 for _, n in nodes],
        "nodes_falsenodeids": [4 * n + 4 if n < 3 else 0 for _, n in nodes],
        "nodes_featureids": random.integers(0, 4, len(nodes)).tolist(),
        "nodes_missing_value_tracks_true": random.integers(0, 2, len(nodes)).tolist(),
        "nodes_values": np.round(random.uniform(-0.5, 0.5, len(nodes)), 1).tolist(),
        **dict(zip([f"{kind}_treeids", f"{kind}_nodeids", f"{kind}_ids"], weights, strict=True)),
        f"{kind}_weights": (random.uniform(-0.1, 0.1, len(weights[0])) + lift).tolist(),
    }


def machine(counts):
    classes, vectors = len(counts), sum(counts)
    return {
        "vectors_per_class": counts,
        "classlabels_ints": [7, 3, 5, 1][:classes],
        "support_vectors": noise(4 * vectors).tolist(),
        "coefficients": noise((classes - 1) * vectors).tolist(),
        "rho": (noise(classes * (classes - 1) // 2) / 9).tolist(),
        "kernel_type": "RBF",
        "kernel_params": [0.6, 0.0, 0.0],
    }


SUPPORT = {
    "n_supports": 3,
    "support_vectors": noise(12).tolist(),
    "coefficients": [0.5, -1.0, 0.7],
    "rho": [0.1],
    "kernel_params": [0.6, 0.3, 3.0],
}
REGRESSOR = {**forest("target", 2), "n_targets": 2}

CASES = [
    *[
        ("TreeEnsembleRegressor", [Fed(GAPS)], 1, {**REGRESSOR, "aggregate_function": how, "base_values": [1.0, 2.0]})
        for how in ("SUM", "AVERAGE", "MIN", "MAX")
    ],
    (
        "TreeEnsembleClassifier",
        [Fed(GAPS)],
        2,
        {**forest("class", 3), "classlabels_int64s": [5, 1, 8], "post_transform": "SOFTMAX"},
    ),
    ("TreeEnsembleClassifier", [Fed(X)], 2, {**forest("class", 1, 0.1), "classlabels_int64s": [3, 7]}),
    (
        "TreeEnsembleClassifier",
        [COUNTS],
        2,
        {**forest("class", 1), "classlabels_int64s": [0, 1], "post_transform": "LOGISTIC", "base_values": [0.05]},
    ),
    *[("SVMRegressor", [Fed(X)], 1, {**SUPPORT, "kernel_type": kind}) for kind in ("LINEAR", "POLY", "RBF", "SIGMOID")],
    (
        "SVMRegressor",
        [Fed(X)],
        1,
        {"coefficients": noise(4).tolist(), "rho": [0.1], "one_class": 1, "kernel_params": [0.0] * 3},
    ),
    *[("SVMClassifier", [Fed(X)], 2, machine(counts)) for counts in ([2, 1], [1, 3, 2, 2])],
    *[
        ("SVMClassifier", [Fed(X)], 2, {**machine(counts), "prob_a": [-2.0] * pairs, "prob_b": noise(pairs).tolist()})
        for counts, pairs in (([2, 1], 1), ([1, 3, 2, 2], 6))
    ],
    (
        "SVMClassifier",
        [Fed(X)],
        2,
        {"classlabels_ints": [7, 3, 5], "coefficients": noise(12).tolist(), "rho": [0.1], "kernel_params": [0.0] * 3},
    ),
    ("Imputer", [Fed(GAPS)], 1, {"replaced_value_float": np.nan, "imputed_value_floats": [1.0, 2.0, 3.0, 4.0]}),
    ("Imputer", [COUNTS], 1, {"replaced_value_int64": 1, "imputed_value_int64s": [9]}),
    ("LabelEncoder", [COUNTS], 1, {"keys_int64s": [2, -1], "values_floats": [0.5, 7.0], "default_float": 3.0}),
    ("LabelEncoder", [Fed(GAPS)], 1, {"keys_floats": [np.nan, 0.5], "values_int64s": [4, 6]}),
    ("OneHotEncoder", [COUNTS], 1, {"cats_int64s": [2, -1, 0]}),
    ("OneHotEncoder", [COUNTS], 1, {"cats_int64s": list(range(-4, 5)), "zeros": 0}),
    ("FeatureVectorizer", [Fed(X), Fed(X[:, :1]), Fed(X)], 1, {"inputdimensions": [4, 2, 3]}),
]


@pytest.mark.parametrize(("op", "inputs", "outputs", "attributes"), CASES)
def test_agrees(tmp_path, op, inputs, outputs, attributes):
    Node(tmp_path, op, inputs, outputs, domain="ai.onnx.ml", **attributes).assert_agrees()


def test_the_command_writes_string_labels_and_a_matrix_for_maps(tmp_path):
    names = ["cat", "h\u00e9ron", "\U0001f41f"]
    node = Node(
        tmp_path,
        "TreeEnsembleClassifier",
        [Fed(X)],
        2,
        domain="ai.onnx.ml",
        classlabels_strings=names,
        **forest("class", 3),
    )
    labels, scores = node.peer()
    model = onnx.load(node.path)
    model.graph.node[0].output[1] = "scores"
    model.graph.node.append(
        onnx.helper.make_node("ZipMap", ["scores"], ["y1"], domain="ai.onnx.ml", classlabels_strings=names)
    )
    onnx.save(model, node.path)
    for options in ([], ["--tile", "7"]):
        got = node.run(*options)
        assert got[0].tolist() == labels.tolist()
        np.testing.assert_allclose(got[1], scores, atol=1e-6)


@pytest.mark.parametrize("stored", ["<U5", ">U5", "S9"])
def test_the_command_reads_strings(tmp_path, stored):
    names = ["cat", "h\u00e9ron", ""]
    x = np.array([names, names[::-1]]).T
    node = Node(tmp_path, "OneHotEncoder", [Fed(x.astype(object))], domain="ai.onnx.ml", cats_strings=names[:2])
    wanted = node.peer()
    node.feeds["x0"] = np.asfortranarray((np.char.encode(x) if stored == "S9" else x).astype(stored))
    node.assert_gives(wanted)


def test_the_command_converts_no_strings(tmp_path):
    node = Node(tmp_path, "Identity", [Fed(np.array(["a"], object))])
    node.feeds["x0"] = np.int64([1])
    node.assert_refused("it holds int64, but the model takes string")
    node.feeds["x0"] = np.array(["a"])
    assert "the output is string, which is not converted" in node.command("--output-type", "int64").stderr


def test_a_forest_runs_in_tiles(tmp_path):
    node = Node(tmp_path, "TreeEnsembleRegressor", [Fed(GAPS)], domain="ai.onnx.ml", **REGRESSOR)
    node.assert_gives(node.peer(), "--tile", "7x1")


@pytest.mark.parametrize(
    ("op", "attributes", "part"),
    [
        ("TreeEnsembleRegressor", {**REGRESSOR, "nodes_truenodeids": [0] * 29}, "has a cycle"),
        ("TreeEnsembleRegressor", {**REGRESSOR, "nodes_truenodeids": [1] * 29}, "tree 4 has no node 1"),
        ("TreeEnsembleRegressor", {**REGRESSOR, "nodes_featureids": [-1] * 29}, "nodes_featureids has -1"),
        ("TreeEnsembleRegressor", {**REGRESSOR, "nodes_featureids": [4] * 29}, "nodes_featureids has 4"),
        ("TreeEnsembleRegressor", {**REGRESSOR, "nodes_values": [0.0]}, "nodes_values has 1 values"),
        ("TreeEnsembleRegressor", {**REGRESSOR, "n_targets": 1}, "leaf_targetids has 1"),
        ("SVMClassifier", {**machine([1, 1]), "prob_a": [1.0]}, "prob_b has 0 values"),
        ("OneHotEncoder", {"cats_int64s": [5], "zeros": 0}, "OneHotEncoder"),
        ("LabelEncoder", {"keys_strings": ["a"], "values_floats": [1.0]}, "X is float32, but the keys are string"),
    ],
)
def test_refusals(tmp_path, op, attributes, part):
    Node(tmp_path, op, [Fed(X)], domain="ai.onnx.ml", **attributes).assert_refused(part)
