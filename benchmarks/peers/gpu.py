"""Prints tables of Fovea's GPU backends beside PyTorch with cuDNN, and beside ncnn on Vulkan where it is installed.

It needs a build of Fovea, an NVIDIA GPU and PyTorch for CUDA. Every result is checked before it is timed."""

import argparse
import importlib.util
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from engines import relative_error
from models import MODELS
from torch.fx.experimental.optimization import fuse

HERE = Path(__file__).parent
NAMES = ["upscaler", "unet", "resnet50", "mobilenet_v2", "encoder", "lstm", "gemm"]
SETUPS = [("vulkan", "fp32"), ("vulkan", "fp16"), ("opencl", "fp32")]
TOLERANCES = {"fp32": 1e-4, "fp16": 2e-2}
BURST = 20  # runs enqueued before one wait, as `fovea bench` does for resident_ms


def median_ms(step: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs + 1):
        start = time.perf_counter()
        step()
        times.append((time.perf_counter() - start) * 1000)
    return statistics.median(times[1:])


def graph_ms(model: torch.nn.Module, x: torch.Tensor) -> float:
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        model(x)
        with torch.cuda.graph(graph):
            model(x)

    def burst() -> None:
        for _ in range(BURST):
            graph.replay()
        torch.cuda.synchronize()

    return median_ms(burst, 9) / BURST


def pytorch_ms(name: str, precision: str) -> float:
    """Under a CUDA graph, with batch norms folded and TF32 off, in the faster memory format."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    make, shape = MODELS[name]
    model = make().eval()
    if any(isinstance(layer, torch.nn.BatchNorm2d) for layer in model.modules()):
        model = fuse(model)
    dtype = torch.half if precision == "fp16" else torch.float
    model, x = model.to("cuda", dtype), torch.randn(shape, device="cuda", dtype=dtype)
    best = graph_ms(model, x)
    if x.ndim == 4:
        last = torch.channels_last
        best = min(best, graph_ms(model.to(memory_format=last), x.contiguous(memory_format=last)))  # type: ignore[call-overload]
    return best


def fovea_cells(fovea: Path, folder: Path, backend: str, precision: str, peer_ms: float) -> list[str]:
    def call(command: str, *more: object) -> str:
        words = [fovea, command, folder / "model.onnx", "-i", folder / "input.npy", "--json", *more]
        words += ["--backend", backend, "--precision", precision]
        return subprocess.run([str(word) for word in words], check=True, stdout=subprocess.PIPE, text=True).stdout

    try:
        call("run", "-o", folder / "fovea.npy")
        error = relative_error(np.load(folder / "fovea.npy"), folder)
        if not error <= TOLERANCES[precision]:
            return [f"off by {error:.0e}", "", ""]
        report = json.loads(call("bench", "--runs", 100))
    except subprocess.CalledProcessError:
        return ["failed", "", ""]
    return [f"{report['resident_ms']:.3f}", f"{peer_ms / report['resident_ms']:.2f}x", f"{report['median_ms']:.2f}"]


def ncnn_cell(folder: Path, precision: str) -> str:
    """In a process of its own, since it may crash on a model that it does not know."""
    if not importlib.util.find_spec("ncnn"):
        return "not installed"
    done = subprocess.run([sys.executable, HERE / "gpu_ncnn.py", folder, precision], capture_output=True, text=True)
    if done.returncode:
        return "failed"
    error, milliseconds = map(float, done.stdout.split()[-2:])
    return f"{milliseconds:.2f}" if error <= TOLERANCES[precision] else f"off by {error:.0e}"


def write_model(name: str, folder: Path) -> None:
    if not (folder / "expected.npy").exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run([sys.executable, HERE / "models.py", name, folder], check=True, stdout=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MODELS, default=NAMES, metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--fovea", type=Path, default=Path("build/fovea"))
    parser.add_argument("--folder", type=Path, default=Path("build/peers"), help="where the models are kept")
    args = parser.parse_args()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: write_model(name, args.folder / name), args.only))
    peers = {(name, precision): pytorch_ms(name, precision) for name in args.only for precision in TOLERANCES}
    for backend, precision in SETUPS:
        titles = ["PyTorch", "Fovea", "Ratio", "Fovea, host to host"] + ["ncnn, host to host"] * (backend == "vulkan")
        print(f"\n| {backend} {precision}, ms | {' | '.join(titles)} |\n|---|{'--:|' * len(titles)}")
        for name in args.only:
            folder, peer_ms = args.folder / name, peers[name, precision]
            cells = [f"{peer_ms:.3f}", *fovea_cells(args.fovea, folder, backend, precision, peer_ms)]
            if backend == "vulkan":
                cells.append(ncnn_cell(folder, precision))
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
