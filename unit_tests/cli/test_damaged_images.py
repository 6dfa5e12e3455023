"""Images that have lost pixels, and small files that claim a great many."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from driver import assert_close, call, identity, measured, node, noise, pixels, refusal, run, save_model
from pictures import chunk, overwrite, picture, planes, retag, save_png
from PIL import Image


def refused(path, *options):
    return refusal("run", identity(), "-i", path, "-o", "y.npy", *options)


@pytest.mark.parametrize(
    ("mode", "compression"), [("RGB", "jpeg"), ("1", "group4"), ("1", "group3"), ("RGB", "tiff_adobe_deflate")]
)
def test_a_damaged_strip_of_a_tiff_is_refused(mode, compression):
    picture(mode).save("x.tif", compression=compression)
    with tifffile.TiffFile("x.tif") as file:
        (start,), (length,) = file.pages[0].dataoffsets, file.pages[0].databytecounts
    assert "damaged" in refused(overwrite("x.tif", start + length // 2, b"\xff\xd9" + bytes(length // 4)))


def test_a_tiff_that_has_lost_its_palette_is_not_taken_as_grey():
    picture("P").save("x.tif")
    with tifffile.TiffFile("x.tif") as file:
        entry = file.pages[0].tags["ColorMap"].offset
    assert "damaged" in refused(overwrite("x.tif", entry + 8, struct.pack("<I", 1 << 20)))


def test_a_stack_that_ends_early_is_refused():
    for _ in range(4):
        tifffile.imwrite("x.tif", pixels(20, 20), append=True, metadata=None)
    with tifffile.TiffFile("x.tif") as file:
        third = file.pages[2].offset
    Path("x.tif").write_bytes(Path("x.tif").read_bytes()[:third])
    assert "damaged" in refused("x.tif")


def test_a_changed_byte_of_a_png_is_refused_unless_it_is_in_a_comment():
    row, spoilt = bytes([0, 1, 2, 3]), b"\0\0\0\0"
    assert "IDAT" in refused(overwrite(save_png(1, 1, row), 49, b"\x07"))
    assert "tRNS" in refused(save_png(1, 1, row, extra=chunk(b"tRNS", bytes(6))[:-4] + spoilt))
    commented = save_png(1, 1, row, extra=chunk(b"tEXt", b"a\0b")[:-4] + spoilt)
    assert_close(run(identity(), commented), planes(np.uint8([[[1, 2, 3]]])))


def test_a_png_with_too_few_rows_is_refused():
    assert "Not enough image data" in refused(save_png(1, 9, bytes(8)))


def test_a_jpeg_with_a_hole_is_refused():
    picture().save("x.jpg")
    whole = Path("x.jpg").read_bytes()
    Path("x.jpg").write_bytes(whole[:-400] + whole[-2:])
    assert "Corrupt" in refused("x.jpg")


def test_bytes_left_over_in_a_jpeg_get_a_notice():
    picture().save("x.jpg")
    whole = Path("x.jpg").read_bytes()
    assert "damaged" not in call("run", identity(), "-i", "x.jpg", "-o", "clean.npy").stderr
    Path("x.jpg").write_bytes(whole[:-2] + bytes(100) + whole[-2:])
    assert "may be damaged" in call("run", identity(), "-i", "x.jpg", "-o", "y.npy").stderr
    np.testing.assert_array_equal(np.load("y.npy"), np.load("clean.npy"))


def jpeg_that_claims(side, **options):
    Image.new("RGB", (8, 8)).save("x.jpg", **options)
    frame = Path("x.jpg").read_bytes().index(b"\xff\xc2" if options else b"\xff\xc0")
    return overwrite("x.jpg", frame + 5, struct.pack(">HH", side, side))


def tiff_that_claims(options, **tags):
    tifffile.imwrite("x.tif", pixels(16, 16), compression="zlib", **options)
    return retag("x.tif", **tags)


def test_the_limit_of_jpeg_is_named():
    assert "65500" in refused(jpeg_that_claims(65535))


def test_a_jpeg_of_endless_scans_is_refused():
    Image.new("L", (8, 8)).save("x.jpg", progressive=True)
    whole = Path("x.jpg").read_bytes()
    first = whole.index(b"\xff\xda")
    scan = bytearray(whole[first : whole.index(b"\xff\xc4", first)])
    scan[9] = 0  # all bits at once, which may be repeated
    Path("x.jpg").write_bytes(whole[:first] + 1000 * scan + whole[-2:])
    assert "scans" in refused("x.jpg")


@pytest.mark.parametrize(
    "save",
    [
        lambda: save_png(50000, 50000, bytes(9)),
        lambda: save_png(2**31 - 1, 1, bytes(9), bits=16, interlaced=True),
        lambda: jpeg_that_claims(65000),
        lambda: jpeg_that_claims(13000, progressive=True),
        lambda: tiff_that_claims({}, ImageWidth=60000, ImageLength=60000, RowsPerStrip=60000),
        lambda: tiff_that_claims({"tile": (16, 16)}, TileWidth=40000, TileLength=40000),
    ],
    ids=["png", "wide png", "jpeg", "progressive jpeg", "tiff", "tiff tile"],
)
@pytest.mark.parametrize("command", [("run", "-o", "y.npy"), ("bench",)], ids=["run", "bench"])
@pytest.mark.measures_memory
def test_a_small_file_that_claims_gigabytes_is_refused(save, command):
    done, resident = measured(command[0], identity(), "-i", save(), *command[1:], code=1)
    assert "--memory" in done.stderr
    assert resident < 100 << 20


def test_a_blank_image_is_planned_in_a_budget_unless_one_is_given():
    Image.new("1", (6000, 6000)).save("x.png")
    nodes = [node("Conv", "x a", "wide"), node("Softmax", "wide", "soft", axis=1), node("Conv", "soft b", "y")]
    model = save_model(nodes, {"x": [1, 1, "h", "w"]}, weights={"a": noise(16, 1, 1, 1), "b": noise(1, 16, 1, 1)})
    command = ["info", model, "-i", "x.png", "-o", "y.png"]
    done = call(*command)
    assert "--memory 512M" in done.stderr
    assert done.stdout == call(*command, "--memory", "512M").stdout
    assert "--memory" not in call(*command, "--memory", "8G").stderr


@pytest.mark.measures_memory
def test_the_comments_of_a_png_are_not_unpacked():
    comment = chunk(b"zTXt", b"a\0\0" + zlib.compress(b"a" * (7 << 20)))
    _, resident = measured("run", identity(), "-i", save_png(1, 1, bytes(4), extra=40 * comment), "-o", "y.npy")
    assert resident < 100 << 20
