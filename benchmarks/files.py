#!/usr/bin/env python3
"""Measures what reading and writing files adds to the time of the demo's upscaler, on a mosaic of its photograph.

The model's own time is that from an array to an array in memory, in the same budget. A run on files is timed from
opening its input until its output is on the disk under its name. Runs on files alternate with the model's, each is
compared with the two beside it, and a figure is the median of those turns.

A shared machine changes its speed within a run. With --sample, Linux's perf tells how long each run spent in the
model's kernels, whose work is always the same, and the elapsed times are also compared in that unit.
"""

import argparse
import bisect
import contextlib
import math
import os
import re
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import fovea
import numpy as np
import rasterio
from PIL import Image

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/upscale"
WAITING = {"help", "await_change", "cpu_pool_run", "spin"}  # where the cpu backend's threads have no work
BYTES = {"output_type": "uint8"}
RUNS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "JPEG to JPEG": ("x.jpg", "y.jpg", {}),
    "PNG to PNG": ("x.png", "y.png", {}),
    "GeoTIFF to GeoTIFF, 8 bits, Deflate": ("x.tif", "y.tif", BYTES),
    "GeoTIFF to GeoTIFF, 8 bits, Zstandard": ("x.tif", "y.tif", {**BYTES, "compression": "zstd"}),
    "GeoTIFF to OME-Zarr, 8 bits, with its pyramid": ("x.tif", "y.ome.zarr", BYTES),
    "GeoTIFF to GeoTIFF, float32, Deflate": ("x.tif", "y.tif", {}),
}


def save_inputs(folder: Path, side: int) -> Any:
    """Also gives the same picture as a tensor."""
    photograph = np.asarray(Image.open(EXAMPLE / "astronaut.png"))
    mosaic = np.pad(photograph, [(0, side - len(photograph))] * 2 + [(0, 0)], "symmetric")
    Image.fromarray(mosaic).save(folder / "x.png")
    Image.fromarray(mosaic).save(folder / "x.jpg", quality=90)
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500000, 0, -10, 4100000)}
    layout = {"width": side, "height": side, "count": 3, "dtype": "uint8", "tiled": True, "compress": "deflate"}
    with rasterio.open(folder / "x.tif", "w", driver="GTiff", **place, **layout) as scene:
        scene.write(mosaic.transpose(2, 0, 1))
    return np.ascontiguousarray(mosaic.transpose(2, 0, 1)[None] / np.float32(255))


class Seconds(NamedTuple):
    start: float
    wall: float
    processor: float  # of all threads, with the system's work for them


def timed(plan: fovea.Plan, source: Any, target: Any, **options: Any) -> Seconds:
    os.sync()  # or deleting the last output would slow this run
    start, processor = time.monotonic(), time.process_time()
    plan.run(source, out=target, **options)
    return Seconds(start, time.monotonic() - start, time.process_time() - processor)


@contextlib.contextmanager
def sampling(record: Path, moments: list[float]) -> Iterator[None]:
    """Afterwards, `moments` has those at which a thread was found in a kernel of the cpu backend."""
    start = ["perf", "record", "-q", "-N", "-k", "CLOCK_MONOTONIC", "-F", "999", "-o", str(record)]
    with subprocess.Popen([*start, "-p", str(os.getpid())]) as perf:
        try:
            time.sleep(1)  # while it attaches
            yield
        finally:
            perf.send_signal(signal.SIGINT)
    samples = subprocess.check_output(["perf", "script", "-i", record, "-F", "time,ip,sym,dso"], text=True)
    for moment, _, symbol, *_, library in map(str.split, samples.splitlines()):
        if "fovea_cpu" in library and symbol.partition(".")[0] not in WAITING:
            moments.append(float(moment.rstrip(":")))


def in_kernel_units(run: Seconds, moments: list[float]) -> float:
    return run.wall / (bisect.bisect(moments, run.start + run.wall) - bisect.bisect(moments, run.start))


def added(turns: list[list[float]]) -> str:
    """Of runs, each between two of the model's: the median, and the ranks that hold the true one 19 times in 20."""
    shares = sorted(2 * taken / (before + after) - 1 for before, taken, after in turns)
    rank = max(0, math.floor(len(shares) / 2 - 0.98 * math.sqrt(len(shares))))
    return f"{statistics.median(shares):+.1%} ({shares[rank]:+.1%} to {shares[-1 - rank]:+.1%})"


def stored_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=2560)
    parser.add_argument("--turns", type=int, default=15)
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--memory", default="64M")
    parser.add_argument("--only", default="", help="the runs whose names match this regular expression")
    parser.add_argument("--sample", action="store_true", help="also allow for the machine's speed, by perf")
    args = parser.parse_args()
    graph = fovea.load(EXAMPLE / "upscaler.onnx")
    on_arrays, on_files = (graph.compile(threads=args.threads, memory=args.memory) for _ in range(2))
    turns: dict[str, list[tuple[Seconds, ...]]] = {name: [] for name in RUNS if re.search(args.only, name)}
    sizes = {}
    moments: list[float] = []
    with tempfile.TemporaryDirectory() as inputs, contextlib.ExitStack() as sampler:
        x = save_inputs(Path(inputs), args.side)
        y = np.empty((1, 3, 2 * args.side, 2 * args.side), np.float32)
        timed(on_arrays, x, y)
        timed(on_files, Path(inputs, "x.jpg"), Path(inputs, "first.jpg"))
        if args.sample:
            sampler.enter_context(sampling(Path(inputs, "perf.data"), moments))
        model = [timed(on_arrays, x, y)]
        for name in list(turns) * args.turns:
            source, target, options = RUNS[name]
            with tempfile.TemporaryDirectory() as outputs:
                taken = timed(on_files, Path(inputs, source), Path(outputs, target), **options)
                sizes[name] = stored_bytes(Path(outputs))
            model.append(timed(on_arrays, x, y))
            turns[name].append((model[-2], taken, model[-1]))
    _, walls, processors = zip(*model, strict=True)
    print(f"The model alone: {statistics.median(walls):.3f} s, from {min(walls):.3f} to {max(walls):.3f};", end=" ")
    print(f"{statistics.median(processors):.3f} s of processor time")
    for name, each in turns.items():
        print(f"{name}, {8 * sizes[name] / y.size:.2f} bits a sample")
        print("    elapsed:", added([[run.wall for run in turn] for turn in each]))
        print("    processor time:", added([[run.processor for run in turn] for turn in each]))
        if args.sample:
            print("    at one speed:", added([[in_kernel_units(run, moments) for run in turn] for turn in each]))


if __name__ == "__main__":
    main()
