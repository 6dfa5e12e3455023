"""The command and Python read options alike."""

import json
import subprocess
from pathlib import Path

import fovea
import pytest
from networks import conv_relu

COMMAND = Path(fovea.__file__).parent / "native/fovea"
SHAPE = (1, 3, 32, 48)


@pytest.fixture
def info(tmp_path):
    conv_relu().save(tmp_path / "model.onnx")
    words = [COMMAND, "info", tmp_path / "model.onnx", "--json", "--backend", "cpu", "--shape", "1,3,32,48"]
    return lambda name, text: subprocess.run([*words, "--" + name.replace("_", "-"), text], capture_output=True)


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("tile", "16", 16),
        ("tile", "16", (16, 16)),
        ("tile", "16,8", [16, 8]),
        ("memory", "24 k", 24 << 10),
        ("memory", "1e6", 1e6),
        ("device_memory", "1 MiB", 1 << 20),
        ("backend", "CPU, reference", "cpu"),
        ("threads", "0", None),
        ("precision", "FP32", "fp32"),
    ],
)
def test_a_spelling_means_the_same_in_both(info, name, text, value):
    report = json.loads(info(name, text).stdout)["plan"]
    for given in text, value:
        plan = conv_relu().compile(**{name: given})
        plan.prepare(SHAPE)
        assert plan.report.tiles == report["tiles"]


@pytest.mark.parametrize(("name", "text"), [("tile", "8x"), ("memory", "0"), ("threads", "-1"), ("precision", "half")])
def test_both_refuse_in_the_same_words(info, name, text):
    with pytest.raises(fovea.InvalidError) as refusal:
        conv_relu().compile(**{name: text})
    assert f"--{refusal.value}" in info(name, text).stderr.decode()
