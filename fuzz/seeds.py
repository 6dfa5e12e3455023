"""Writes the inputs from which each fuzz target starts into FOLDER/TARGET: seeds.py FOLDER."""

import io
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from file_seeds import files, frames

LARGEST_MODEL = 8192
EQUATIONS = (
    "ij,jk->ik;23;34",
    "bij,bjk;223;234",
    "...ii->...i;233",
    "i,i;3;3",
    "ij->;23",
    " a b , b c ,c->a;23;34;4",
    "...ij,...jk->...ki;1223;3134",
    "iij,jkk,,l->lik;223;344;;2",
    "Ab,aB;23;45",
    "abcdefghijkl->lkjihgfedcba;121212121212",
)
OPTIONS = ("256", "1x3, 224\u00d7224", "1.5 GiB", "1e6", "FP16", "CPU:0, reference", "device_memory")
QUERIES = (
    "Sigmoid->Mul->Div",
    "Relu|Tanh->.",
    "Div->Add?->Add",
    "Add#a[odd]&->Relu",
    "Div($x, 2)",
    "Mul{$x, Sigmoid($x)}",
    "Add#a->Relu; #a->Tanh",
    "Clip(Sum{Relu, Tanh, $, $, $, $}, $, .[constant])",
    "Add(Add#a, #a)",
    "Div{-2.5e0, Mul}",
)


def arrays() -> Iterator[bytes]:
    for index, dtype in enumerate(("<f4", ">f8", "<f2", "|u1", ">i2", "<i8", "|b1", "<U3", ">U2", "|S4")):
        for shape in ((), (0, 2), (5,), (2, 3, 4)):
            array = np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape, order="F" if index % 2 else "C")
            file = io.BytesIO()
            np.lib.format.write_array(file, array, version=(index % 3 + 1, 0))
            yield file.getvalue()


def models() -> Iterator[bytes]:
    """The standard's test cases: with the first input alone left as an input, and with every input a constant."""
    for path in sorted((Path(onnx.__file__).parent / "backend/test/data").glob("*/*/model.onnx")):
        model = onnx.load(path)
        weights = {weight.name for weight in model.graph.initializer}
        inputs = [value for value in model.graph.input if value.name not in weights]
        if not all(value.type.HasField("tensor_type") for value in inputs):
            continue
        del model.graph.value_info[:]
        if len(inputs) > 1:
            yield model.SerializeToString()
        for index, value in reversed(list(enumerate(inputs))):
            constant = onnx.load_tensor(path.parent / "test_data_set_0" / f"input_{index}.pb")
            constant.name = value.name
            model.graph.initializer.append(constant)
            if index < 2:
                yield model.SerializeToString()
        if len(inputs) == 1:
            yield onnx.load(path).SerializeToString()


def main() -> None:
    seeds = {
        "einsum": [text.encode() for text in EQUATIONS],
        "files": list(files()),
        "frames": list(frames()),
        "npy": list(arrays()),
        "onnx": [model for model in models() if len(model) <= LARGEST_MODEL],
        "options": [text.encode() for text in OPTIONS],
        "query": [text.encode() for text in QUERIES],
    }
    for target, contents in seeds.items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for index, content in enumerate(contents):
            (folder / f"seed{index}").write_bytes(content)


if __name__ == "__main__":
    main()
