"""Prints what small budgets and small chunks cost, against Fovea's own run with neither. It imports fovea."""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import fovea
import numpy as np
import torch
from models import MODELS, export, keep_signal, quantize
from networks import NETWORKS
from swin import SwinUpscaler
from torchvision import models

SHAPES = {
    "upscaler": (1, 3, 512, 512),
    "unet": (1, 3, 1024, 1024),
    "dense_upscaler": (1, 3, 384, 384),
    "deeplab": (1, 3, 1536, 1536),
    "vocoder": (1, 80, 2000),
    "vae_decoder": (1, 4, 128, 128),
    "volume": (1, 1, 96, 128, 128),
}
PARTS, ROUNDS, TURNS = (8, 64), 5, 15
FRAMES_A_CHUNK = 2  # of the vocoder: 512 samples, or 21 ms at 24 kHz


def seconds(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def ratio(step: Callable[[], object], whole: Callable[[], object]) -> float:
    return statistics.median(seconds(step) / seconds(whole) for _ in range(ROUNDS))


def require_close(got: np.ndarray, want: np.ndarray) -> None:
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-3 * np.abs(want).max())


def load(name: str, folder: Path) -> tuple[fovea.Graph, np.ndarray]:
    make, shape = (MODELS | NETWORKS)[name]
    spatial = {axis: f"extent{axis}" for axis in range(2, len(shape))}
    export(make().apply(keep_signal).eval(), torch.randn(shape), folder / "model.onnx", {"x": spatial})
    return fovea.load(folder / "model.onnx"), torch.randn(SHAPES[name]).numpy()


def budgets(backend: str, folder: Path) -> None:
    for name in SHAPES:
        graph, x = load(name, folder)
        whole = graph.compile(backend=backend)
        ((output, want),) = whole.run(x).items()
        out, peak = {output: np.empty_like(want)}, whole.report.peak_bytes
        run_whole = partial(whole.run, x, out=out)
        cells = [name, f"{peak >> 20} MiB, {seconds(run_whole) * 1e3:.0f} ms"]
        for part in PARTS:
            memory, device_memory = (peak // part, None) if backend == "cpu" else (None, peak // part)
            plan = graph.compile(backend=backend, spill=folder, memory=memory, device_memory=device_memory)
            out[output].fill(np.nan)
            require_close(plan.run(x, out=out)[output], want)
            cost, report = ratio(partial(plan.run, x, out=out), run_whole), plan.report
            cells.append(f"{cost:.2f}x time, {report.recompute:.2f}x arithmetic, {report.disk_bytes >> 20} MiB of disk")
        print(*cells, sep=" | ", flush=True)


def microcontroller(backend: str, folder: Path) -> None:
    x, path = torch.randn(1, 3, 144, 144), folder / "model.onnx"
    export(models.mobilenet_v2(width_mult=0.35).apply(keep_signal).eval(), x, path)
    quantize(path, x.numpy())
    graph = fovea.load(path)
    ((output, want),) = graph.compile(backend=backend).run(x.numpy()).items()
    plan, out = graph.compile(backend=backend, memory="32K", threads=1), {output: np.empty_like(want)}
    error = np.abs(plan.run(x.numpy(), out=out)[output] - want).max() / np.abs(want).max()
    report = plan.report
    print(
        f"8-bit MobileNetV2 0.35 at 144x144: {report.peak_bytes / 1024:.1f} KiB, {report.recompute:.3f}x arithmetic, "
        f"{report.disk_bytes} bytes of disk, error {error:.1e}"
    )


def planning(backend: str, folder: Path) -> None:
    graph, x = load("unet", folder)
    for memory in ("48M", "6M"):
        plan = graph.compile(backend=backend, memory=memory, spill=folder)
        inputs = [np.zeros_like(x[:, :, 8 * step :]) for step in range(16)]
        times = [seconds(partial(plan.prepare, {"x": one})) for one in inputs]
        print(f"U-Net in {memory}: {statistics.median(times[1:]) * 1e3:.1f} ms to plan for a new size")


def chunks(backend: str, folder: Path) -> None:
    graph, x = load("vocoder", folder)
    plan, parts = graph.compile(backend=backend), np.split(x, x.shape[2] // FRAMES_A_CHUNK, axis=2)
    ((output, want),) = plan.run(x).items()

    def stream_all() -> list[np.ndarray]:
        stream = plan.stream(axis=2)
        return [stream.push(part)[output] for part in parts] + [stream.finish()[output]]

    require_close(np.concatenate(stream_all(), axis=2), want)
    print(f"Vocoder in chunks of {FRAMES_A_CHUNK} frames: {ratio(stream_all, partial(plan.run, x)):.2f}x the time")


def shifted_windows(backend: str, folder: Path) -> None:
    export(SwinUpscaler().eval(), torch.randn(1, 3, 64, 64), folder / "model.onnx", {"x": {2: "height", 3: "width"}})
    graph, small, large = (
        fovea.load(folder / "model.onnx"),
        torch.rand(1, 3, 256, 256).numpy(),
        torch.rand(1, 3, 1080, 1920).numpy(),
    )
    whole = graph.compile(backend=backend)
    ((output, want),) = whole.run(small).items()
    require_close(graph.compile(backend=backend, memory="16M", spill=folder).run(small)[output], want)
    times: list[float] = []

    def take_a_turn(done: float) -> None:
        """Untiled runs are spread through the long one, so that a machine's drift reaches both alike."""
        if done * TURNS >= len(times):
            times.append(seconds(partial(whole.run, small)))

    plan = graph.compile(backend=backend, memory="256M", spill=folder)
    out = {output: np.ones((1, 3, 2160, 3840), np.float32)}
    tiled = seconds(partial(plan.run, large, out=out, progress=take_a_turn)) - sum(times)
    untiled = statistics.mean(times)
    print(
        f"Shifted windows on 1920x1080 in 256M: {tiled:.1f} s with planning, and {untiled:.2f} s untiled at 256x256: "
        f"{tiled / large.size / (untiled / small.size):.2f}x the time a pixel, "
        f"{plan.report.recompute:.2f}x arithmetic, "
        f"{plan.report.disk_bytes >> 20} MiB of disk"
    )


BENCHMARKS = {
    benchmark.__name__: benchmark for benchmark in (budgets, microcontroller, planning, chunks, shifted_windows)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--only", choices=BENCHMARKS, nargs="+", default=list(BENCHMARKS))
    args = parser.parse_args()
    for name in args.only:
        torch.manual_seed(1)
        with tempfile.TemporaryDirectory() as folder:
            BENCHMARKS[name](args.backend, Path(folder))


if __name__ == "__main__":
    main()
