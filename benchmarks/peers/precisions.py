"""Times networks in bfloat16 and in 8 bits beside OpenVINO, from Python. It is meant for a processor with AMX.

Needs the Python package, OpenVINO, and what models.py needs."""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import fovea
import models
import numpy as np
import openvino
from engines import relative_error

SECONDS = 0.3
TOLERANCE = 5e-2


def open_fovea(folder: Path, threads: int, quantised: bool) -> Callable[[], Any]:
    plan = fovea.load(folder / "model.onnx").compile(threads=threads, precision="fp32" if quantised else "bf16")
    feeds = {"x": np.load(folder / "input.npy")}
    return partial(plan.run, feeds, out=plan.run(feeds))


def open_openvino(folder: Path, threads: int, precision: str) -> Callable[[], Any]:
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": precision, "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.Core().compile_model(folder / "model.onnx", "CPU", settings).create_infer_request()
    return partial(request.infer, [np.load(folder / "input.npy")], share_inputs=True, share_outputs=True)


def median_ms(run: Callable[[], Any]) -> float:
    run()
    times: list[float] = []
    end = time.perf_counter() + SECONDS
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def compare(folder: Path, threads: int, rounds: int) -> str:
    """Of an 8-bit model, OpenVINO may keep what is not quantised in either float type: the faster counts."""
    quantised = folder.name.endswith("int8")
    engines = [open_fovea(folder, threads, quantised)]
    engines += [open_openvino(folder, threads, precision) for precision in ("bf16", "f32")[: 1 + quantised]]
    errors = [relative_error(next(iter(run().values())), folder) for run in engines]
    if not errors[0] < TOLERANCE:
        raise ValueError(f"{folder.name} is off by {errors[0]:.1e}")
    times = [(own, min(others)) for own, *others in ([median_ms(run) for run in engines] for _ in range(rounds))]
    own, peer = (statistics.median(column) for column in zip(*times, strict=True))
    ratio = statistics.median(theirs / ours for ours, theirs in times)
    name = folder.name if quantised else f"{folder.name} in bf16"
    return f"| {name} | {threads} | {own:.2f} | {peer:.2f} | {ratio:.2f}x | {errors[0]:.0e} | {min(errors[1:]):.0e} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=models.MODELS, default=["resnet50", "resnet50_int8"])
    parser.add_argument("--threads", nargs="+", type=int, default=[len(os.sched_getaffinity(0))])
    parser.add_argument("--rounds", type=int, default=5, help="each figure is the median of so many")
    parser.add_argument("--folder", type=Path, help="keeps the models for another time")
    args = parser.parse_args()
    print(f"| A warm run, ms | Threads | Fovea | OpenVINO | Ratio | Error: Fovea | OpenVINO |\n|---|{'--:|' * 6}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.only:
            folder = (args.folder or Path(scratch)) / name
            if not (folder / "expected.npy").exists():
                folder.mkdir(parents=True, exist_ok=True)
                models.write(name, folder)
            for threads in args.threads:
                print(compare(folder, threads, args.rounds), flush=True)


if __name__ == "__main__":
    main()
