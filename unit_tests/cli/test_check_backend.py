"""fovea check-backend, and placement on a stranger's plugin."""

import json

import numpy as np
import onnx
import pytest
from driver import FOVEA, call, convolutions, node, noise, refusal, report, save_model, saved


@pytest.fixture(autouse=True)
def with_faulty_backend(monkeypatch):
    monkeypatch.setenv("FOVEA_PLUGIN_PATH", str(FOVEA.parent / "unit_tests/cli"))


def test_a_right_backend_passes():
    assert "0 lacking, 0 wrong" in call("check-backend", "cpu", "--only", "Pool", "--rounds", "2", "--seed", "5").stdout


def test_wrong_kernels_fail_and_missing_ones_are_listed():
    result = json.loads(call("check-backend", "faulty", "--json", code=1).stdout)
    names = {outcome: {check["name"] for check in checks} for outcome, checks in result.items()}
    assert names["failed"] == {"Relu"}
    assert "Neg" in names["passed"] | names["partial"]
    assert "Conv" in names["lacking"]
    assert "Fails Relu" in call("check-backend", "faulty", "--only", "Relu", code=1).stdout


def test_unknown_names():
    assert "abacus" in refusal("check-backend", "abacus")
    assert "Abacus" in refusal("check-backend", "cpu", "--only", "Abacus")


def test_placement_follows_the_list_of_backends():
    model = convolutions([1, 3, 8, 8])
    assert report("info", model, "--backend", "faulty,cpu")["plan"]["placement"]["faulty"] == 1
    graph = call("info", model, "--dot", "--backend", "faulty,cpu").stdout
    assert (graph.count("on faulty"), graph.count("on cpu")) == (1, 2)
    assert "no kernel" in refusal("info", model, "--backend", "faulty")


@pytest.mark.parametrize("drawing", [[], ["--dot"]])
def test_info_fails_just_where_a_run_would(drawing):
    inputs, negated = {"x": ["n", "m"], "shape": [2]}, node("Neg", "x", "negated")
    files = ["-i", f"x={saved(noise(2, 3))}", f"shape={saved(np.int64([3, 2]), 'shape.npy')}", "-o", "y.npy"]
    for op, code in ("Neg", 0), ("Abs", 1):
        model = onnx.load(
            save_model([negated, node("Reshape", "negated shape", "late"), node(op, "late", "y")], inputs)
        )
        model.graph.input[1].type.tensor_type.elem_type = onnx.TensorProto.INT64
        onnx.save(model, "model.onnx")
        for words in ["run", *files], ["info", *drawing]:
            done = call(words[0], "model.onnx", "--backend", "faulty", *words[1:], code=code)
            assert ("Abs 'y'" in done.stderr) == bool(code)
