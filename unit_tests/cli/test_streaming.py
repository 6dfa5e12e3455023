"""Images that are larger than the budget, and runs that are cut short."""

import os
import pty
import resource
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile
from driver import FOVEA, UPSCALE, folder_contents, identity, measured, node, pixels, refusal, report, save_model
from PIL import Image


def negation():
    return save_model([node("Sub", "one x", "y")], {"x": [1, 3, "h", "w"]}, weights={"one": np.float32([1])})


@pytest.mark.parametrize(("source", "target"), [("x.png", "y.tif"), ("x.tif", "y.png")])
@pytest.mark.measures_memory
def test_no_image_is_held_whole(source, target):
    rgb = pixels(3500, 4000, 3)
    if source == "x.png":
        Image.fromarray(rgb).save(source, compress_level=0)
    else:
        tifffile.imwrite(source, rgb, compression="zlib", compressionargs={"level": 0}, rowsperstrip=len(rgb))
    _, resident = measured("run", negation(), "-i", source, "-o", target, "--memory", "2M", "--output-type", "uint8")
    assert resident < 34 << 20 < rgb.nbytes
    assert np.array_equal(Image.open(target), 255 - rgb)
    assert {path.name for path in Path().iterdir()} == {"model.onnx", source, target}


def test_info_counts_the_disk_that_images_need():
    Image.new("RGB", (2000, 1000)).save("x.png")
    plan = report("info", negation(), "-i", "x.png", "-o", "y.png", "--memory", "1M")["plan"]
    assert plan["disk_bytes"] == 2 * 2000 * 1000 * 3
    assert not Path("y.png").exists()


def test_a_png_from_one_sweep_needs_no_disk():
    Image.new("RGB", (200, 6000)).save("x.png")
    info = report("info", UPSCALE / "upscaler.onnx", "-i", "x.png", "-o", "y.png", "--memory", "32M")
    assert [(stage["strips"], stage["axis"]) for stage in info["stages"]] == [(1, 2)]
    assert info["plan"]["disk_bytes"] == 0


def test_a_large_image_is_refused_without_a_place_to_spill():
    Image.new("RGB", (2000, 1000)).save("x.png")
    assert "temporary file" in refusal("run", identity(), "-i", "x.png", "-o", "y.npy", "--memory", "1M", "--no-spill")


def test_a_pb_output_over_the_budget_is_refused():
    Image.new("RGB", (1000, 1000)).save("x.png")
    assert "use .npy" in refusal("run", identity(), "-i", "x.png", "-o", "y.pb", "--memory", "1M")


def test_a_progressive_jpeg_over_the_budget_is_refused_with_the_least_that_would_do():
    Image.new("RGB", (2000, 2000)).save("x.jpg", progressive=True)
    command = ["run", negation(), "-i", "x.jpg", "-o", "y.png", "--memory"]
    assert "--memory 12M" in refusal(*command, "1M")
    assert report(*command, "12M")["peak_bytes"] <= 12 << 20


@pytest.mark.parametrize("target", ["y.npy", "y.pb", "y.png", "y.tif"])
def test_a_full_disk_leaves_the_earlier_output(target):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10000, 10000))

    Image.fromarray(pixels(100, 100, 3)).save("x.png")
    Path(target).write_text("earlier")
    message = refusal("run", negation(), "-i", "x.png", "-o", target, preexec_fn=limit_file_size)
    assert target in message
    assert "File too large" in message


def test_a_terminal_shows_progress_and_ctrl_c_leaves_nothing():
    Image.new("L", (5000, 5000)).save("x.png")
    Path("y.png").write_text("earlier")
    before = folder_contents()
    screen, terminal = pty.openpty()
    command = [
        FOVEA,
        "run",
        UPSCALE / "upscaler.onnx",
        "-i",
        "x.png",
        "-o",
        "y.png",
        "--memory",
        "4M",
        "--threads",
        "1",
    ]
    with subprocess.Popen(
        command, stderr=terminal, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        os.close(terminal)
        shown = b""
        while b" left" not in shown.partition(b"Running [")[2]:
            shown += os.read(screen, 1000)
        process.send_signal(signal.SIGINT)
    os.close(screen)
    assert process.returncode == -signal.SIGINT
    assert folder_contents() == before
