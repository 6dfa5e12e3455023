"""Runs the command, and makes small models and data for it in the working directory."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
FOVEA = Path(os.environ.get("FOVEA", ROOT / "build/fovea")).resolve()
UPSCALE = ROOT / "examples/upscale"
IMAGE = [1, 3, "h", "w"]


def call(*args, code=0, **options):
    done = subprocess.run([FOVEA, *args], capture_output=True, text=True, errors="replace", **options)
    assert done.returncode == code, done.stderr
    return done


def measured(*args, code=0):
    """The finished command, and the most bytes that it had resident."""
    done = subprocess.run(["/usr/bin/time", "-f", "%M", FOVEA, *args], capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return done, int(done.stderr.split()[-1]) << 10


def report(*args):
    return json.loads(call(*args, "--json").stdout)


def folder_contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refusal(*args, code=1, **options):
    """The message of a command that must fail and change no file."""
    before = folder_contents()
    done = call(*args, code=code, **options)
    assert done.stdout == ""
    assert folder_contents() == before
    return done.stderr


def node(op, inputs, output, **attributes):
    return helper.make_node(op, inputs.split(), [output], output, **attributes)


def save_model(nodes, inputs, outputs=("y",), weights=None, dtype=np.float32):
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(name, element, shape) for name, shape in inputs.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(values, name) for name, values in (weights or {}).items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8), "model.onnx")
    return "model.onnx"


def identity(shape=IMAGE, dtype=np.float32):
    return save_model([node("Identity", "x", "y")], {"x": shape}, dtype=dtype)


def convolutions(shape=IMAGE):
    """Two padded 3x3 convolutions, from 3 channels through 8 to 5."""
    nodes = [
        node("Conv", "x a", "first", pads=[1] * 4),
        node("Relu", "first", "relu"),
        node("Conv", "relu b", "y", pads=[1] * 4),
    ]
    return save_model(nodes, {"x": shape}, weights={"a": noise(8, 3, 3, 3), "b": noise(5, 8, 3, 3)})


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


def pixels(*shape, dtype=np.uint8):
    return np.random.default_rng(shape).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def saved(array, path="x.npy"):
    np.save(path, array)
    return path


def run(model, source, *options):
    call("run", model, "-i", source, "-o", "y.npy", *options)
    return np.load("y.npy")


def expected(model, x):
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")  # without VNNI its 8-bit sums would saturate
    session = onnxruntime.InferenceSession(model, options)
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def assert_close(got, want):
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-5 * np.abs(want).max())
