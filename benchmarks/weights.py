"""Times a model with over 2 GiB of weights in 256 MiB of resident memory, beside the same run with no bound.

The model is 33 blocks of two products, 1024 wide and 8192 within, as in a transformer. Its file is cached."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

MIB = 1 << 20
BLOCKS, WIDTH, INNER = 33, 1024, 8192
BOUNDS = ["--memory", "48M", "--weight-memory", "192M"]


def write_model(folder: Path) -> None:
    """One block is in memory at a time."""
    values = np.random.default_rng(0).standard_normal(WIDTH * INNER, np.float32)
    nodes, weights = [], []
    with (folder / "weights.data").open("wb") as data:
        for i in range(BLOCKS):
            for name, shape in (f"up{i}", (WIDTH, INNER)), (f"down{i}", (INNER, WIDTH)):
                tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=shape, data_location="EXTERNAL")
                for key, value in ("location", "weights.data"), ("offset", data.tell()), ("length", values.nbytes):
                    tensor.external_data.add(key=key, value=str(value))
                (np.roll(values, i) * np.float32(0.5 * shape[0] ** -0.5)).tofile(data)
                weights.append(tensor)
            nodes += [
                helper.make_node("MatMul", [f"x{i}", f"up{i}"], [f"wide{i}"]),
                helper.make_node("Relu", [f"wide{i}"], [f"gated{i}"]),
                helper.make_node("MatMul", [f"gated{i}", f"down{i}"], [f"change{i}"]),
                helper.make_node("Add", [f"x{i}", f"change{i}"], [f"x{i + 1}"]),
            ]
        os.fsync(data.fileno())
    x, y = (helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, ["rows", WIDTH]) for i in (0, BLOCKS))
    graph = helper.make_graph(nodes, "blocks", [x], [y], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), folder / "model.onnx")


def run(args: argparse.Namespace, folder: Path, output: str, options: list[str]) -> dict[str, float]:
    files: list[Path | str] = [folder / "model.onnx", "-i", folder / "x.npy", "-o", folder / output]
    command: list[Path | str] = [args.fovea, "run", *files, "--threads", str(args.threads), "--json", *options]
    done = subprocess.run(["/usr/bin/time", "-f", "%M %e %U %S", *command], capture_output=True, text=True, check=True)
    kibibytes, seconds, user, system = map(float, done.stderr.split()[-4:])
    figures = {"resident MiB": kibibytes / 1024, "command s": seconds, "processor s": user + system}
    return figures | {"run s": json.loads(done.stdout)["run_ms"] / 1000}


def compare(args: argparse.Namespace, folder: Path, rows: int) -> None:
    np.save(folder / "x.npy", np.random.default_rng(1).standard_normal((rows, WIDTH), np.float32))
    pairs = [(run(args, folder, "free.npy", []), run(args, folder, "bound.npy", BOUNDS)) for _ in range(args.rounds)]
    want = np.load(folder / "free.npy")  # a packed product adds a great depth in parts, so the last bits differ
    np.testing.assert_allclose(np.load(folder / "bound.npy"), want, rtol=0, atol=1e-5 * np.abs(want).max())
    for key in pairs[0][0]:
        free, bound = (statistics.median(pair[side][key] for pair in pairs) for side in (0, 1))
        print(f"| {rows} | {key} | {free:.2f} | {bound:.2f} | {bound / free:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[64, 256], help="of the input: tokens, say")
    parser.add_argument("--rounds", type=int, default=5, help="each figure is the median of so many")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--fovea", type=Path, default=Path("build/fovea"))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.fovea.parent) as name:
        write_model(folder := Path(name))
        print(f"{(folder / 'weights.data').stat().st_size // MIB} MiB of weights; the bounds are {' '.join(BOUNDS)}.")
        print("The command includes loading and packing. Its run alone includes reading the file only in the bounds.\n")
        print("| Rows | Figure | No bound | Bounded | Ratio |\n|--:|---|--:|--:|--:|")
        for rows in args.rows:
            compare(args, folder, rows)


if __name__ == "__main__":
    main()
