"""Axes, bands, normalising, no-data, metadata and ranges: what lies between a file and a tensor."""

import numpy as np
import pytest
import soundfile
import tifffile
from driver import assert_close, call, identity, node, noise, pixels, refusal, run, save_model, saved
from onnx import helper
from pictures import picture, planes
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

NO_DATA_TAG = 42113


def doubling(channels=3, mode="nearest"):
    resize = helper.make_node("Resize", ["x", "", "two"], ["y"], mode=mode)
    return save_model([resize], {"x": [1, channels, "h", "w"]}, weights={"two": np.float32([1, 1, 2, 2])})


def linear(scale, shift):
    weights = {"scale": np.float32(scale), "shift": np.float32(shift)}
    return save_model(
        [node("Mul", "x scale", "a"), node("Add", "a shift", "y")], {"x": [1, 3, "h", "w"]}, weights=weights
    )


def scene(bands, no_data=None):
    """x.tif, with pixels of 10 m from (500, 900)."""
    tags = [(33550, "d", 3, (10, 10, 0)), (33922, "d", 6, (0, 0, 0, 500, 900, 0))]
    tags += [(NO_DATA_TAG, "s", 0, str(no_data))] * (no_data is not None)
    layout = {"planarconfig": "separate"} if len(bands) > 1 else {}
    tifffile.imwrite("x.tif", np.squeeze(bands), photometric="minisblack", extratags=tags, metadata=None, **layout)
    return "x.tif"


def tags_of(path):
    with tifffile.TiffFile(path) as file:
        return {tag.code: tag.value for tag in file.pages[0].tags}


def stack(axes, *shape):
    values = noise(*shape)
    tifffile.imwrite("x.tif", values, imagej=True, metadata={"axes": axes})
    return values


def test_axes_are_matched_by_meaning():
    x = stack("TZCYX", 3, 4, 2, 5, 6)
    assert_close(run(identity([1, 2, "d", "h", "w"]), "x.tif"), x.swapaxes(1, 2))
    assert_close(run(identity([1, 2, "d", "h", "w"]), "x.tif", "--model-axes", "TCXYZ"), x.transpose(0, 2, 4, 3, 1))
    model = identity([1, "h", "w", 2])
    assert_close(run(model, "x.tif", "--at", "T=1"), x[1].transpose(0, 2, 3, 1))
    message = refusal("run", model, "-i", "x.tif", "-o", "y.npy")
    assert all(part in message for part in ("3x4x2x5x6", "1x?x?x2", "--at T=0"))
    assert "no --at T=3" in refusal("run", model, "-i", "x.tif", "-o", "y.npy", "--at", "T=3")


def test_axes_can_be_named():
    x = stack("ZYX", 4, 5, 6)
    assert "--axes" in refusal("run", identity([1, 4, "h", "w"]), "-i", "x.tif", "-o", "y.npy")
    assert_close(run(identity([1, 4, "h", "w"]), "x.tif", "--axes", "CYX"), x[None])
    assert_close(run(identity([1, 5, "h", "w"]), saved(x), "--axes", "XCY"), x.transpose(1, 2, 0)[None])


def test_bands_are_chosen_and_never_invented():
    x = noise(5, 8, 9)
    assert "--bands 1,2,3" in refusal("run", identity(), "-i", scene(x), "-o", "y.npy")
    assert_close(run(identity(), "x.tif", "--bands", "5,2,2"), x[None, [4, 1, 1]])
    assert "no band '6'" in refusal("run", identity(), "-i", "x.tif", "-o", "y.npy", "--bands", "1,2,6")
    picture().save("x.tif")
    assert "3 bands" in refusal("run", identity([1, 4, "h", "w"]), "-i", "x.tif", "-o", "y.npy")
    assert_close(run("model.onnx", "x.tif", "--bands", "1,2,3,alpha"), planes(picture().convert("RGBA")))


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_statistics_are_numpy_s_without_no_data(dtype):
    x = (noise(9, 30, 41) * 1000).astype(dtype)
    x[:, 3:9, 5] = -9999
    data, model = np.where(x == -9999, np.nan, np.float64(x)), identity([1, 9, "h", "w"])
    low, high = np.nanpercentile(data, [1, 99.8], (1, 2), keepdims=True)
    want = np.clip((data - low) / (high - low), 0, 1) * 2 - 1
    got = run(model, scene(x, -9999), "--percentiles", "1:99.8", "--range", "-1:1", "--clip", "--tile", "16")
    np.testing.assert_allclose(got[0], want, atol=1e-6)
    want = (data - np.nanmean(data, (1, 2), keepdims=True)) / np.nanstd(data, (1, 2), keepdims=True)
    np.testing.assert_allclose(run(model, "x.tif", "--z-score")[0], want, atol=1e-6)
    np.testing.assert_allclose(run(model, "x.tif", "--input-range", "-500:1500")[0], (data + 500) / 2000, atol=1e-6)


