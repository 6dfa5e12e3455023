#!/usr/bin/env python3
"""Measures what reading and writing files adds to the time of the demo's upscaler, on a mosaic of its photograph.

The model's own time is that from an array to an array in memory, in the same budget. A run on files is timed from
opening its input until its output is on the disk under its name. Since a machine's speed drifts, each such run is
compared with the model's runs just before and after it, and a figure is the median of several turns.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import fovea
import numpy as np
import rasterio
from PIL import Image

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/upscale"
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


def seconds(plan: fovea.Plan, source: Any, target: Any, **options: Any) -> float:
    start = time.perf_counter()
    plan.run(source, out=target, **options)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=2560)
    parser.add_argument("--turns", type=int, default=7)
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--memory", default="64M")
    parser.add_argument("--only", default="", help="the runs whose names have this in them")
    args = parser.parse_args()
    graph = fovea.load(EXAMPLE / "upscaler.onnx")
    on_arrays, on_files = (graph.compile(threads=args.threads, memory=args.memory) for _ in range(2))
    added: dict[str, list[float]] = {name: [] for name in RUNS if args.only in name}
    with tempfile.TemporaryDirectory() as inputs:
        x = save_inputs(Path(inputs), args.side)
        y = np.empty((1, 3, 2 * args.side, 2 * args.side), np.float32)
        seconds(on_arrays, x, y)
        seconds(on_files, Path(inputs, "x.jpg"), Path(inputs, "first.jpg"))
        model = [seconds(on_arrays, x, y)]
        for name in list(added) * args.turns:
            source, target, options = RUNS[name]
            with tempfile.TemporaryDirectory() as outputs:
                taken = seconds(on_files, Path(inputs, source), Path(outputs, target), **options)
            model.append(seconds(on_arrays, x, y))
            added[name].append(taken / statistics.mean(model[-2:]) - 1)
    print(f"The model alone: {statistics.median(model):.2f} s, from {min(model):.2f} to {max(model):.2f}")
    for name, each in added.items():
        print(f"{name}: {statistics.median(each):+.0%}, from {min(each):+.0%} to {max(each):+.0%}")


if __name__ == "__main__":
    main()
