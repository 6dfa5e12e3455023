"""Options that ONNX's own cases leave out, against ONNX Runtime and NumPy."""

import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.typing import NDArray
from onnx import helper

Array = NDArray[Any]
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def make_model(op: str, inputs: list[Array], outputs: int, **attributes: Any) -> onnx.ModelProto:
    ports = [
        helper.make_tensor_value_info(f"x{i}", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for i, x in enumerate(inputs)
    ]
    results = [helper.make_empty_tensor_value_info(f"y{i}") for i in range(outputs)]
    node = helper.make_node(op, [p.name for p in ports], [r.name for r in results], **attributes)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 1)]
    return helper.make_model(helper.make_graph([node], op, ports, results), opset_imports=opsets, ir_version=10)


def assert_gives(folder: Path, model: onnx.ModelProto, inputs: list[Array], wanted: list[Array]) -> None:
    onnx.save(model, folder / "model.onnx")
    command = [os.environ["FOVEA"], "run", str(folder / "model.onnx")]
    for i, x in enumerate(inputs):
        np.save(folder / f"x{i}.npy", x)
        command += ["-i", f"x{i}={folder}/x{i}.npy"]
    for i in range(len(wanted)):
        command += ["-o", f"y{i}={folder}/y{i}.npy"]
    subprocess.run(command, check=True)
    for i, want in enumerate(wanted):
        np.testing.assert_allclose(np.load(folder / f"y{i}.npy"), want, rtol=1e-4, atol=1e-5, strict=True)


def assert_agrees(folder: Path, op: str, inputs: list[Array], outputs: int, **attributes: Any) -> None:
    model = make_model(op, inputs, outputs, **attributes)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    assert_gives(folder, model, inputs, session.run(None, {f"x{i}": x for i, x in enumerate(inputs)}))


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("RNN", {}),
        ("RNN", {"clip": 0.5, "activations": ["LeakyRelu"], "activation_alpha": [0.3], "activation_beta": [0.0]}),
        ("GRU", {"clip": 0.7}),
        ("GRU", {"linear_before_reset": 1, "activations": ["HardSigmoid", "Softsign"]}),
        ("LSTM", {"clip": 0.7}),
        ("LSTM", {"input_forget": 1}),
        (
            "LSTM",
            {"activations": ["Sigmoid", "Elu", "ScaledTanh"], "activation_alpha": [0.4, 2.0], "activation_beta": [0.6]},
        ),
    ],
)
def test_recurrent(tmp_path: Path, op: str, options: dict[str, Any], direction: str) -> None:
    steps, batch, size, hidden = 5, 4, 6, 3
    count, rows = 2 if direction == "bidirectional" else 1, GATES[op] * hidden
    shapes = [
        (steps, batch, size),
        (count, rows, size),
        (count, rows, hidden),
        (count, 2 * rows),
        (count, batch, hidden),
    ]
    if op == "LSTM":
        shapes += [(count, batch, hidden), (count, 3 * hidden)]
    random = np.random.default_rng(1)
    inputs: list[Array] = [random.uniform(-1, 1, shape).astype(np.float32) for shape in shapes]
    inputs.insert(4, np.array([3, 5, 1, 0], np.int32))
    options = {name: value * count if isinstance(value, list) else value for name, value in options.items()}
    assert_agrees(tmp_path, op, inputs, 3 if op == "LSTM" else 2, hidden_size=hidden, direction=direction, **options)


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"])
def test_linear_models(tmp_path: Path, transform: str) -> None:
    random = np.random.default_rng(2)
    x = random.uniform(0, 1, (7, 4)).astype(np.float32)
    model = {
        "domain": "ai.onnx.ml",
        "coefficients": [*random.uniform(0, 0.2, 8), 0.0, 0.0, 0.0, 0.0],
        "intercepts": [0.01, 0.02, 0.0],
        "post_transform": transform,
    }
    assert_agrees(tmp_path, "LinearClassifier", [x], 2, classlabels_ints=[5, -3, 9], **model)
    assert_agrees(tmp_path, "LinearRegressor", [x], 1, targets=3, **model)


@pytest.mark.parametrize("seed", range(60))
def test_einsum(tmp_path: Path, seed: int) -> None:
    random = np.random.default_rng(seed)
    extents = {label: int(random.integers(1, 5)) for label in "abcDE"}
    terms, inputs = [], []
    for _ in range(random.integers(1, 5)):
        labels = list(random.choice(list(extents), random.integers(0, 5)))
        broadcast = random.choice(list(extents))
        shape = [1 if label == broadcast else extents[label] for label in labels]
        if random.integers(2):
            at = random.integers(len(labels) + 1)
            labels.insert(at, "...")
            shape[at:at] = [2, 3][random.integers(3) :]
        terms.append("".join(labels))
        inputs.append(random.uniform(-1, 1, shape).astype(np.float32))
    equation = ",".join(terms)
    if random.integers(3):
        kept = [label for label in extents if label in equation and random.integers(2)]
        equation += "->" + "".join(random.permutation([*kept, "..."]))
    want = np.asarray(np.einsum(equation, *inputs))
    assert_gives(tmp_path, make_model("Einsum", inputs, 1, equation=equation), inputs, [want])