def test_no_data_is_filled_and_marked_again():
    x = noise(2, 20, 30) + 5
    x[1, 4:8, 10:12] = -9999
    call("run", doubling(2), "-i", scene(x, -9999), "-o", "y.tif", "--tile", "8")
    missing = (x[1] == -9999).repeat(2, 0).repeat(2, 1)
    np.testing.assert_array_equal(tifffile.imread("y.tif") == -9999, np.dstack([missing] * 2))
    assert float(tags_of("y.tif")[NO_DATA_TAG]) == -9999
    call("run", "model.onnx", "-i", "x.tif", "-o", "y.tif", "--argmax")
    np.testing.assert_array_equal(tifffile.imread("y.tif") == 255, missing)
    assert float(tags_of("y.tif")[NO_DATA_TAG]) == 255
    seen = run(identity([1, 2, "h", "w"]), "x.tif", "--output-no-data", "none")
    assert seen[0, 1, 5, 10] == pytest.approx(x[1][x[1] > -9999].mean())
    assert run("model.onnx", "x.tif", "--output-no-data", "none", "--fill", "7")[0, 1, 5, 10] == 7


def test_a_result_is_never_taken_for_no_data():
    x = np.float32([[[0, 1], [2, 3]]])
    model = save_model([node("Sub", "x one", "y")], {"x": [1, 1, 2, 2]}, weights={"one": np.float32(1)})
    for options in (), ("--output-type", "int16"):
        call("run", model, "-i", scene(x, 0), "-o", "y.tif", *options)
        assert (tifffile.imread("y.tif") == 0).tolist() == [[True, False], [False, False]]


def test_a_list_of_detections_is_not_marked():
    x = noise(1, 8, 8)
    x[:, :4] = -9999
    model = save_model([node("Reshape", "x shape", "y")], {"x": [1, 1, 8, 8]}, weights={"shape": np.int64([1, 64, 1])})
    assert np.isfinite(run(model, scene(x, -9999))).all()


@pytest.mark.parametrize(
    ("attributes", "options", "scale", "corner"),
    [
        ({}, (), 10, (520, 880)),
        ({"pads": [2] * 4, "strides": [2, 2]}, (), 20, (500, 900)),
        ({"pads": [2] * 4}, ("--region", "0:1,0:1,3:9,7:12"), 10, (570, 870)),
    ],
    ids=["cropped", "strided", "region"],
)
def test_an_output_lies_where_its_input_did(attributes, options, scale, corner):
    model = save_model(
        [node("Conv", "x w", "y", **attributes)], {"x": [1, 1, "h", "w"]}, weights={"w": noise(1, 1, 5, 5)}
    )
    call("run", model, "-i", scene(noise(1, 21, 33)), "-o", "y.tif", *options)
    tags = tags_of("y.tif")
    assert (tags[33550][:2], tags[33922][3:5]) == ((scale, scale), corner)


@pytest.mark.parametrize("source", ["x.jpg", "x.png", "x.webp"])
@pytest.mark.parametrize("target", ["y.jpg", "y.png", "y.webp"])
def test_a_photograph_keeps_its_metadata_and_comes_out_upright(source, target):
    profile, exif = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), Image.Exif()
    exif.update({0x10F: "A camera", 0x112: 6})
    exif.get_ifd(0x8769)[0xA002] = 45
    picture().save(source, icc_profile=profile, exif=exif, dpi=(72, 100))
    call("run", doubling(), "-i", source, "-o", target)
    got, want = Image.open(target), np.array(ImageOps.exif_transpose(Image.open(source))).repeat(2, 0).repeat(2, 1)
    assert (got.info["icc_profile"], got.getexif()[0x10F], got.getexif()[0x112]) == (profile, "A camera", 1)
    assert got.getexif().get_ifd(0x8769)[0xA002] == got.width
    assert np.abs(np.float32(got) - want).mean() <= (4 if target == "y.jpg" else 0)
    if "webp" not in source + target:
        assert got.info["dpi"] == pytest.approx((200, 144), abs=0.1)


