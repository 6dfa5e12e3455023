#!/usr/bin/env python3
"""Measures what reading and writing files adds to the time of the demo's upscaler, on a mosaic of its photograph.

The model's own time is that of `fovea bench` on arrays in memory, in the same budget. A run's is `run_ms`, from its
first read to its last encoded byte. Each is the least of several, taken in turns.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
FOVEA = os.environ.get("FOVEA", str(ROOT / "build/fovea"))
EXAMPLE = ROOT / "examples/upscale"
RUNS = {
    "JPEG to JPEG": ["x.jpg", "y.jpg"],
    "PNG to PNG": ["x.png", "y.png"],
    "GeoTIFF to GeoTIFF, 8 bits, Deflate": ["x.tif", "y.tif", "--output-type", "uint8"],
    "GeoTIFF to GeoTIFF, 8 bits, Zstandard": ["x.tif", "y.tif", "--output-type", "uint8", "--compression", "zstd"],
    "GeoTIFF to OME-Zarr, 8 bits, with its pyramid": ["x.tif", "y.ome.zarr", "--output-type", "uint8"],
    "GeoTIFF to GeoTIFF, float32, Deflate": ["x.tif", "y.tif"],
}


def fovea(command: str, folder: str, *options: str) -> Any:
    words = [FOVEA, command, str(EXAMPLE / "upscaler.onnx"), *options, "--json"]
    return json.loads(subprocess.check_output(words, cwd=folder))


def save_inputs(folder: Path, side: int) -> None:
    photograph = np.asarray(Image.open(EXAMPLE / "astronaut.png"))
    mosaic = np.pad(photograph, [(0, side - len(photograph))] * 2 + [(0, 0)], "symmetric")
    Image.fromarray(mosaic).save(folder / "x.png")
    Image.fromarray(mosaic).save(folder / "x.jpg", quality=90)
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500000, 0, -10, 4100000)}
    layout = {"width": side, "height": side, "count": 3, "dtype": "uint8", "tiled": True, "compress": "deflate"}
    with rasterio.open(folder / "x.tif", "w", driver="GTiff", **place, **layout) as scene:
        scene.write(mosaic.transpose(2, 0, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=2560)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--threads", default="0")
    parser.add_argument("--memory", default="64M")
    args = parser.parse_args()
    plan = ["--threads", args.threads, "--memory", args.memory]
    times: dict[str, list[float]] = {name: [] for name in ["model", *RUNS]}
    with tempfile.TemporaryDirectory() as folder:
        save_inputs(Path(folder), args.side)
        for _ in range(args.turns):
            report = fovea("bench", folder, "--shape", f"1x3x{args.side}x{args.side}", "--runs", "1", *plan)
            times["model"].append(report["median_ms"])
            for name, (source, target, *options) in RUNS.items():
                times[name].append(fovea("run", folder, "-i", source, "-o", target, *options, *plan)["run_ms"])
    model = min(times.pop("model"))
    print(f"The model alone: {model:.0f} ms")
    for name, each in times.items():
        print(f"{name}: {min(each):.0f} ms, {min(each) / model - 1:+.0%}")


if __name__ == "__main__":
    main()
