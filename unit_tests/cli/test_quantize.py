from pathlib import Path

import numpy as np
import pytest
from driver import call, convolutions, expected, measured, noise, pixels, refusal, report, saved
from PIL import Image


def distance(x):
    got, want = expected("int8.onnx", x), expected("model.onnx", x)
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def quantize(samples, *options):
    return "quantize", convolutions(), "-i", samples, "-o", "int8.onnx", *options


def folder_of(*pictures):
    Path("samples").mkdir()
    for index, picture in enumerate(pictures):
        Image.fromarray(picture).save(f"samples/{index}.png")
    return "samples"


def test_an_array_of_samples():
    x = noise(6, 3, 12, 12)
    told = report(*quantize(saved(np.float64(x)), "--float", "y"))
    assert [(layer["name"], layer["quantized"]) for layer in told["layers"]] == [("first", True), ("y", False)]
    assert told["outputs"][0]["error"] == pytest.approx(distance(x[:1]), rel=0.2)
    assert call(*quantize("x.npy")).stdout.splitlines()[1].split()[:4] == ["first", "Conv", "8", "bits"]


def test_a_folder_is_read_as_a_run_reads_it():
    pictures = [pixels(10 + i, 14, 3) for i in range(3)]
    call(*quantize(folder_of(*pictures), "--mean", "0.5", "--deviation", "0.01"))
    assert distance((np.float32(pictures[0]) / 255 - 0.5).transpose(2, 0, 1)[None] * 100) < 0.03


@pytest.mark.measures_memory
def test_calibration_keeps_to_a_budget():
    _, resident = measured(*quantize(saved(noise(1, 3, 700, 700)), "--memory", "2M", "--calibration", "minmax"))
    assert resident < 40 << 20  # whole, its tensors take over 90 MiB


def test_bad_samples_are_refused():
    assert "constant" in refusal(*quantize(folder_of(*[np.full((8, 8, 3), 9, np.uint8)] * 2), "--mean", "0.1,0.2,0.3"))
    saved(np.full((3, 8, 8), np.inf, np.float32), "samples/wild.npy")
    assert "wild.npy: sample 0 gives input 'x' a value that is not finite" in refusal(*quantize("samples"))
    Path("none").mkdir()
    assert "none" in refusal(*quantize("none"))
    assert "are empty" in refusal(*quantize(saved(noise(0, 3, 8, 8))))
    assert "with -i" in refusal("quantize", "model.onnx", "-o", "int8.onnx", code=2)
