"""Checks Fovea's cpu backend against ONNX Runtime on published models, times both, and prints a table.

Each has its default settings but for the threads, and they take turns. A time is the median over the inputs, of the
first run on each ("new": its shapes are new too, as in real use) and of a second one ("again").

The difference is the largest in any output, over that output's largest value. Beside it stands ONNX Runtime's own, from
a run without its optimiser, which shows how much a model amplifies rounding."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import fovea
import numpy as np
import onnxruntime
from published_models import MODELS, Inputs
from scipy.optimize import linear_sum_assignment

Engine = Callable[[Inputs], dict[str, np.ndarray]]
Times = tuple[float, float]  # wall and CPU, in milliseconds
TOLERANCE = 1e-4
# Where ONNX Runtime is not that near to itself. Kokoro's source takes sines of phases near 1e4 in float32.
TOLERANCES = {("kokoro", "real_parts"): 2e-2}
# ONNX Runtime's workers spin after a run, which must not cost the next.
PAUSE_SECONDS = 0.1


def load_onnxruntime(model: Path, threads: int, optimises: bool = True) -> Engine:
    options = onnxruntime.SessionOptions()
    if not optimises:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(None, inputs), strict=True))


def load_fovea(model: Path, threads: int) -> Engine:
    plan = fovea.load(model).compile(threads=threads)
    return lambda inputs: plan.run(inputs)


def timed(engine: Engine, inputs: Inputs) -> tuple[dict[str, np.ndarray], Times]:
    time.sleep(PAUSE_SECONDS)
    wall, cpu = time.perf_counter(), time.process_time()
    outputs = engine(inputs)
    return outputs, (1e3 * (time.perf_counter() - wall), 1e3 * (time.process_time() - cpu))


def differences(got: Inputs, wanted: Inputs) -> dict[str, float]:
    """Detections whose scores nearly tie may change places, so they are paired first, one to one."""
    if any(got[name].shape != array.shape for name, array in wanted.items()):
        return {"shapes": float("inf")}
    scales = {name: np.abs(array).max() for name, array in wanted.items() if array.size}
    if "boxes" not in scales:
        return {name: float(np.abs(got[name] - wanted[name]).max() / scale) for name, scale in scales.items()}
    ours, theirs = (np.column_stack([side[name] / scale for name, scale in scales.items()]) for side in (got, wanted))
    distances = np.abs(ours[:, None] - theirs).max(2)
    return {"detections": float(distances[linear_sum_assignment(distances)].max())}


def largest_differences(pairs: Iterable[tuple[Inputs, Inputs]]) -> dict[str, float]:
    worst: dict[str, float] = {}
    for got, wanted in pairs:
        for name, difference in differences(got, wanted).items():
            worst[name] = float(np.maximum(worst.get(name, 0), difference))
    return worst


def paired(folder: Path, results: Iterable[Inputs], wanted: list[Inputs]) -> Iterator[tuple[Inputs, Inputs]]:
    """A model with a tail is compared in two halves: that part of ONNX Runtime's starts from the result's own input."""
    tail = onnxruntime.InferenceSession(folder / "tail.onnx") if (folder / "tail.onnx").exists() else None
    for got, whole in zip(results, wanted, strict=True):
        if not tail:
            yield got, whole
            continue
        ends = tail.run(None, {port.name: got[port.name] for port in tail.get_inputs()})
        yield got, whole | {port.name: end for port, end in zip(tail.get_outputs(), ends, strict=True)}


def measure(folder: Path, threads: int, clock: int) -> tuple[dict[str, float], dict[str, float], list[float]]:
    """Gives the differences, ONNX Runtime's own, and the times of both engines on new inputs, and again."""
    engines = [load_fovea(folder / "model.onnx", threads), load_onnxruntime(folder / "model.onnx", threads)]
    warming, *samples = (dict(np.load(path)) for path in sorted(folder.glob("inputs*.npz")))
    for engine in engines:
        engine(warming)
    turns = [[timed(engine, inputs) for _ in range(2) for engine in engines] for inputs in samples]
    medians = [statistics.median(times[clock] for _, times in column) for column in zip(*turns, strict=True)]
    engines.clear()
    plain = map(load_onnxruntime(folder / "model.onnx", threads, optimises=False), samples)
    ours, theirs = ([turn[side][0] for turn in turns] for side in (0, 1))
    worst, own = (largest_differences(paired(folder, side, theirs)) for side in (ours, plain))
    return worst, own, medians


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=f"any of {', '.join(MODELS)}; all by default")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument(
        "--cpu-time", action="store_true", help="in place of wall time, for one thread on a busy machine"
    )
    parser.add_argument("--folder", type=Path, default=Path("build/peers/published"), help="where the models are kept")
    options = parser.parse_args()
    clock = "CPU" if options.cpu_time else "wall"
    print(f"ONNX Runtime {onnxruntime.__version__}, {options.threads} threads, {clock} time in ms\n")
    columns = " | ".join(f"Fovea, {run} | ONNX Runtime | Ratio" for run in ("new", "again"))
    print(f"| Model | Difference | Its own | {columns} |\n|---{'|--:' * 8}|")
    failed = False
    for name in options.models:
        folder = options.folder / name
        if not (folder / "inputs0.npz").exists():
            subprocess.run([sys.executable, Path(__file__).with_name("published_models.py"), name, folder], check=True)
        worst, own, times = measure(folder, options.threads, int(options.cpu_time))
        cells = (f"{ours:.1f} | {theirs:.1f} | {theirs / ours:.2f}x" for ours, theirs in (times[:2], times[2:]))
        found = (", ".join(f"{output} {error:.0e}" for output, error in side.items()) for side in (worst, own))
        print(f"| {name} | {' | '.join((*found, *cells))} |", flush=True)
        failed |= not all(error <= TOLERANCES.get((name, output), TOLERANCE) for output, error in worst.items())
    return failed


if __name__ == "__main__":
    sys.exit(main())
