"""Models of one node, run by the command whole, in tiles and after a save, and by ONNX Runtime."""

import os
import subprocess

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

RANDOM = np.random.default_rng(0)


class Fed:
    """An input of the model, whose extents it leaves open. Other arrays are its weights."""

    def __init__(self, array):
        self.array = array


def noise(*shape):
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


def octets(*shape, dtype=np.uint8):
    return RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def declare(name, x):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim)


class Node:
    def __init__(self, folder, op, inputs, outputs=1, version=21, **attributes):
        names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
        given = dict(zip(names, inputs, strict=True))
        self.folder, self.path = folder, folder / "model.onnx"
        self.feeds = {name: x.array for name, x in given.items() if isinstance(x, Fed)}
        weights = [numpy_helper.from_array(np.asarray(x), n) for n, x in given.items() if n and n not in self.feeds]
        ports = [declare(name, x) for name, x in self.feeds.items()]
        results = [f"y{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
        self.outputs = [name for name in results if name]
        node = helper.make_node(op, names, results, **attributes)
        graph = helper.make_graph([node], op, ports, map(helper.make_empty_tensor_value_info, self.outputs), weights)
        opsets = [helper.make_opsetid(*pair) for pair in (("", version), ("com.microsoft", 1), ("ai.onnx.ml", 4))]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), self.path)

    def command(self, *options, path=None):
        arguments = [os.environ["FOVEA"], "run", path or self.path, *options]
        for name, x in self.feeds.items():
            np.save(self.folder / f"{name}.npy", x)
            arguments += ["-i", f"{name}={self.folder}/{name}.npy"]
        for name in self.outputs:
            arguments += ["-o", f"{name}={self.folder}/{name}.npy"]
        return subprocess.run(arguments, capture_output=True, text=True, check=False)

    def run(self, *options, path=None):
        done = self.command(*options, path=path)
        assert done.returncode == 0, done.stderr
        return [np.load(self.folder / f"{name}.npy") for name in self.outputs]

    def peer(self):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(self.path, options).run(None, self.feeds)

    def saved(self, results):
        model, path = onnx.load(self.path), self.folder / "saved.onnx"
        for value, y in zip(model.graph.output, results, strict=True):
            value.CopyFrom(declare(value.name, y))
        onnx.save(model, path)
        subprocess.run([os.environ["FOVEA"], "optimize", path, "-o", path], check=True)
        return path

    def assert_gives(self, wanted, *options, atol=2e-5, path=None):
        for got, want in zip(self.run(*options, path=path), wanted, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            np.testing.assert_allclose(np.float64(got), np.float64(want), rtol=1e-4, atol=atol)

    def assert_agrees(self, atol=2e-5):
        wanted = self.peer()
        self.assert_gives(wanted, atol=atol)
        self.assert_gives(wanted, atol=atol, path=self.saved(wanted))

    def assert_refused(self, part):
        done = self.command()
        assert done.returncode > 0
        assert part in done.stderr
