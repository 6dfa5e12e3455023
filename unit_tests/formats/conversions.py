"""Runs the command from file to file, through models that change little."""

import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

FOVEA = Path(os.environ.get("FOVEA", Path(__file__).parents[2] / "build/fovea")).resolve()


def model(channels=1, axes=2, scale=1, dtype=np.float32, outputs=None):
    """Repeats each element `scale` times along each axis. With `outputs`, gives that many of the channels in turn."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    values = {"scales": np.float32([1, 1] + [scale] * axes), "picks": np.arange(outputs or 0) % channels}
    if outputs:
        node = helper.make_node("Gather", ["x", "picks"], ["y"], axis=1)
    elif scale != 1:
        node = helper.make_node("Resize", ["x", "", "scales"], ["y"], mode="nearest")
    else:
        node = helper.make_node("Identity", ["x"], ["y"])
    x = helper.make_tensor_value_info("x", element, ["n", channels, *"dhw"[-axes:]])
    weights = [numpy_helper.from_array(values[name], name) for name in node.input if name in values]
    graph = helper.make_graph([node], "test", [x], [onnx.ValueInfoProto(name="y")], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8), "model.onnx")
    return "model.onnx"


def pixels(*shape, dtype=np.float32, top=250):
    return np.random.default_rng(shape).integers(1, top, shape).astype(dtype)


def convert(network, source, target, *options, code=0, **settings):
    command = [FOVEA, "run", network, "-i", source, "-o", target, *options]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", **settings)
    assert done.returncode == code, done.stderr
    return done.stderr if code else target


def seen(network, source, *options):
    """The tensor that the model gets."""
    return np.load(convert(network, source, "y.npy", *options))


def refusal(network, source, *options, target="refused.npy", **settings):
    """The message of a run that must fail and leave nothing."""
    before = set(Path().rglob("*"))
    message = convert(network, source, target, *options, code=1, **settings)
    assert set(Path().rglob("*")) == before
    return message


def on_a_full_disk(network, source, target):
    return refusal(
        network, source, target=target, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
    )


def cut(path, kept=0.6):
    whole = Path(path).read_bytes()
    Path(path).write_bytes(whole[: int(kept * len(whole))])
    return path


def overwrite(path, offset, replacement):
    with Path(path).open("r+b") as file:
        file.seek(offset)
        file.write(replacement)
    return path


def assert_same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)
