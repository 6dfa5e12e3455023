"""Prints Fovea on Vulkan beside PyTorch as it comes, with TF32 convolutions, both from and to ordinary host arrays.

It needs the Python package, an NVIDIA GPU and PyTorch for CUDA. Every result is checked before it is timed."""

import argparse
import contextlib
import copy
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

import fovea
import numpy as np
import torch
from engines import load_onnxruntime
from gpu import TOLERANCES, median_ms
from models import export, keep_signal
from networks import NETWORKS
from torch.fx.experimental.optimization import fuse

PRECISIONS: list[Literal["fp32", "fp16"]] = ["fp32", "fp16"]
ROUNDS, ROUND_MS = 3, 350


def pytorch_step(model: torch.nn.Module, host: torch.Tensor, precision: str) -> Callable[[], object]:
    """Under a CUDA graph, with cuDNN's fastest algorithms, channels last, and batch norms folded."""
    torch.backends.cudnn.benchmark = True
    model = copy.deepcopy(model)
    if any(isinstance(layer, torch.nn.BatchNorm2d) for layer in model.modules()):
        with contextlib.suppress(Exception):  # a model that does not trace keeps them
            model = fuse(model)
    dtype = torch.half if precision == "fp16" else torch.float
    layout = torch.channels_last if host.ndim == 4 else torch.contiguous_format
    model.to("cuda", dtype, memory_format=layout)  # type: ignore[call-overload]
    x, graph = host.cuda(), torch.cuda.CUDAGraph()
    with torch.no_grad():
        model(x.to(dtype, memory_format=layout))  # type: ignore[call-overload]
        with torch.cuda.graph(graph):
            y = model(x.to(dtype, memory_format=layout)).float().contiguous()  # type: ignore[call-overload]
    result = torch.empty(y.shape)
    return lambda: (model, x.copy_(host), graph.replay(), result.copy_(y))


def round_ms(step: Callable[[], object]) -> float:
    return median_ms(step, 1 + int(ROUND_MS / median_ms(step, 3)))


def compare(name: str, path: Path) -> list[tuple[float, float]]:
    """Fovea's time and PyTorch's, for each precision."""
    torch.manual_seed(1)
    make, shape = NETWORKS[name]
    model, x = make().apply(keep_signal).eval(), torch.randn(shape)
    export(model, x, path)
    expected = load_onnxruntime(path.parent, 0)()(x.numpy())
    times = []
    for precision in PRECISIONS:
        plan = fovea.load(path).compile(backend="vulkan", precision=precision)
        (y,) = plan.run(x.numpy()).values()
        error = np.abs(y - expected).max() / np.abs(expected).max()
        if not error <= TOLERANCES[precision]:
            raise SystemExit(f"{name} in {precision} is off by {error:.0e}")
        ours, peer = partial(plan.run, x.numpy(), out=y), pytorch_step(model, x, precision)
        rounds = [(round_ms(ours), round_ms(peer)) for _ in range(ROUNDS)]
        times.append((statistics.median(r[0] for r in rounds), statistics.median(r[1] for r in rounds)))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=NETWORKS, default=list(NETWORKS), metavar="NETWORK")
    print("| ms | Fovea, fp32 | PyTorch | Ratio | Fovea, fp16 | PyTorch | Ratio |\n|---|" + "--:|" * 6)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name in parser.parse_args().only:
            rows.append(compare(name, Path(folder, "model.onnx")))
            cells = (f"{ours:.2f} | {peer:.2f} | {peer / ours:.2f}x" for ours, peer in rows[-1])
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
    means = (statistics.geometric_mean(peer / ours for ours, peer in column) for column in zip(*rows, strict=True))
    print("| Geometric mean |" + "".join(f" | | {mean:.2f}x |" for mean in means))


if __name__ == "__main__":
    main()
