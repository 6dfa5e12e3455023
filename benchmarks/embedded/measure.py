#!/usr/bin/env python3
"""Measures the RAM and the code of exported programs, and runs each on a Cortex-M4 in QEMU.

Each network is quantised, given 8-bit ports as MLPerf Tiny's models have, and exported twice: in its budget, and in the
least in which nothing is computed twice. An image arrives by rows, so it lies nowhere but in the arena. Code is all
that the export adds to a program's flash besides the weights, what it takes from the C library included. The last two
columns are millions of instructions for one inference, with the DSP kernels and without.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from tiny_networks import NETWORKS

ROOT = Path(__file__).resolve().parents[2]
BOARD = ROOT / "examples/cortex_m"
COMPILE = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-Os", "-ffunction-sections"]
LINK = ["-lm", "--specs=nano.specs", "-Wl,--gc-sections"]
QEMU = ["qemu-system-arm", "-machine", "mps2-an386", "-nodefaults", "-display", "none", "-semihosting", "-kernel"]

# The arenas of TensorFlow Lite Micro, and the budgets here.
RIVAL = {"Keywords": 24272, "Visual wake words": 103680, "ResNet-8": 55984, "Autoencoder": 3984}
BUDGETS = {name: size // 2 for name, size in RIVAL.items()} | {"Autoencoder": 3984, "MobileNetV2": 32 << 10}


def output_of(*command: object, check: bool = True) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if check and done.returncode:
        sys.exit(f"{command[0]} failed: {done.stdout}{done.stderr}")
    return done.stdout if check else done.stderr


def with_byte_ports(model: onnx.ModelProto) -> onnx.ModelProto:
    """Takes away the first QuantizeLinear and the last DequantizeLinear, or quantises the shares of a Softmax."""
    graph = model.graph
    first = next(node for node in graph.node if node.op_type == "QuantizeLinear")
    last = next(node for node in graph.node if graph.output[0].name in node.output)
    for node in first, last:
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            node.CopyFrom(helper.make_node("Identity", node.input[:1], node.output))
    if last.op_type != "Identity":
        graph.initializer.append(numpy_helper.from_array(np.array(1 / 256, np.float32), "step"))
        graph.initializer.append(numpy_helper.from_array(np.array(-128, np.int8), "zero"))
        graph.node.append(helper.make_node("QuantizeLinear", [last.output[0], "step", "zero"], ["bytes"]))
        graph.output[0].name = "bytes"
    for port in graph.input[0], graph.output[0]:
        port.type.tensor_type.elem_type = onnx.TensorProto.INT8
    del graph.value_info[:]
    return model


def quantised(fovea: str, model: onnx.ModelProto, folder: Path) -> Path:
    shape = [extent.dim_value for extent in model.graph.input[0].type.tensor_type.shape.dim]
    onnx.save(model, folder / "float.onnx")
    np.save(folder / "samples.npy", np.random.default_rng(1).standard_normal((4, *shape[1:]), np.float32))
    path = folder / "int8.onnx"
    output_of(fovea, "quantize", folder / "float.onnx", "-i", folder / "samples.npy", "-o", path)
    onnx.save(with_byte_ports(onnx.load(path)), path)
    return path


def instructions(folder: Path, *flags: str) -> str:
    """Millions of them, in a self-test that must give the cpu backend's very bytes."""
    sources = [*folder.glob("*.c"), BOARD / "board.c", Path(__file__).with_name("count.c")]
    board = ["--specs=rdimon.specs", "-T", BOARD / "board.ld", "-Dmain=self_test"]
    output_of(*COMPILE, *flags, *sources, *board, *LINK, "-o", folder / "self_test")
    verdict, count = output_of(*QEMU, folder / "self_test", "-icount", "shift=0").splitlines()
    if not verdict.endswith(" 0 within rounding, 0 wrong"):
        sys.exit(f"the results differ from the cpu backend's: {verdict}")
    return f"{int(count.split()[0]) / 1000:.1f}"


def measure(export: list[object], budget: object, folder: Path) -> list[str]:
    report = json.loads(output_of(*export, "-o", folder, "--memory", budget, "--json"))
    entry = "model_run_rows" if "--rows" in export else "model_run"
    sources = folder / "model.c", folder / "model_kernels.c"
    output_of(*COMPILE, *sources, *LINK, "-nostartfiles", "-e", entry, "-o", folder / "alone")
    text, data, bss = map(int, output_of("arm-none-eabi-size", folder / "alone").splitlines()[1].split()[:3])
    sizes = report["arena_bytes"], data + bss, text + data - report["weight_bytes"], report["weight_bytes"]
    return [*(f"{size:,}" for size in sizes), instructions(folder), instructions(folder, "-DMODEL_PORTABLE")]


def tightest(export: list[object], folder: Path) -> int:
    """The least budget, in whole KiB, in which nothing is computed twice."""
    (least,) = re.findall(r"would do is (\d+)K", output_of(*export, "-o", folder, "--memory", 1, check=False))
    budget = int(least) << 10
    while json.loads(output_of(*export, "-o", folder, "--memory", budget, "--json"))["recompute"] > 1.005:
        budget += 1 << 10
    return budget


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fovea", default=str(ROOT / "build/fovea"))
    parser.add_argument("--only", default="", help="a part of a network's name")
    parser.add_argument("--keep", help="a folder to leave the exports in")
    args = parser.parse_args()
    print("| Network | TFLM's arena | Budget | Arena | All static RAM | Code | Weights | DSP | Portable |")
    print("|---" * 9 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in (name for name in NETWORKS if args.only in name):
            (folder := Path(args.keep or scratch, name)).mkdir(parents=True, exist_ok=True)
            model = NETWORKS[name]()
            is_image = len(model.graph.input[0].type.tensor_type.shape.dim) == 4
            export: list[object] = [args.fovea, "export", quantised(args.fovea, model, folder), *["--rows"] * is_image]
            tight = tightest(export, folder / "trial")
            rival = f"{RIVAL[name]:,}" if name in RIVAL else ""
            rows = [name, rival, f"{BUDGETS[name]:,}"], ["", "", f"{tight:,}"]
            for cells, budget in zip(rows, (BUDGETS[name], tight), strict=True):
                print("|", " | ".join(cells + measure(export, budget, folder / str(budget))), "|", flush=True)


if __name__ == "__main__":
    main()
