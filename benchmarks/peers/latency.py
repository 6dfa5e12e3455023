"""Times small runs from Python, where overheads count: LeNet, and MiniLM on sentences of random length.

MiniLM is Xenova/all-MiniLM-L6-v2, from the Hugging Face hub. Each engine gets the same sentences once, from a cold
start, so that its time includes meeting each new length. Needs the Python package, and huggingface_hub."""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fovea
import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

Feeds = dict[str, np.ndarray]
Engine = Callable[[Feeds], Any]
TOLERANCE = 1e-4


def open_fovea(path: Path, threads: int) -> Engine:
    plan = fovea.load(path).compile(threads=threads)
    return lambda feeds: next(iter(plan.run(feeds).values()))


def open_onnxruntime(path: Path, threads: int) -> Engine:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda feeds: session.run(None, feeds)[0]


def open_openvino(path: Path, threads: int) -> Engine:
    import openvino

    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda feeds: request.infer(feeds, share_inputs=True, share_outputs=True)[0]


def lenet(folder: Path, rng: np.random.Generator) -> tuple[Path, list[Feeds]]:
    shapes = [(6, 1, 5, 5), (16, 6, 5, 5), (120, 400), (84, 120), (10, 84)]
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def add(op: str, *constants: np.ndarray, **attributes: Any) -> None:
        names = [f"w{len(weights) + i}" for i in range(len(constants))]
        weights.extend(map(numpy_helper.from_array, constants, names))
        nodes.append(helper.make_node(op, [f"x{len(nodes)}", *names], [f"x{len(nodes) + 1}"], **attributes))

    for shape in shapes:
        filters, bias = (rng.standard_normal(each, np.float32) * np.float32(0.1) for each in (shape, shape[0]))
        if shape == shapes[2]:
            add("Flatten")
        add("Conv", filters, bias) if len(shape) > 2 else add("Gemm", filters, bias, transB=1)
        if shape != shapes[-1]:
            add("Relu")
        if len(shape) > 2:
            add("MaxPool", kernel_shape=[2, 2], strides=[2, 2])
    x = helper.make_tensor_value_info("x0", TensorProto.FLOAT, [1, 1, 32, 32])
    y = helper.make_tensor_value_info(f"x{len(nodes)}", TensorProto.FLOAT, [1, 10])
    graph = helper.make_graph(nodes, "lenet", [x], [y], weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), folder / "lenet.onnx"
    )
    return folder / "lenet.onnx", [{"x0": rng.standard_normal((1, 1, 32, 32), np.float32)}] * 20000


def minilm(_folder: Path, rng: np.random.Generator) -> tuple[Path, list[Feeds]]:
    from huggingface_hub import hf_hub_download

    sentences = [rng.integers(1000, 30000, (1, length)) for length in rng.integers(4, 129, 300)]
    feeds = [{"input_ids": x, "attention_mask": np.ones_like(x), "token_type_ids": np.zeros_like(x)} for x in sentences]
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")), feeds


ENGINES = {"Fovea": open_fovea, "ONNX Runtime": open_onnxruntime, "OpenVINO": open_openvino}
MODELS = {"lenet": lenet, "minilm": minilm}


def mean_microseconds(engine: Engine, inputs: list[Feeds], want: np.ndarray, threads: int) -> float:
    clock = time.process_time if threads == 1 else time.perf_counter
    assert np.abs(engine(inputs[0]) - want).max() <= TOLERANCE * np.abs(want).max()
    start = clock()
    for feeds in inputs:
        engine(feeds)
    return (clock() - start) / len(inputs) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="1 times the processor")
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of so many")
    args = parser.parse_args()
    print(f"| A run, µs | {' | '.join(args.engines)} |\n|---|{'--:|' * len(args.engines)}")
    for name in args.only:
        with tempfile.TemporaryDirectory() as folder:
            path, inputs = MODELS[name](Path(folder), np.random.default_rng(0))
            want = open_onnxruntime(path, 1)(inputs[0])
            rounds = [
                [
                    mean_microseconds(ENGINES[each](path, args.threads), inputs, want, args.threads)
                    for each in args.engines
                ]
                for _ in range(args.rounds)
            ]
        print(f"| {name} | {' | '.join(f'{statistics.median(times):.1f}' for times in zip(*rounds, strict=True))} |")


if __name__ == "__main__":
    main()
