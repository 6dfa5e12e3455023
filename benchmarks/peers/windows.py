"""Compares the sliding window with MONAI's sliding_window_inference, on the same cores, from array to array.

MONAI runs its own networks in PyTorch's eager mode, without gradients, at the better of 1 and 4 windows a batch. Needs
the Python package on the path, and monai."""

import argparse
import os
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import fovea
import numpy as np
import torch
from monai.inferers import sliding_window_inference
from monai.networks import nets

OVERLAP, BLEND, TOLERANCE = 0.25, "gaussian", 1e-4
Shape = tuple[int, ...]

# The network, its window, and the input's spatial extents.
CASES: dict[str, tuple[Callable[[], torch.nn.Module], Shape, Shape]] = {
    "unet_3d": (
        partial(nets.UNet, 3, 1, 2, (16, 32, 64, 128, 256), (2,) * 4, num_res_units=2),
        (96,) * 3,
        (160, 200, 200),
    ),
    "segresnet_3d": (partial(nets.SegResNet, 3, 8, 1, 3), (64,) * 3, (100, 100, 100)),
    "basic_unet_2d": (partial(nets.BasicUNet, 2, 1, 2), (256, 256), (600, 600)),
}


def timed(run: Callable[[], object], clock: Callable[[], float]) -> tuple[np.ndarray, float]:
    start = clock()
    result = np.asarray(run())
    return result, clock() - start


def compare(name: str, args: argparse.Namespace) -> bool:
    make, window, extents = CASES[name]
    torch.manual_seed(0)
    net, x = make().eval(), torch.randn(1, 1, *extents)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path, batch = Path(folder, "model.onnx"), {"x": {0: "batch"}}
        torch.onnx.export(net, (torch.zeros(1, 1, *window),), path, input_names=["x"], dynamic_axes=batch, dynamo=False)
        plan = fovea.load(path).compile(threads=args.threads, window=window, overlap=OVERLAP, blend=BLEND)
    runs: list[Callable[[], object]] = [
        *(partial(sliding_window_inference, x, window, size, net, OVERLAP, BLEND) for size in (1, 4)),
        lambda: next(iter(plan.run(x.numpy()).values())),
    ]
    clock = time.process_time if args.threads == 1 else time.perf_counter
    rounds = [[timed(run, clock) for run in runs] for _ in range(args.rounds)]
    want, got = rounds[0][0][0], rounds[0][-1][0]
    error = np.abs(got - want).max() / np.abs(want).max()
    *peer, own = (statistics.median(each[i][1] for each in rounds) for i in range(len(runs)))
    sizes = ("x".join(map(str, shape)) for shape in (extents, window))
    print(
        f"| {name} | {' | '.join(sizes)} | {min(peer):.2f} | {own:.2f} | {min(peer) / own:.2f} | {error:.0e} |",
        flush=True,
    )
    return bool(error <= TOLERANCE)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="1 times the processor")
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of so many")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    print("| Network | Input | Window | MONAI, s | Fovea, s | Speed-up | Error |\n|---|---|---|--:|--:|--:|--:|")
    with torch.no_grad():
        agreed = [compare(name, args) for name in args.only]
    return int(not all(agreed))


if __name__ == "__main__":
    raise SystemExit(main())
