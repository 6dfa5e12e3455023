#!/usr/bin/env python3
"""Measures the resident memory of `fovea run` on a large GeoTIFF and a large OME-Zarr, within a budget.

The model averages each element with its diagonal neighbour, so that tiles have halos on every axis and the files take
most of the time. Each input repeats one block of a ramp with noise. Parts of each output are compared with NumPy's
result. At full size the files take about 8 GiB of disk.
"""

import argparse
import itertools
import os
import subprocess
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import rasterio
import tifffile
import zarr
from onnx import helper, numpy_helper

Box = tuple[slice, ...]
Reader = Callable[[Path, Box], Any]


def block(*shape: int) -> Any:
    ramp = np.indices(shape).sum(0) * 200 // sum(shape)
    return (ramp + np.random.default_rng(0).integers(0, 8, shape)).astype(np.uint8)


def save_blur(path: Path, axes: int) -> Path:
    values = {"pads": np.array([0, 0] + [1] * axes + [0, 0] + [-1] * axes), "half": np.array(0.5, np.float32)}
    steps = [("Pad", ["x", "pads"], "shifted"), ("Add", ["x", "shifted"], "sum"), ("Mul", ["sum", "half"], "y")]
    nodes = [helper.make_node(op, inputs, [output]) for op, inputs, output in steps]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 1, *"dhw"[-axes:]])
    weights = [numpy_helper.from_array(value, name) for name, value in values.items()]
    graph = helper.make_graph(nodes, "blur", [x], [onnx.ValueInfoProto(name="y")], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), path)
    return path


def save_scene(path: Path, side: int) -> None:
    tiles = itertools.repeat(zlib.compress(block(512, 512).tobytes()), (-(-side // 512)) ** 2)
    utm = [1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32633]
    place = [(33550, "d", 3, (10, 10, 0)), (33922, "d", 6, (0, 0, 0, 300000, 5000000, 0)), (34735, "H", 12, utm)]
    tags: Any = [(*tag, True) for tag in place]
    tifffile.imwrite(path, tiles, shape=(side, side), dtype="u1", tile=(512, 512), compression="zlib", extratags=tags)


def read_scene(path: Path, box: Box) -> Any:
    with rasterio.open(path) as file:
        assert file.crs.to_epsg() == 32633
        return file.read(1, window=rasterio.windows.Window.from_slices(*box))


def save_volume(path: Path, side: int) -> None:
    group = zarr.open_group(path, mode="w", zarr_format=2)
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    level: Any = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 1]}]}
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": [level]}]
    group.create_array("0", shape=(side,) * 3, chunks=(128,) * 3, dtype="u1")[:128, :128, :128] = block(128, 128, 128)
    for place in list(np.ndindex((-(-side // 128),) * 3))[1:]:
        os.link(path / "0/0.0.0", path / "0" / ".".join(map(str, place)))


def read_volume(path: Path, box: Box) -> Any:
    return zarr.open_array(path / "0", mode="r")[box]


def check(source: Path, target: Path, read: Reader, side: int, axes: int) -> None:
    for corner in np.random.default_rng(0).integers(1, side - 141, (5, axes)).tolist():
        box, before = (tuple(slice(start - back, start - back + 140) for start in corner) for back in (0, 1))
        np.testing.assert_allclose(read(target, box), read(source, box) / 2 + read(source, before) / 2, atol=0.501)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fovea", default="build/fovea")
    parser.add_argument("--memory", default="256M")
    parser.add_argument("--scene", type=int, default=40000, help="the side of the GeoTIFF; 0 leaves it out")
    parser.add_argument("--volume", type=int, default=2048, help="the side of the OME-Zarr; 0 leaves it out")
    parser.add_argument("--folder", default="build", help="where the files are made, and then removed")
    args = parser.parse_args()
    cases = [("tif", args.scene, 2, save_scene, read_scene), ("ome.zarr", args.volume, 3, save_volume, read_volume)]
    for ending, side, axes, save, read in (case for case in cases if case[1]):
        with tempfile.TemporaryDirectory(dir=args.folder) as folder:
            source, target, usage = (Path(folder, name) for name in (f"in.{ending}", f"out.{ending}", "usage"))
            save(source, side)
            command = [args.fovea, "run", save_blur(Path(folder, "blur.onnx"), axes), "-i", source, "-o", target]
            options = ["--memory", args.memory, "--output-type", "uint8", "--spill", folder]
            subprocess.run(["/usr/bin/time", "-f", "%M %e %U %S", "-o", usage, *command, *options], check=True)
            kib, wall, user, system = map(float, usage.read_text().split())
            check(source, target, read, side, axes)
        shape = " x ".join([str(side)] * axes)
        print(f".{ending} of {shape}: {kib / 1024:.0f} MiB resident, {wall:.0f} s, {user + system:.0f} s of CPU")


if __name__ == "__main__":
    main()
