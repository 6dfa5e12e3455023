"""Bad input: the exit code, a message that names the cause, and no file changed."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from driver import call, convolutions, identity, node, noise, pixels, refusal, save_model, saved
from PIL import Image

RUN = "run model.onnx -i x.npy -o y.npy"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "Usage"),
        ("frobnicate", "frobnicate"),
        ("run", "MODEL"),
        ("run model.onnx -i x.npy", "-o"),
        ("info model.onnx other.onnx", "other.onnx"),
        ("info model.onnx --dot --json", "--dot"),
        ("info model.onnx --shape 1x3x", "1x3x"),
        ("backends --tile 8x8", "--tile"),
        ("tile model.onnx -o tiled.onnx", "--memory"),
        ("bench model.onnx --runs 0", "--runs"),
        ("field model.onnx --region 0-1", "0-1"),
        (f"{RUN} --mem 64M", "no option --mem"),
        (f"{RUN} --tile", "needs a value"),
        (f"{RUN} --tile 0x8", "0x8"),
        (f"{RUN} --tile 99999999999999999999x1", "--tile"),
        (f"{RUN} --memory 64Q", "64Q"),
        (f"{RUN} --memory -1", "-1"),
        (f"{RUN} --threads many", "many"),
        (f"{RUN} --precision fp8", "fp8"),
        (f"{RUN} --deviation 1,0,1", "zero"),
        (f"{RUN} --z-score --percentiles 1:99", "exclude"),
        (f"{RUN} --output-type byte", "byte"),
    ],
)
def test_wrong_usage(line, cause):
    assert cause in refusal(*line.split(), code=2)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run missing.onnx -i x.npy -o y.npy", "missing.onnx"),
        ("run x.npy -i x.npy -o y.npy", "x.npy"),
        ("run model.onnx -i missing.npy -o y.npy", "missing.npy"),
        ("run model.onnx -i model.onnx -o y.npy", "an input is a .npy"),
        ("run model.onnx -i . -o y.npy", "{name}"),
        ("run model.onnx -i /dev/zero -o y.npy", "not a regular file"),
        ("run model.onnx -o y.npy", "'x'"),
        ("run model.onnx -i x.npy -o missing/y.npy", "missing/y.npy"),
        ("run model.onnx -i x.npy -o y.bmp", "y.bmp"),
        ("run model.onnx -i x.npy -o y.jpg", "5 channels"),
        ("run model.onnx -i x.npy -o y.png", "5 channels"),
        ("run model.onnx -i x.npy -o y.png --argmax --output-type float32", "float32"),
        (f"{RUN} -i x=x.npy", "twice"),
        (f"{RUN} --backend abacus", "abacus"),
        (f"{RUN} --memory 16", "least"),
        (f"{RUN} --shape 1x3x8x8", "--shape"),
        (f"{RUN} --spill missing", "missing"),
        (f"{RUN} --mean 1,2", "--mean"),
        (f"{RUN} --argmax=4", "--argmax"),
        (f"{RUN} --region 0:1,0:5,0:2,0:99", "99"),
        ("field model.onnx --region 0:1,0:1,0:1,0:1", "--shape"),
        ("field model.onnx --output z", "'z'"),
        ("info model.onnx --shape z=1x3x8x8", "'x'"),
        ("tile model.onnx --tile 8x8 -o y.npy", "--shape"),
    ],
)
def test_refused_input(line, cause):
    convolutions()
    saved(noise(1, 3, 20, 20))
    Path("y.npy").write_text("earlier")
    assert cause in refusal(*line.split())


def test_a_wrong_shape_is_named_beside_the_declared_one():
    message = refusal("run", convolutions(), "-i", saved(noise(1, 4, 8, 8)), "-o", "y.npy")
    assert "1x4x8x8" in message
    assert "1x3x?x?" in message


def test_all_unknown_operators_are_named():
    model = save_model([node("Foo", "x", "a"), node("Bar", "a", "y")], {"x": [2]})
    message = refusal("run", model, "-i", saved(noise(2)), "-o", "y.npy")
    assert "Foo" in message
    assert "Bar" in message


@pytest.mark.parametrize("path", ["x.npy", "x.png", "x.jpg", "x.tif", "model.onnx"])
@pytest.mark.parametrize("kept", [0, 0.002, 0.5])
def test_truncated_files(path, kept):
    model, rgb = convolutions(), pixels(64, 64, 3)
    saved(rgb)
    tifffile.imwrite("x.tif", rgb)
    for image in ("x.png", "x.jpg"):
        Image.fromarray(rgb).save(image)
    whole = Path(path).read_bytes()
    Path(path).write_bytes(whole[: int(kept * len(whole))])
    assert path in refusal("run", model, "-i", "x.npy" if path == model else path, "-o", "y.npy")


def test_pages_of_different_sizes():
    tifffile.imwrite("x.tif", pixels(8, 8))
    tifffile.imwrite("x.tif", pixels(8, 9), append=True)
    assert "page 2" in refusal("run", identity(), "-i", "x.tif", "-o", "y.npy")


def test_values_that_would_be_lost():
    model = identity([2], np.int32)
    assert "float32" in refusal("run", model, "-i", saved(noise(2)), "-o", "y.npy")
    assert "4294967296" in refusal("run", model, "-i", saved(np.int64([1, 2**32])), "-o", "y.npy")
    assert "200" in refusal("run", identity([2], np.int8), "-i", saved(np.uint8([1, 200])), "-o", "y.npy")
    model = identity([2], np.int32)
    assert "300" in refusal("run", model, "-i", saved(np.int32([1, 300])), "-o", "y.npy", "--output-type", "uint8")


def test_several_outputs_need_names_and_places_of_their_own():
    model = save_model([node("Neg", "x", "a"), node("Abs", "x", "b")], {"x": [2]}, ["a", "b"])
    command = ["run", model, "-i", saved(noise(2))]
    assert "'a', 'b'" in refusal(*command, "-o", "y.npy")
    assert "two outputs" in refusal(*command, "-o", "a=y.npy", "-o", "b=./y.npy")
    assert "missing" in refusal(*command, "-o", "a=y.npy", "-o", "b=missing/y.pb")


def test_help_is_not_an_error():
    assert "field" in call("--help").stdout
    assert "--memory" in call("run", "--help").stdout
