"""fovea check-backend, and placement on a stranger's plugin."""

import json

import pytest
from driver import FOVEA, call, convolutions, refusal, report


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
