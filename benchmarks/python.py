"""Measures the Python package: the overhead of a call, and two Dask workers against one process with two threads.

usage: PYTHONPATH=build/python python benchmarks/python.py [call] [upscaler] [unet] [--size EDGE] [--chunk EDGE]
"""

import argparse
import statistics
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import dask.array as da
import fovea
import fovea.dask
import numpy as np
from distributed import Client, LocalCluster, wait
from fovea import layers, ops


def upscaler() -> fovea.Graph:
    return fovea.load(Path(__file__).parents[1] / "examples/upscale/upscaler.onnx")


def unet() -> fovea.Graph:
    """Three levels of 32, 64 and 128 channels, with instance normalisation after each convolution."""

    def block(x: fovea.Tensor, channels: int) -> fovea.Tensor:
        for _ in range(2):
            x = ops.Relu(layers.instance_norm(layers.conv(x, channels, kernel_shape=[3, 3], pads=[1, 1, 1, 1])))
        return x

    graph = fovea.Graph()
    x, skips = graph.input("x", [1, 3, None, None]), []
    for channels in 32, 64:
        skips.append(block(x, channels))
        x = ops.MaxPool(skips[-1], kernel_shape=[2, 2], strides=[2, 2])
    x = block(x, 128)
    for channels in 64, 32:
        raised = layers.conv_transpose(x, channels, kernel_shape=[2, 2], strides=[2, 2])
        x = block(ops.Concat(skips.pop(), raised, axis=1), channels)
    graph.output("y", layers.conv(x, 2, kernel_shape=[1, 1]))
    graph.fill()
    return graph


def measure_call() -> None:
    """The whole call on a graph that does next to nothing, which bounds Python's part of it."""
    graph = fovea.Graph()
    graph.output("y", ops.Relu(graph.input("x", [1, 1, 1, 1])))
    plan, inputs = graph.compile(), {"x": np.ones((1, 1, 1, 1), np.float32)}
    outputs = plan.run(inputs)
    for label, call in ("a new array", lambda: plan.run(inputs)), ("a given array", lambda: plan.run(inputs, outputs)):
        seconds = statistics.median(timeit.repeat(call, number=5000, repeat=9)) / 5000
        print(f"call, into {label}: {seconds * 1e6:.1f} us")


def seconds_of(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def measure_cluster(name: str, graph: fovea.Graph, size: int, chunk: int, runs: int) -> None:
    """Each side starts with the image in its own memory, plans and compiles, and ends with the result there."""
    image = np.random.default_rng(0).random((1, 3, size, size), np.float32)
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        source = da.random.default_rng(0).random(image.shape, np.float32, chunks=(1, 3, chunk, chunk)).persist()
        client.run(exec, "import fovea.dask")
        wait(source)

        def distribute() -> None:
            fresh = graph.clone()
            fresh.nodes[-1].name = f"run {time.time()}"  # a new model, so that the workers compile it
            wait(fovea.dask.apply(fresh, source).persist())

        ways: list[Callable[[], object]] = [
            lambda: graph.compile(threads=2).run(image),
            lambda: graph.compile(threads=2, tile=(chunk, chunk)).run(image),
            distribute,
        ]
        rounds = [[seconds_of(way) for way in ways] for _ in range(runs)]
    plain, tiled, workers = map(statistics.median, zip(*rounds, strict=True))
    print(f"{name}, {size}x{size} in chunks of {chunk}: one process {plain:.2f} s, or {tiled:.2f} s in those tiles")
    print(f"    two workers {workers:.2f} s, {workers / min(plain, tiled):.2f}x the quicker")


def main() -> None:
    models = {"upscaler": (upscaler, 3072, 512), "unet": (unet, 1536, 768)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["call", *models], help="call, upscaler or unet; by default all")
    parser.add_argument("--size", type=int, help="the edge of the image")
    parser.add_argument("--chunk", type=int, help="the edge of a chunk, and of one process's tile")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    for part in arguments.parts:
        if part == "call":
            measure_call()
        else:
            make, size, chunk = models[part]
            measure_cluster(part, make(), arguments.size or size, arguments.chunk or chunk, arguments.runs)


if __name__ == "__main__":
    main()
