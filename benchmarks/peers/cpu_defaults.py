"""Prints the cpu backend beside ONNX Runtime and OpenVINO in float32, all called from Python in one process.

It needs the Python package. Every result is checked before it is timed."""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import fovea
import numpy as np
import onnxruntime
import torch
from engines import load_openvino
from models import export, keep_signal
from networks import NETWORKS

ROUNDS, ROUND_SECONDS, TOLERANCE = 3, 0.35, 5e-4


def round_ms(step: Callable[[], object]) -> float:
    step()
    marks = [time.perf_counter()]
    while len(marks) < 3 or marks[-1] < marks[0] + ROUND_SECONDS:
        step()
        marks.append(time.perf_counter())
    return float(np.median(np.diff(marks))) * 1e3


def compare(name: str, path: Path, threads: int) -> float:
    """Prints a row, and returns its ratio."""
    torch.manual_seed(1)
    make, shape = NETWORKS[name]
    x = torch.randn(shape).numpy()
    export(make().apply(keep_signal).eval(), torch.from_numpy(x), path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or its threads would slow the next engine
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    plan = fovea.load(path).compile(threads=threads)
    (y,), (expected,) = plan.run(x).values(), session.run(None, {"x": x})
    if not (error := np.abs(y - expected).max() / np.abs(expected).max()) <= TOLERANCE:
        raise SystemExit(f"{name} is off by {error:.0e}")
    steps: list[Callable[[], object]] = [
        partial(plan.run, x, out=y),
        partial(session.run, None, {"x": x}),
        partial(load_openvino(path.parent, threads)(), x),
    ]
    rounds = [[round_ms(step) for step in steps] for _ in range(ROUNDS)]
    ratio = statistics.median(min(peers) / ours for ours, *peers in rounds)
    print(f"| {name} |", *(f"{ms:.1f} |" for ms in np.median(rounds, axis=0)), f"{ratio:.2f}x |", flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=NETWORKS, default=list(NETWORKS), metavar="NETWORK")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    print("| ms | Fovea | ONNX Runtime | OpenVINO | Ratio |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        ratios = [compare(name, Path(folder, "model.onnx"), args.threads) for name in args.only]
    print(f"| Geometric mean | | | | {statistics.geometric_mean(ratios):.2f}x |")


if __name__ == "__main__":
    main()
