#!/usr/bin/env python3
"""Measures tiled runs under memory budgets: arithmetic done twice, time a pixel and resident memory.

Needs the packages of peers/requirements.txt, Pillow, GNU time, and 15 GB of disk under the build folder.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
MIB = 1 << 20


def fovea(*arguments: object) -> dict[str, Any]:
    """The command's report, with its peak resident memory added."""
    command = ["/usr/bin/time", "-f", "%M", BUILD / "fovea", *arguments, "--json"]
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return {**json.loads(done.stdout), "resident": int(done.stderr.split()[-1]) * 1024}


def describe(report: dict[str, Any]) -> str:
    return (
        f"{report['stages']} stages, {report['tiles']} tiles, {report['peak_bytes'] / MIB:.2f} MiB planned, "
        f"{report['resident'] / MIB:.0f} MiB resident, {report['disk_bytes'] / MIB:.0f} MiB of disk, "
        f"{report['recompute']:.3f}x arithmetic"
    )


def exported(name: str) -> Path:
    """The folder of a model that the comparison with other engines also uses."""
    folder = BUILD / "tiling-models" / name
    if not (folder / "expected.npy").exists():
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run([sys.executable, ROOT / "benchmarks/peers/models.py", name, folder], check=True)
    return folder


def write_chain(path: Path, channels: list[int], axes: int) -> None:
    """Convolutions of edge 3, each with a Relu, for inputs of any size."""
    random = np.random.default_rng(0)
    nodes, weights = [], []
    for i, (before, after) in enumerate(pairwise(channels)):
        values = random.standard_normal((after, before, *[3] * axes)) * (2 / (before * 3**axes)) ** 0.5
        if before == after:  # near the identity, or a hundred layers would magnify rounding errors in any engine
            values *= 0.05
            values[(range(after), range(after), *[1] * axes)] += 1
        weights.append(numpy_helper.from_array(values.astype(np.float32), f"w{i}"))
        nodes.append(helper.make_node("Conv", [f"x{i}", f"w{i}"], [f"sum{i}"], pads=[1] * 2 * axes))
        nodes.append(helper.make_node("Relu", [f"sum{i}"], [f"x{i + 1}"]))
    ends = [
        helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, [1, channels[i], *[None] * axes])
        for i in (0, len(channels) - 1)
    ]
    graph = helper.make_graph(nodes, path.stem, ends[:1], ends[1:], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10), path)


def relative_error(got: np.ndarray, want: np.ndarray) -> float:
    return float(np.abs(got - want).max() / np.abs(want).max())


def run_on_noise(folder: Path, channels: list[int], extents: tuple[int, ...], budget: str) -> str:
    """Runs a chain from file to file, and compares crops at two corners and the centre with ONNX Runtime."""
    model, halo, random = folder / "chain.onnx", len(channels) - 1, np.random.default_rng(1)
    write_chain(model, channels, len(extents))
    x = np.lib.format.open_memmap(folder / "x.npy", "w+", np.float32, (1, channels[0], *extents))
    for index in np.ndindex(x.shape[:-2]):
        x[index] = random.random(x.shape[-2:], np.float32)
    x.flush()
    report = fovea("run", model, "-i", folder / "x.npy", "-o", folder / "y.npy", "--memory", budget)

    y, session, errors = np.load(folder / "y.npy", mmap_mode="r"), onnxruntime.InferenceSession(model), []
    leading = [slice(None)] * 2
    for place in (0, 0.5, 1):
        crop = [slice(start := int(place * (n - 64)), start + 64) for n in extents]
        field = [slice(max(c.start - halo, 0), c.stop + halo) for c in crop]
        inner = [slice(c.start - f.start, c.stop - f.start) for c, f in zip(crop, field, strict=True)]
        want = session.run(None, {"x0": np.ascontiguousarray(x[(*leading, *field)])})[0][(*leading, *inner)]
        errors.append(relative_error(y[(*leading, *crop)], want))
    return f"{x.nbytes / MIB:.0f} MiB in, {describe(report)}, {report['run_ms'] / 1e3:.1f} s, error {max(errors):.1e}"


def mobilenet(folder: Path) -> str:
    model, y = exported("mobilenet_v2"), folder / "y.npy"
    report = fovea("run", model / "model.onnx", "-i", model / "input.npy", "-o", y, "--memory", "512K", "--threads", 1)
    return f"{describe(report)}, error {relative_error(np.load(y), np.load(model / 'expected.npy')):.1e}"


def upscaler(_: Path) -> str:
    model = exported("upscaler") / "model.onnx"
    pairs = []
    for _turn in range(3):  # means over equal numbers of pixels, in turns, so that a noisy machine affects both alike
        whole = fovea("bench", model, "--runs", 16)["resident_ms"]
        tiled = fovea("bench", model, "--runs", 1, "--shape", "1x3x1080x1920", "--memory", "128M")["resident_ms"]
        pairs.append((tiled / 16 / whole, tiled, whole))
    ratio, tiled, whole = sorted(pairs)[1]
    return f"{tiled:.0f} ms, and {whole:.0f} ms untiled at 480x270: {ratio:.3f}x the time a pixel"


def large_image(folder: Path) -> str:
    photograph = np.asarray(Image.open(ROOT / "examples/upscale/astronaut.png"))
    small, large = 5060, 16000
    for edge in (small, large):
        mosaic = np.pad(photograph, [(0, edge - len(photograph))] * 2 + [(0, 0)], "symmetric")
        Image.fromarray(mosaic).save(folder / f"{edge}.png", compress_level=1)
    lines: list[str] = []
    times: list[float] = []
    for edge in (small, large, small):
        files = ("-i", folder / f"{edge}.png", "-o", folder / f"{len(times)}.png")
        report = fovea("run", ROOT / "examples/upscale/upscaler.onnx", *files, "--memory", "256M")
        times.append(report["total_ms"] * 1e6 / edge**2)
        lines.append(
            f"\n  {edge}x{edge}: {describe(report)}, {times[-1]:.0f} ns a pixel from PNG to PNG, "
            f"{report['run_ms'] * 1e6 / edge**2:.0f} of them in tiles"
        )
    return f"{2 * times[1] / (times[0] + times[2]):.3f}x the time a pixel" + "".join(lines)


BENCHMARKS: dict[str, Callable[[Path], str]] = {
    "mobilenet": mobilenet,
    "upscaler": upscaler,
    "image": large_image,
    "chain": lambda folder: run_on_noise(folder, [16] * 101, (2048, 2048), "64M"),
    "volume": lambda folder: run_on_noise(folder, [1, 8, 1], (1030, 1030, 1030), "256M"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=BENCHMARKS, nargs="+", default=list(BENCHMARKS))
    for name in parser.parse_args().only:
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            print(f"{name}: {BENCHMARKS[name](Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
