"""fovea run, on images. A model that copies its input shows what was read."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from driver import UPSCALE, assert_close, call, identity, noise, pixels, run, saved
from PIL import Image, ImageOps

HEIGHT, WIDTH = 37, 45
ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]


def planes(image):
    """An image as a model sees it."""
    values = np.atleast_3d(image)
    return values.transpose(2, 0, 1)[None] / np.iinfo(values.dtype).max


def picture(mode="RGB"):
    image = Image.fromarray(pixels(HEIGHT, WIDTH, 4))
    return image if mode == "RGBA" else image.convert(mode) if mode == "LA" else image.convert("RGB").convert(mode)


def save_interlaced_png(path, rgb):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    passes = [rgb[y::down, x::across].astype(rgb.dtype.newbyteorder(">")) for y, x, down, across in ADAM7]
    rows = b"".join(b"\0" + row.tobytes() for rows in passes if rows.size for row in rows)
    header = struct.pack(">IIBBBBB", rgb.shape[1], rgb.shape[0], 8 * rgb.itemsize, 2, 0, 0, 1)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows, 0)) + chunk(b"IEND", b"")
    Path(path).write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
@pytest.mark.parametrize("path", ["x.png", "x.TIF"])
def test_every_colour_mode_reads_as_rgb(mode, path):
    picture(mode).save(path)
    assert_close(run(identity(), path, "--tile", "16x16"), planes(picture(mode).convert("RGB")))


@pytest.mark.parametrize(("channels", "mode"), [(1, "L"), (2, "LA"), (4, "RGBA")])
def test_rgb_converts_to_the_channels_of_the_model(channels, mode):
    picture().save("x.png")
    y = run(identity([1, channels, "h", "w"]), "x.png")
    np.testing.assert_allclose(y, planes(picture().convert(mode)), atol=0.51 / 255)


@pytest.mark.parametrize("size", [(HEIGHT, WIDTH), (1, 1), (3, 2), (900, 801)])
def test_interlaced_png_of_16_bits(size):
    rgb = pixels(*size, 3, dtype=np.uint16)
    save_interlaced_png("x.png", rgb)
    assert_close(run(identity(), "x.png"), planes(rgb))


@pytest.mark.parametrize(("mode", "progressive"), [("RGB", False), ("RGB", True), ("L", False), ("CMYK", False)])
def test_jpeg(mode, progressive):
    picture(mode).save("misnamed.png", "JPEG", progressive=progressive)
    want = planes(Image.open("misnamed.png").convert("RGB"))
    np.testing.assert_allclose(run(identity(), "misnamed.png"), want, atol=2.5 / 255)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_photographs_are_turned_upright(orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    picture().save("x.jpg", exif=exif)
    want = planes(ImageOps.exif_transpose(Image.open("x.jpg")))
    np.testing.assert_allclose(run(identity(), "x.jpg", "--tile", "16x16", "--pad", "16"), want, atol=2.5 / 255)


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(
    "options",
    [{"rowsperstrip": 5, "compression": "zlib"}, {"tile": (16, 32)}, {"bigtiff": True, "byteorder": ">"}],
    ids=["strips", "tiles", "big"],
)
def test_tiff_layouts(planar, options):
    rgb = pixels(HEIGHT, WIDTH, 3, dtype=np.uint16)
    stored, layout = (rgb.transpose(2, 0, 1), "separate") if planar else (rgb, "contig")
    tifffile.imwrite("x.tif", stored, photometric="rgb", planarconfig=layout, **options)
    assert_close(run(identity(), "x.tif"), planes(rgb))


def test_tiff_whose_zero_is_white():
    grey = pixels(HEIGHT, WIDTH)
    tifffile.imwrite("x.tif", grey, photometric="miniswhite")
    assert_close(run(identity([1, 1, "h", "w"]), "x.tif"), planes(255 - grey))


def test_pages_are_a_volume_and_thumbnails_are_not_pages():
    volume = noise(6, HEIGHT, WIDTH)
    tifffile.imwrite("x.tif", volume, metadata=None)
    tifffile.imwrite("x.tif", volume[0, ::4, ::4], subfiletype=1, append=True, metadata=None)
    call("run", identity([1, 1, "d", "h", "w"]), "-i", "x.tif", "-o", "y.tiff", "--tile", "4x16x16")
    np.testing.assert_array_equal(tifffile.imread("y.tiff"), volume, strict=True)


def test_range_mean_deviation_and_order():
    picture().save("x.png")
    y = run(identity(), "x.png", "--range", "0:255", "--bgr", "--mean", "104,117,123", "--deviation", "58")
    assert_close(y, (planes(picture())[:, ::-1] * 255 - np.reshape([104, 117, 123], (3, 1, 1))) / 58)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [([1, 3, "h", "w"], np.float32), (["n", "h", "w", 3], np.float32), ([3, "h", "w"], np.uint8), (None, np.float16)],
)
@pytest.mark.parametrize("options", [(), ("--range", "-1:1", "--bgr", "--tile", "1x8x2")])
def test_an_image_survives_any_layout(shape, dtype, options):
    picture().save("x.png")
    call("run", identity(shape, dtype), "-i", "x.png", "-o", "y.png", *(options[2:] if dtype == np.uint8 else options))
    np.testing.assert_array_equal(Image.open("y.png"), picture())


@pytest.mark.parametrize("path", ["y.png", "y.tif"])
def test_writes_16_bits(path):
    grey = pixels(HEIGHT, WIDTH, dtype=np.uint16)
    Image.fromarray(grey).save("x.png")
    call("run", identity([1, 1, "h", "w"]), "-i", "x.png", "-o", path, "--output-type", "uint16")
    np.testing.assert_array_equal(Image.open(path), grey)


@pytest.mark.parametrize(("classes", "dtype"), [(5, np.uint8), (300, np.uint16)])
def test_label_maps_are_not_scaled(classes, dtype):
    scores = noise(1, classes, 9, 11)
    call("run", identity(scores.shape), "-i", saved(scores), "-o", "y.png", "--argmax")
    np.testing.assert_array_equal(np.array(Image.open("y.png")), scores[0].argmax(0).astype(dtype), strict=True)


def test_a_mask_is_black_and_white():
    picture("1").save("x.png")
    call("run", identity([1, 1, "h", "w"], bool), "-i", "x.png", "-o", "y.png")
    np.testing.assert_array_equal(Image.open("y.png"), picture("1").convert("L"))


def test_tiff_holds_many_channels():
    x = noise(1, 7, 9, 11)
    call("run", identity(x.shape), "-i", saved(x), "-o", "y.tif")
    np.testing.assert_array_equal(tifffile.imread("y.tif"), x[0].transpose(1, 2, 0))


def test_the_demo_model_beats_bicubic():
    small, truth = UPSCALE / "astronaut_half.png", Image.open(UPSCALE / "astronaut.png")
    call("run", UPSCALE / "upscaler.onnx", "-i", small, "-o", "y.png", "--tile", "128x128")
    bicubic = Image.open(small).resize(truth.size, Image.Resampling.BICUBIC)
    errors = [np.square(planes(image) - planes(truth)).mean() for image in (Image.open("y.png"), bicubic)]
    assert 10 * np.log10(errors[1] / errors[0]) > 2
