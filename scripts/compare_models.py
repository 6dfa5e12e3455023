#!/usr/bin/env python3
"""Compares Fovea with ONNX Runtime on models that others wrote, and prints a table.

Needs onnx, onnxruntime, torch, onnxscript, timm, huggingface_hub, scikit-image, scikit-learn and skl2onnx, and
downloads timm/resnet18.a1_in1k and Xenova/all-MiniLM-L6-v2 (both Apache 2.0).
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

Array = NDArray[Any]

# Of the largest difference, over the largest magnitude of the output.
FLOAT_TOLERANCE = 1e-4


@dataclass
class Case:
    name: str
    model: Path
    inputs: dict[str, Array]
    # Quantising activations turns a difference in the last bit into a whole step, so such a model is judged by how far
    # ONNX Runtime's own results are from the float model that it stands for.
    unquantised: Path | None = None


def randomise_weights(model: onnx.ModelProto) -> None:
    """The light models fill each weight with one number, which would hide a wrong index."""
    random = np.random.default_rng(0)
    graph = model.graph
    shapes = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = shapes[node.input[0]]
        if len(shape) > 1:
            values = random.standard_normal(shape, dtype=np.float32) / np.float32(np.sqrt(shape[1:].prod()))
        else:
            values = random.uniform(0.1, 0.5, shape).astype(np.float32)
        graph.initializer.append(onnx.numpy_helper.from_array(values, node.output[0]))
        graph.node.remove(node)
    model.ir_version = max(model.ir_version, 4)
    if graph.node[-1].op_type == "Softmax":
        graph.output.append(onnx.helper.make_tensor_value_info(graph.node[-1].input[0], onnx.TensorProto.FLOAT, None))


def light(folder: Path) -> Iterator[Case]:
    image = np.random.default_rng(0).standard_normal((1, 3, 224, 224), dtype=np.float32)
    for path in sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx")):
        model = onnx.load(path)
        weights = {tensor.name for tensor in model.graph.initializer}
        inputs = {value.name: image for value in model.graph.input if value.name not in weights}
        yield Case(path.stem, path, inputs)
        randomise_weights(model)
        onnx.save(model, folder / "random.onnx")
        del model
        yield Case(f"{path.stem}, random weights", folder / "random.onnx", inputs)


def resnet18(folder: Path) -> Iterator[Case]:
    import skimage
    import timm
    import torch

    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    photographs = [skimage.transform.resize(x, (224, 224)) for x in (skimage.data.chelsea(), skimage.data.coffee())]
    batch = ((np.stack(photographs) - 0.45) / 0.225).transpose(0, 3, 1, 2).astype(np.float32)
    for exporter, dynamo in (("TorchScript", False), ("dynamo", True)):
        path = folder / f"{exporter}.onnx"
        torch.onnx.export(network, (torch.from_numpy(batch),), path, input_names=["x"], dynamo=dynamo, verbose=False)
        yield Case(f"resnet18.a1_in1k, {exporter} exporter", path, {"x": batch})


def minilm(_: Path) -> Iterator[Case]:
    from huggingface_hub import hf_hub_download

    tokens = np.random.default_rng(0).integers(1000, 30000, (2, 24))
    mask = (np.arange(24) < np.array([[24], [15]])).astype(np.int64)
    inputs = {"input_ids": tokens * mask, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}
    files = ("onnx/model.onnx", "onnx/model_quantized.onnx")
    plain, quantised = (Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", file)) for file in files)
    yield Case("all-MiniLM-L6-v2", plain, inputs)
    yield Case("all-MiniLM-L6-v2, quantised", quantised, inputs, unquantised=plain)


def sklearn(folder: Path) -> Iterator[Case]:
    from skl2onnx import to_onnx
    from sklearn import datasets, decomposition, linear_model, pipeline, preprocessing

    iris = datasets.load_iris()
    x, y = iris.data.astype(np.float32), iris.target
    names = iris.target_names[y]
    for steps, target, remark in (
        ([preprocessing.StandardScaler(), linear_model.LogisticRegression()], y, "3 classes"),
        ([preprocessing.MinMaxScaler(), linear_model.LogisticRegression()], y // 2, "2 classes"),
        ([decomposition.PCA(3), linear_model.LogisticRegression()], names, "string labels"),
        (
            [preprocessing.RobustScaler(), linear_model.SGDClassifier("log_loss", random_state=0)],
            names,
            "string labels",
        ),
        ([preprocessing.MaxAbsScaler(), linear_model.RidgeClassifier()], y // 2, "2 classes"),
        ([preprocessing.Normalizer(), linear_model.RidgeClassifier()], y, "3 classes"),
        ([preprocessing.PolynomialFeatures(), linear_model.Ridge()], y, "1 target"),
        ([preprocessing.Binarizer(threshold=3), linear_model.LinearRegression()], x[:, :2], "2 targets"),
    ):
        onnx.save(to_onnx(pipeline.make_pipeline(*steps).fit(x, target), x[:1]), folder / "pipeline.onnx")
        yield Case(", ".join([type(step).__name__ for step in steps] + [remark]), folder / "pipeline.onnx", {"X": x})


GROUPS: dict[str, Callable[[Path], Iterator[Case]]] = {f.__name__: f for f in (light, resnet18, minilm, sklearn)}


def as_array(output: Any) -> Array:
    """In the form that Fovea gives: a list of maps as a matrix, and strings of a fixed width."""
    if isinstance(output, list):
        return np.array([list(row.values()) for row in output], dtype=np.float32)
    return output.astype(str) if output.dtype == object else np.asarray(output)


def run_runtime(model: Path, inputs: dict[str, Array]) -> dict[str, Array]:
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    outputs = session.run(None, inputs)
    return {value.name: as_array(output) for value, output in zip(session.get_outputs(), outputs, strict=True)}


def run_fovea(command: list[str], case: Case, outputs: list[str], folder: Path) -> list[Array]:
    arguments = [*command, str(case.model)]
    for i, (name, array) in enumerate(case.inputs.items()):
        np.save(folder / f"input{i}.npy", array)
        arguments += ["-i", f"{name}={folder}/input{i}.npy"]
    for i, name in enumerate(outputs):
        arguments += ["-o", f"{name}={folder}/output{i}.npy"]
    subprocess.run(arguments, check=True, capture_output=True, text=True)
    return [np.load(folder / f"output{i}.npy") for i in range(len(outputs))]


def difference(got: list[Array], want: list[Array]) -> float:
    pairs = list(zip(got, want, strict=True))
    if any(a.shape != b.shape or a.dtype != b.dtype for a, b in pairs):
        return float("inf")
    return float(
        np.max([np.any(a != b) if b.dtype.kind == "U" else np.abs(a - b).max() / np.abs(b).max() for a, b in pairs])
    )


def compare(command: list[str], case: Case, folder: Path) -> bool:
    outputs = run_runtime(case.model, case.inputs)
    want = list(outputs.values())
    tolerance = FLOAT_TOLERANCE
    if case.unquantised:
        tolerance = difference(want, list(run_runtime(case.unquantised, case.inputs).values()))
    try:
        found = difference(run_fovea(command, case, list(outputs), folder), want)
    except subprocess.CalledProcessError as error:
        print(f"| {case.name} | | {tolerance:.1e} | NO: {error.stderr.strip()} |", flush=True)
        return False
    print(f"| {case.name} | {found:.1e} | {tolerance:.1e} | {'yes' if found <= tolerance else 'NO'} |", flush=True)
    return found <= tolerance


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fovea", default=str(Path(__file__).parents[1] / "build/fovea"))
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--only", choices=GROUPS, action="append")
    args = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)
    command = [args.fovea, "run", "--backend", args.backend]
    print("| Model | Largest difference over largest value | Allowed | Agrees |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        results = [compare(command, case, folder) for group in args.only or GROUPS for case in GROUPS[group](folder)]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
