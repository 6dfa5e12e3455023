"""Prints the error and the milliseconds, host to host, of ncnn on Vulkan: gpu_ncnn.py FOLDER fp32|fp16."""

import statistics
import sys
from pathlib import Path

import ncnn
import numpy as np
from engines import convert_for_ncnn, milliseconds, relative_error

RUNS = 20


def measure(folder: Path, precision: str) -> tuple[float, float]:
    if not (folder / "model.ncnn.bin").exists():
        convert_for_ncnn(folder)
    if ncnn.get_gpu_count() == 0:
        raise RuntimeError("ncnn finds no Vulkan device, and would use the CPU")
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    for option in ("fp16_packed", "fp16_storage", "fp16_arithmetic"):
        setattr(net.opt, f"use_{option}", precision == "fp16")
    if net.load_param(str(folder / "model.ncnn.param")) or net.load_model(str(folder / "model.ncnn.bin")):
        raise RuntimeError("ncnn cannot load the converted model")

    def run(x: np.ndarray) -> np.ndarray:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(x.squeeze(x.shape.index(1)) if 1 in x.shape else x).clone())
            return np.array(extractor.extract("out0")[1])

    x = np.load(folder / "input.npy")
    return relative_error(run(x), folder), statistics.median(milliseconds(run, x) for _ in range(RUNS))


if __name__ == "__main__":
    print(*measure(Path(sys.argv[1]), sys.argv[2]), flush=True)
