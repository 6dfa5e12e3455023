#!/usr/bin/env python3
"""Measures the time from a model's file to its first result, and the peak memory, beside ONNX Runtime.

Each measurement is a fresh process, with the file in the page cache. Fovea's figures are those of the whole `fovea run`
process. ONNX Runtime's leave out the time and the memory that Python and its imports take.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def peak_mib(who: int) -> float:
    return resource.getrusage(who).ru_maxrss / 1024


def measure_runtime(model: str, data: str) -> tuple[float, float]:
    import numpy as np
    import onnxruntime

    array = np.load(data)
    before, start = peak_mib(resource.RUSAGE_SELF), time.perf_counter()
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    session.run(None, {session.get_inputs()[0].name: array})
    return time.perf_counter() - start, peak_mib(resource.RUSAGE_SELF) - before


def measure_fovea(fovea: str, model: str, data: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([fovea, "run", model, "-i", data, "-o", f"{folder}/out.npy"], check=True, capture_output=True)
        return time.perf_counter() - start, peak_mib(resource.RUSAGE_CHILDREN)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="with one input and one output")
    parser.add_argument("input", help="an .npy file")
    parser.add_argument("--fovea", default=str(Path(__file__).parents[1] / "build/fovea"))
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        files = (args.model, args.input)
        print(*(measure_fovea(args.fovea, *files) if args.measure == "Fovea" else measure_runtime(*files)))
        return

    print("| | First result, median ms | Peak memory, MiB |\n|---|---|---|")
    for engine in ("Fovea", "ONNX Runtime"):
        command = [sys.executable, *sys.argv, "--measure", engine]
        runs = [[float(word) for word in subprocess.check_output(command).split()] for _ in range(args.runs)]
        seconds, peaks = zip(*runs, strict=True)
        print(f"| {engine} | {statistics.median(seconds) * 1000:.0f} | {max(peaks):.0f} |")


if __name__ == "__main__":
    main()
