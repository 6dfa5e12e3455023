"""fovea run, on arrays."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from driver import (
    assert_close,
    call,
    convolutions,
    expected,
    identity,
    node,
    noise,
    pixels,
    report,
    run,
    save_model,
    saved,
)
from onnx import helper, numpy_helper


@pytest.mark.parametrize("options", [(), ("--tile", "7x9"), ("--memory", "48K"), ("--memory=48KiB", "--no-spill")])
def test_agrees_with_onnx_runtime(options):
    model, x = convolutions(), noise(1, 3, 40, 50)
    assert_close(run(model, saved(x), *options), expected(model, x))


def test_reports_the_plan():
    result = report("run", convolutions(), "-i", saved(noise(1, 3, 40, 50)), "-o", "y.npy", "--tile", "20x25")
    assert result["tiles"] >= 4
    assert result["peak_bytes"] > 0
    assert 1 <= result["recompute"] < 1.5
    assert list(result["placement"]) == ["cpu"]


def test_computes_one_region():
    model, x = convolutions(), noise(1, 3, 20, 30)
    assert_close(run(model, saved(x), "--region", "0:1,1:4,0:5,27:30"), expected(model, x)[:, 1:4, :5, 27:])


@pytest.mark.parametrize("x", [noise(2, 3), np.float32(7), noise(0, 4)], ids=["matrix", "scalar", "empty"])
def test_pb_files(x):
    onnx.save_tensor(numpy_helper.from_array(np.asarray(x)), "x.pb")
    call("run", save_model([node("Neg", "x", "y")], {"x": x.shape}), "-i", "x.pb", "-o", "y.pb")
    tensor = onnx.load_tensor("y.pb")
    assert tensor.name == "y"
    np.testing.assert_array_equal(numpy_helper.to_array(tensor), -x, strict=True)


def test_output_whose_shape_only_a_run_can_tell():
    x = np.array([[0, 2], [3, 0]], np.float32)
    y = run(save_model([node("NonZero", "x", "y")], {"x": [2, 2]}), saved(x), "--output-type", "uint8")
    np.testing.assert_array_equal(y, np.array(x.nonzero(), np.uint8), strict=True)


def test_the_longest_name_wins_and_paths_may_hold_anything():
    a, b, awkward = noise(3), noise(4)[:3], 'out "1"\n='
    nodes = [helper.make_node("Sub", ["a", "a=b"], [awkward]), helper.make_node("Add", ["a", "a=b"], ["unwanted"])]
    model = save_model(nodes, {"a": [3], "a=b": [3]}, ["unwanted", awkward])
    Path(saved(a)).rename("é x=1.NPY")
    call("run", model, "-i", "a=é x=1.NPY", f"a=b={saved(b)}", "-o", f"{awkward}=y=.NPY")
    assert_close(np.load("y=.NPY"), a - b)


def test_integers_keep_their_values_unless_a_range_is_given():
    x = pixels(1, 3, 9, 11, dtype=np.uint16)
    assert "converting uint16 to float32" in call("run", identity(), "-i", saved(x), "-o", "y.npy").stderr
    assert_close(np.load("y.npy"), x)
    assert_close(run(identity(), "x.npy", "--range", "-1:1"), x / 65535 * 2 - 1)


def test_large_integers_convert_exactly():
    x = np.array([2**62 + 1, 5], np.uint64)
    np.testing.assert_array_equal(run(identity([2], np.int64), saved(x)), x.astype(np.int64), strict=True)


def test_reals_round_and_saturate():
    x = np.array([-3, 0.4, 0.6, 254.7, 300, np.nan], np.float32)
    assert run(identity([6]), saved(x), "--output-type", "uint8").tolist() == [0, 0, 1, 255, 255, 0]


@pytest.mark.parametrize(("option", "axis"), [("--argmax", 1), ("--argmax=-1", 3)])
def test_argmax(option, axis):
    x = noise(1, 3, 20, 30)
    y = run(identity(), saved(x), option, "--output-type", "uint8", "--tile", "8x8")
    np.testing.assert_array_equal(y, x.argmax(axis).astype(np.uint8), strict=True)


@pytest.mark.parametrize("size", [(21, 30), (3, 1), (16, 8)])
@pytest.mark.parametrize("options", [(), ("--tile", "5x6")])
def test_pads_by_mirroring_and_crops_back(size, options):
    nodes = [
        node("AveragePool", "x", "small", kernel_shape=[8, 8], strides=[8, 8]),
        helper.make_node("Resize", ["small", "", "eight"], ["large"]),
        node("Add", "x large", "sum"),
        helper.make_node("Resize", ["sum", "", "two"], ["y"]),
    ]
    weights = {"eight": np.float32([1, 1, 8, 8]), "two": np.float32([1, 1, 2, 2])}
    model, x = save_model(nodes, {"x": [1, 3, "h", "w"]}, weights=weights), noise(1, 3, *size)
    padded = np.pad(x, [(0, 0), (0, 0), *[(0, -extent % 8) for extent in size]], "reflect")
    want = expected(model, padded)[:, :, : 2 * size[0], : 2 * size[1]]
    assert_close(run(model, saved(x), "--pad", "8", *options), want)
    assert_close(run(model, "x.npy", *options), want)


def test_padding_crops_an_unpadded_convolution_to_its_own_result():
    model = save_model([node("Conv", "x w", "y")], {"x": [1, 3, "h", "w"]}, weights={"w": noise(2, 3, 5, 5)})
    x = noise(1, 3, 19, 26)
    assert_close(run(model, saved(x), "--pad", "16"), expected(model, x))


def test_padding_is_announced_and_can_be_forbidden():
    nodes = [node("SpaceToDepth", "x", "deep", blocksize=4), node("DepthToSpace", "deep", "y", blocksize=4)]
    model, x = save_model(nodes, {"x": [1, 3, "h", "w"]}), noise(1, 3, 19, 26)
    assert "padding the input to 1x3x20x28" in call("run", model, "-i", saved(x), "-o", "y.npy", "--argmax").stderr
    np.testing.assert_array_equal(np.load("y.npy"), x.argmax(1))
    assert_close(run(model, "x.npy", "--region", "0:1,0:3,15:19,20:26"), x[..., 15:, 20:])
    assert report("info", model, "--shape", "1x3x19x26", "--memory", "1M")["outputs"][0]["shape"] == [1, 3, 19, 26]
    assert report("info", model, "-i", "x.npy")["calls_for"] == "tiles"
    call("tile", model, "--shape", "1x3x19x26", "--tile", "8", "-o", "tiled.onnx")
    assert_close(expected("tiled.onnx", x), x)
    assert "SpaceToDepth" in call("run", model, "-i", "x.npy", "-o", "z.npy", "--pad", "1", code=1).stderr
