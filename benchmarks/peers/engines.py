"""Checks and times one engine on one model, and prints JSON: engines.py ENGINE FOLDER THREADS.

For Fovea, which times itself, it only checks the output that `fovea run` left in the folder."""

import importlib.util
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

Runner = Callable[[np.ndarray], np.ndarray]
# Importing a library and converting a model come before the clock starts; the function returned does the loading.
Loader = Callable[[], Runner]

SECONDS = 0.6


def load_onnxruntime(folder: Path, threads: int) -> Loader:
    import onnxruntime

    def load() -> Runner:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.x64quantprecision", "1")  # int8 sums that do not saturate
        session = onnxruntime.InferenceSession(folder / "model.onnx", options, providers=["CPUExecutionProvider"])
        return lambda x: np.asarray(session.run(None, {"x": x})[0])

    return load


def load_openvino(folder: Path, threads: int) -> Loader:
    import openvino

    def load() -> Runner:
        settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
        request = openvino.Core().compile_model(folder / "model.onnx", "CPU", settings).create_infer_request()
        return lambda x: np.asarray(request.infer([x], share_inputs=True, share_outputs=True)[0])

    return load


def convert_for_ncnn(folder: Path) -> None:
    package = importlib.util.find_spec("pnnx")
    if not package or not package.origin:
        raise ModuleNotFoundError("pnnx")
    converter = Path(package.origin).with_name("pnnx")
    subprocess.run([converter, "model.onnx", "fp16=0"], cwd=folder, check=True, capture_output=True)


def load_ncnn(folder: Path, threads: int) -> Loader:
    import ncnn

    if not (folder / "model.ncnn.bin").exists():
        convert_for_ncnn(folder)

    def load() -> Runner:
        net = ncnn.Net()
        net.opt.num_threads = threads
        for option in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage", "vulkan_compute"):
            setattr(net.opt, f"use_{option}", False)
        if net.load_param(str(folder / "model.ncnn.param")) or net.load_model(str(folder / "model.ncnn.bin")):
            raise RuntimeError("ncnn cannot load the converted model")

        def run(x: np.ndarray) -> np.ndarray:
            with net.create_extractor() as extractor:
                extractor.input("in0", ncnn.Mat(x.squeeze(x.shape.index(1)) if 1 in x.shape else x).clone())
                return np.array(extractor.extract("out0")[1])

        return run

    return load


def memory_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def milliseconds(run: Runner, x: np.ndarray) -> float:
    start = time.perf_counter()
    run(x)
    return (time.perf_counter() - start) * 1000


def relative_error(got: np.ndarray, folder: Path) -> float:
    expected = np.load(folder / "expected.npy")
    return float(np.abs(got.reshape(expected.shape) - expected).max() / np.abs(expected).max())


def measure(engine: str, folder: Path, threads: int) -> dict[str, float]:
    if engine == "fovea":
        return {"error": relative_error(np.load(folder / "fovea.npy"), folder)}
    load = {"onnxruntime": load_onnxruntime, "openvino": load_openvino, "ncnn": load_ncnn}[engine](folder, threads)
    before, start = memory_mib("VmRSS"), time.perf_counter()
    x, run = np.load(folder / "input.npy"), load()
    first = run(x)
    load_ms, peak_mib = (time.perf_counter() - start) * 1000, memory_mib("VmHWM") - before
    error = relative_error(first, folder)
    runs = max(3, min(100, round(SECONDS * 1000 / milliseconds(run, x))))
    median_ms = statistics.median(milliseconds(run, x) for _ in range(runs))
    return {"error": error, "median_ms": median_ms, "load_ms": load_ms, "peak_mib": peak_mib, "runs": runs}


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))))
