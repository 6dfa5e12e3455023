"""Prints tables and a chart of Fovea's cpu backend beside ONNX Runtime, OpenVINO and ncnn.

Each measurement has its own process. This one imports nothing large, since a child's peak memory starts from it."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
ENGINES = {"fovea": "Fovea", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "ncnn": "ncnn"}
MODELS = [
    *("upscaler", "unet", "unet_3d", "resnet50", "resnet50_int8", "mobilenet_v2", "mobilenet_v2_int8"),
    *("resnext50", "regnet_y_400mf", "densenet121", "efficientnet_b0", "convnext_tiny", "encoder", "lstm", "gemm"),
]
TITLES = {"median_ms": "A warm run, ms", "load_ms": "File to first result, ms", "peak_mib": "Peak memory, MiB"}
# Of the largest output. In int8, one tie rounded the other way grows to a few of the output's 255 steps.
TOLERANCE, INT8_TOLERANCE = 1e-4, 3e-2
BAR_WIDTH = 50

Figures = dict[str, float]
Row = dict[str, Figures | str]  # by engine: its figures, or why it has none


def run_json(*command: object) -> tuple[Figures, float]:
    """What a program prints, and its peak memory in MiB."""
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise ChildProcessError(command)
    return json.loads(output), usage.ru_maxrss / 1024


def measure(engine: str, folder: Path, runs: int, args: argparse.Namespace) -> Figures | str:
    fovea_arguments = (folder / "model.onnx", "-i", folder / "input.npy", "--threads", args.threads, "--json")
    try:
        if engine == "fovea":
            run_json(args.fovea, "run", *fovea_arguments, "-o", folder / "fovea.npy")
        figures, _ = run_json(sys.executable, HERE / "engines.py", engine, folder, args.threads)
        if not figures["error"] <= (INT8_TOLERANCE if folder.name.endswith("int8") else TOLERANCE):
            return f"off by {figures['error']:.0e}"
        if engine == "fovea":
            figures, peak_mib = run_json(args.fovea, "bench", *fovea_arguments, "--runs", runs)
            figures["peak_mib"] = peak_mib
    except ChildProcessError:
        return "failed"
    return figures


def summarize(rounds: list[Figures | str]) -> Figures | str:
    good = [figures for figures in rounds if not isinstance(figures, str)]
    if len(good) < len(rounds):
        return next(figures for figures in rounds if isinstance(figures, str))
    return {key: statistics.median(figures[key] for figures in good) for key in TITLES}


def compare(name: str, args: argparse.Namespace) -> Row:
    """The engines take turns, so that a busy spell on the machine falls on all of them."""
    folder = args.folder / name
    if not (folder / "expected.npy").exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run([sys.executable, HERE / "models.py", name, folder], check=True, stdout=sys.stderr)
    rounds: dict[str, list[Figures | str]] = {engine: [] for engine in ENGINES}
    runs = 10
    for _ in range(args.rounds):
        for engine in reversed(ENGINES):  # Fovea last, with as many runs as ONNX Runtime
            rounds[engine].append(figures := measure(engine, folder, runs, args))
            runs = runs if isinstance(figures, str) else int(figures.get("runs", runs))
    return {engine: summarize(results) for engine, results in rounds.items()}


def print_table(rows: dict[str, Row], key: str) -> None:
    print(f"\n| {TITLES[key]} | {' | '.join(ENGINES.values())} |\n|---|{'--:|' * len(ENGINES)}")
    for name, row in rows.items():
        cells = (cell if isinstance(cell, str) else f"{cell[key]:.{int(cell[key] < 100)}f}" for cell in row.values())
        print(f"| {name} | {' | '.join(cells)} |")


def print_chart(rows: dict[str, Row]) -> None:
    print("\nSpeed, as a share of the fastest")
    for name, row in rows.items():
        times = {engine: cell["median_ms"] for engine, cell in row.items() if not isinstance(cell, str)}
        print(f"\n{name}")
        for engine, time in times.items():
            share = min(times.values()) / time
            print(f"  {ENGINES[engine]:<13}{'█' * round(share * BAR_WIDTH)} {share:.0%}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MODELS, default=MODELS, metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of this many processes")
    parser.add_argument("--fovea", type=Path, default=Path("build/fovea"))
    parser.add_argument("--folder", type=Path, default=Path("build/peers"), help="where the models are kept")
    args = parser.parse_args()
    rows = {}
    for name in args.only:
        print(f"measuring {name}", file=sys.stderr)
        rows[name] = compare(name, args)
    for key in TITLES:
        print_table(rows, key)
    print_chart(rows)
    return any(isinstance(row["fovea"], str) for row in rows.values())


if __name__ == "__main__":
    sys.exit(main())
