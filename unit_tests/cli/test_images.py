"""fovea run, on images. A model that copies its input shows what was read."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from driver import UPSCALE, assert_close, call, identity, noise, pixels, run, saved
from pictures import HEIGHT, WIDTH, picture, planes, retag, save_interlaced_png
from PIL import Image, ImageOps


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
    assert_close(run(identity(), save_interlaced_png(rgb)), planes(rgb))


@pytest.mark.parametrize(("mode", "clear"), [("P", bytes(range(200))), ("L", 100), ("RGB", (0, 0, 0)), ("1", 0)])
def test_transparent_colours_of_a_png_become_alpha(mode, clear):
    picture(mode).save("x.png", transparency=clear)
    assert_close(run(identity([1, 4, "h", "w"]), "x.png"), planes(Image.open("x.png").convert("RGBA")))


@pytest.mark.parametrize("size", [(1, 1_000_001), (1_000_001, 1)])
def test_a_png_may_be_longer_than_libpng_allows_by_default(size):
    grey = pixels(*size)
    Image.fromarray(grey).save("x.png", compress_level=0)
    call("run", identity([1, 1, "h", "w"], np.uint8), "-i", "x.png", "-o", "y.png")
    assert np.array_equal(Image.open("y.png"), grey)


@pytest.mark.parametrize(("mode", "progressive"), [("RGB", False), ("RGB", True), ("L", False), ("CMYK", False)])
def test_jpeg(mode, progressive):
    picture(mode).save("misnamed.png", "JPEG", progressive=progressive)
    want = planes(Image.open("misnamed.png").convert("RGB"))
    np.testing.assert_allclose(run(identity(), "misnamed.png"), want, atol=2.5 / 255)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("path", ["x.jpg", "x.png", "x.tif"])
def test_photographs_are_turned_upright(orientation, path):
    exif = Image.Exif()
    exif[0x112] = orientation
    picture().save(path, exif=exif)
    want = planes(ImageOps.exif_transpose(Image.open(path)))
    np.testing.assert_allclose(run(identity(), path, "--tile", "16x16", "--pad", "16"), want, atol=2.5 / 255)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("RGB", "tiff_lzw"), ("RGB", "packbits"), ("RGB", "jpeg"), ("YCbCr", "jpeg"), ("1", "group4"), ("CMYK", "raw")],
)
def test_tiff_codecs_and_colours(mode, compression):
    image = Image.frombytes(mode, (WIDTH, HEIGHT), pixels(HEIGHT, WIDTH, 4).tobytes())
    image.save("x.tif", compression=compression)
    want = planes(Image.open("x.tif").convert("RGB"))
    np.testing.assert_allclose(run(identity(), "x.tif"), want, atol=(2.5 if compression == "jpeg" else 1.01) / 255)


def test_tiled_cmyk_of_16_bits():
    inks = pixels(HEIGHT, WIDTH, 4, dtype=np.uint16)
    tifffile.imwrite("x.tif", inks, photometric="separated", tile=(16, 32))
    assert_close(run(identity(), "x.tif"), (1 - planes(inks)[:, :3]) * (1 - planes(inks)[:, 3:]))


def test_premultiplied_alpha_is_undone():
    rgba = pixels(HEIGHT, WIDTH, 4, dtype=np.uint16) | np.uint16([0, 0, 0, 0x8000])
    stored = np.dstack([(rgba[..., :3] * (rgba[..., 3:] / 65535)).round().astype(np.uint16), rgba[..., 3]])
    tifffile.imwrite("x.tif", stored, photometric="rgb", extrasamples=["assocalpha"])
    np.testing.assert_allclose(run(identity([1, 4, "h", "w"]), "x.tif"), planes(rgba), atol=1.01 / 65535)


def test_a_tiff_palette_of_8_bits():
    picture("P").save("x.tif")
    retag("x.tif", ColorMap=[value >> 8 for value in Image.open("x.tif").tag_v2[320]])
    assert_close(run(identity(), "x.tif"), planes(picture("P").convert("RGB")))


@pytest.mark.parametrize("dtype", [np.int16, np.uint32, np.float16, np.float64])
def test_measurements_in_a_tiff_keep_their_values(dtype):
    values = (pixels(HEIGHT, WIDTH) * (1 if dtype == np.uint32 else -1.5)).astype(dtype)
    tifffile.imwrite("x.tif", values, byteorder=">")
    assert_close(run(identity([1, 1, "h", "w"]), "x.tif"), values[None, None].astype(np.float32))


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
def test_16_bits_stay(path):
    grey = pixels(HEIGHT, WIDTH, dtype=np.uint16)
    Image.fromarray(grey).save("x.png")
    call("run", identity([1, 1, "h", "w"]), "-i", "x.png", "-o", path, *["--output-type", "uint16"] * (path == "y.tif"))
    np.testing.assert_array_equal(Image.open(path), grey)


@pytest.mark.parametrize("longest", [1, 9, 40, 3000])
def test_a_png_of_runs_and_rare_bytes_is_written_exactly(longest):
    random = np.random.default_rng(longest)
    steps = np.uint8(random.geometric(0.5, 400_000 // longest)).repeat(
        random.integers(1, 2 * longest + 1, 400_000 // longest)
    )
    grey = np.resize(steps, (601, 503)).cumsum(0, np.uint8)
    call("run", identity([1, 1, "h", "w"], np.uint8), "-i", saved(grey), "-o", "y.png")
    assert np.array_equal(Image.open("y.png"), grey)
    assert Path("y.png").stat().st_size < grey.size * (0.4 if longest < 3000 else 0.02)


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