def test_a_png_keeps_its_gamma_and_unless_told_not_to_its_comments():
    exif, chunks = Image.Exif(), PngImagePlugin.PngInfo()
    exif[0x10F] = "A camera"
    chunks.add(b"gAMA", (100000).to_bytes(4, "big"))
    chunks.add_text("Title", "Été", zip=True)
    chunks.add_itxt("XML:com.adobe.xmp", '<x tiff:Orientation="6"/>')
    picture().save("x.png", exif=exif, pnginfo=chunks)
    call("run", identity(), "-i", "x.png", "-o", "y.png")
    info = Image.open("y.png").info
    assert (info["gamma"], info["Title"], info["xmp"]) == (1, "Été", b'<x tiff:Orientation="1"/>')
    call("run", "model.onnx", "-i", "x.png", "-o", "y.png", "--no-metadata")
    assert Image.open("y.png").info == {"gamma": 1}


@pytest.mark.parametrize("options", [(), ("--tile", "1x9x7", "--bgr")])
def test_alpha_is_resized_with_the_picture(options):
    picture("RGBA").save("x.png")
    call("run", doubling(), "-i", "x.png", "-o", "y.png", *options)
    got = Image.open("y.png")
    alpha = picture("RGBA").getchannel("A").convert("F").resize(got.size, Image.Resampling.BILINEAR)
    np.testing.assert_allclose(got.getchannel("A"), alpha, atol=0.51)
    np.testing.assert_array_equal(np.array(got)[::2, ::2, :3], picture())
    assert "ignoring the alpha" in call("run", "model.onnx", "-i", "x.png", "-o", "y.jpg").stderr


@pytest.mark.parametrize(("scale", "shift", "given"), [(255, 0, "0:255"), (2, -1, "-1:1")])
def test_a_range_that_does_not_fit_is_refused(scale, shift, given):
    picture().save("x.png")
    command = ["run", linear(scale, shift), "-i", "x.png", "-o", "y.png"]
    assert f"--output-range {given}" in refusal(*command)
    call(*command, "--output-range", given)
    np.testing.assert_array_equal(Image.open("y.png"), picture())


def test_overshoot_is_clipped_and_nan_is_refused():
    picture().save("x.png")
    call("run", linear(1.4, -0.2), "-i", "x.png", "-o", "y.png")
    np.testing.assert_allclose(Image.open("y.png"), np.clip(np.float32(picture()) * 1.4 - 51, 0, 255), atol=0.51)
    assert "NaN" in refusal("run", linear(1, np.nan), "-i", "x.png", "-o", "y.png")


def test_four_bands_do_not_become_a_transparent_picture():
    assert "4 bands" in refusal("run", identity([1, 4, "h", "w"]), "-i", scene(pixels(4, 8, 8)), "-o", "y.png")


def test_labels_are_gathered_where_tiles_cut_the_classes():
    x = noise(1, 3, 20, 30)
    call(
        "run",
        identity(),
        "-i",
        saved(x),
        "-o",
        "{name}_labels.npy",
        "-i",
        saved(x, "other.npy"),
        "--argmax",
        "--tile",
        "1x7x9",
    )
    np.testing.assert_array_equal(np.load("other_labels.npy"), x.argmax(1))


def test_an_array_becomes_a_sound_and_a_sound_a_picture():
    x, model = np.abs(noise(1, 5, 40)) / 8, identity([1, "c", "t"])
    assert "--sample-rate" in refusal("run", model, "-i", saved(x), "-o", "y.wav")
    call("run", model, "-i", "x.npy", "-o", "y.wav", "--sample-rate", "22050", "--output-type", "int16")
    samples, rate = soundfile.read("y.wav")
    assert rate == 22050
    np.testing.assert_allclose(samples, x[0].T, atol=2**-16)
    call("run", model, "-i", "y.wav", "-o", "y.png")
    np.testing.assert_allclose(Image.open("y.png"), x[0] * 255, atol=0.51)


def test_numbers_on_the_command_line():
    model = save_model([node("Mul", "x k", "y")], {"x": [2, "n"], "k": [1]}, dtype=np.int64)
    assert run(model, "x=1,2,3,4611686018427387905", "-i", "k=-1").tolist() == [[-1, -2], [-3, -4611686018427387905]]
    assert "0.5 does not fit int64" in refusal("run", model, "-i", "x=1,2", "k=0.5", "-o", "y.npy")
    assert "3 numbers cannot fill" in refusal("run", model, "-i", "x=1,2,3", "k=1", "-o", "y.npy")
