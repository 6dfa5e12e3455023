"""ImageJ TIFF, OME-TIFF and plain TIFF, as tifffile and Pillow write and read them."""

import re
import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
from conversions import assert_same, convert, cut, model, pixels, refusal, seen
from PIL import Image, ImageCms
from PIL.TiffImagePlugin import IFDRational


def write(data, axes, path="x.tif", metadata=None, **options):
    options.setdefault("photometric", "rgb" if "S" in axes else "minisblack")
    tifffile.imwrite(path, data, metadata={"axes": axes, **(metadata or {})}, **options)
    return path


def ome_pixels(path):
    return tifffile.xml2dict(tifffile.TiffFile(path).ome_metadata)["OME"]["Image"]["Pixels"]


@pytest.mark.parametrize("options", [{"imagej": True}, {"imagej": True, "byteorder": ">"}, {}])
def test_a_stack_with_one_directory(options):
    source = write(data := pixels(5, 2, 9, 8), "ZCYX", truncate=True, **options)
    assert len(tifffile.TiffFile(source).pages) == 1
    assert_same(seen(model(2, 3), source)[0], data.swapaxes(0, 1))
    assert "damaged" in refusal(model(2, 3), cut(source))


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ("TZCYX", {"imagej": True}),
        ("TZCYX", {"ome": True}),
        ("CZTYX", {"ome": True}),
        ("ZTCYX", {}),
        ("TZYXS", {"ome": True}),
    ],
)
def test_channels_are_not_taken_for_depth_or_batch(axes, options):
    data = pixels(2, 3, 4, 9, 8)
    source = write(data.transpose(["TCZYX".index(axis) for axis in axes.replace("S", "C")]), axes, **options)
    assert_same(seen(model(3, 3), source), data)


def test_an_imagej_stack_stays_one_with_its_voxel_size():
    metadata = {"spacing": 2.0, "unit": "um", "finterval": 0.5}
    source = write(data := pixels(2, 4, 2, 9, 8), "TZCYX", metadata=metadata, imagej=True, resolution=(4, 5))
    with tifffile.TiffFile(convert(model(2, 3, 2), source, "y.tif")) as got:
        assert [got.imagej_metadata[key] for key in metadata] == [1, "micron", 0.5]
        assert (got.pages[0].resolution, got.series[0].axes) == ((8, 10), "TZCYX")
        assert not got.pages[0].is_tiled
        assert_same(got.asarray()[:, ::2, :, ::2, ::2], data)
    size = ome_pixels(convert(model(2, 3), source, "y.ome.tif"))
    assert [size[f"PhysicalSize{key}"] for key in ("X", "Y", "Z", "ZUnit")] == [0.25, 0.2, 2, "µm"]


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}])
def test_a_display_table_is_not_applied(options):
    table = np.arange(65535, 0, -256, dtype=np.uint16) * np.uint16([[1], [0], [1]])
    data = pixels(9, 8, dtype=np.uint8)
    source = write(data, "YX", colormap=table, **options)
    for photometric in (3, 0):
        with tifffile.TiffFile(source, mode="r+b") as file:
            file.pages[0].tags["PhotometricInterpretation"].overwrite(photometric)
        assert_same(seen(model(dtype=np.uint8), source)[0, 0], data)


def test_imagej_calibration_gives_signed_values():
    source = write(data := pixels(9, 8, dtype=np.uint16), "YX", metadata={"cf": 0, "c0": -32768, "c1": 1}, imagej=True)
    assert_same(seen(model(), source)[0, 0], data.astype(np.float32) - 32768)


def test_an_ome_tiff_keeps_its_voxel_size_and_names():
    sizes = {"PhysicalSizeX": 300, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2}
    source = write(data := pixels(2, 3, 9, 8), "CZYX", "x.ome.tif", sizes | {"Channel": {"Name": ["DAPI", "λ&β"]}})
    got = ome_pixels(convert(model(2, 3, 2), source, "y.tif"))
    assert [got[key] for key in sizes] == [150, "nm", 0.25, 1]
    assert [channel["Name"] for channel in got["Channel"]] == ["DAPI", "λ&β"]
    with tifffile.TiffFile("y.tif") as file:
        assert (file.series[0].axes, file.pages[0].is_tiled) == ("ZCYX", True)
        assert_same(file.asarray()[::2, :, ::2, ::2], data.swapaxes(0, 1))


def test_series_and_levels():
    first, second = pixels(5, 6), pixels(2, 32, 48)
    with tifffile.TiffWriter("x.ome.tif") as file:
        file.write(first)
        file.write(second, subifds=1, tile=(16, 16), metadata={"axes": "CYX", "PhysicalSizeX": 1.5})
        file.write(second[:, ::2, ::2], subfiletype=1, tile=(16, 16))
    assert_same(seen(model(), "x.ome.tif")[0, 0], first)
    assert_same(seen(model(2), "x.ome.tif", "--series", "1")[0], second)
    convert(model(2), "x.ome.tif", "y.ome.tif", "--series", "1", "--level", "1")
    assert_same(tifffile.imread("y.ome.tif"), second[:, ::2, ::2])
    assert ome_pixels("y.ome.tif")["PhysicalSizeX"] == 3
    assert "series 2" in refusal(model(), "x.ome.tif", "--series", "2")


def test_a_large_ome_tiff_gets_a_pyramid():
    source = write(data := pixels(2, 4, 4104), "CYX", "x.ome.tif")
    levels = tifffile.TiffFile(convert(model(2), source, "y.ome.tif")).series[0].levels
    assert [level.shape[-1] for level in levels] == [4104, 2052, 1026, 513, 257, 129]
    assert_same(levels[1].asarray(), data.reshape(2, 2, 2, -1, 2).mean((2, 4)))


def with_planes(*planes, prologue=""):
    """Two channels of 9x8, of which x.tif holds the first."""
    head = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:0"><Image><Pixels '
    sizes = 'DimensionOrder="XYCZT" SizeX="8" SizeY="9" SizeC="2" SizeZ="1" SizeT="1">'
    entry = '<TiffData FirstC="{0}" IFD="0"><UUID FileName="{1}">urn:uuid:{0}</UUID></TiffData>'
    entries = "".join(entry.format(*plane) for plane in enumerate(planes))
    text = f"{prologue}{head}{sizes}{entries}</Pixels></Image></OME>"
    tifffile.imwrite("x.tif", pixels(2, 9, 8)[0], description=text, metadata=None)
    return "x.tif"


def test_an_ome_tiff_in_several_files_may_name_only_its_neighbours():
    Path("below").mkdir()
    for path in ("other.tif", "below/other.tif"):
        tifffile.imwrite(path, pixels(2, 9, 8)[1])
    assert_same(seen(model(2), with_planes("renamed.tif", "other.tif"))[0], pixels(2, 9, 8))
    assert "not a file beside it" in refusal(model(2), with_planes("x.tif", "below/other.tif"))
    assert "lost.tif" in refusal(model(2), with_planes("x.tif", "lost.tif"))
    assert "plane 2" in refusal(model(2), with_planes("x.tif"))
    Path("name.txt").write_text("other.tif")
    entity = '<!DOCTYPE OME [<!ENTITY name SYSTEM "name.txt">]>'
    assert "external entity" in refusal(model(2), with_planes("x.tif", "&name;", prologue=entity))


def test_a_description_with_more_planes_than_the_file():
    source = write(pixels(9, 8), "YX", imagej=True, compression="zlib")
    tifffile.tiffcomment(source, re.sub("images=1", "images=4\nslices=4", tifffile.tiffcomment(source)))
    assert "4 planes" in refusal(model(1, 3), source)


@pytest.mark.parametrize(("source", "target"), [("x.jpg", "y.tif"), ("x.tif", "y.tif"), ("x.tif", "y.png")])
def test_a_photograph_keeps_its_profile_exif_and_resolution(source, target):
    profile, exif = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), Image.Exif()
    taken, place = (
        {0x829A: IFDRational(1, 250), 0x8827: 400, 0x9003: "2020:01:02 03:04:05"},
        {1: "N", 2: (48.0, 51.0, 30.5)},
    )
    exif.update({0x10F: "A camera", 0x112: 6, 0x8769: taken, 0x8825: place})
    image = Image.fromarray(pixels(9, 8, 3, dtype=np.uint8))
    image.save(source, icc_profile=profile, exif=exif.tobytes(), dpi=(100, 200))
    got = Image.open(convert(model(3, scale=2), source, target, "--output-type", "uint8"))
    assert (got.size, got.mode, got.info["icc_profile"]) == ((18, 16), "RGB", profile)
    assert got.info["dpi"] == pytest.approx((400, 200), abs=0.1)
    assert (got.getexif()[0x10F], got.getexif().get(0x112, 1)) == ("A camera", 1)
    assert got.getexif().get_ifd(0x8769) == taken | {0x829A: np.float32(1 / 250).item()}
    assert got.getexif().get_ifd(0x8825) == place


def test_alpha_carries_over():
    Image.fromarray(data := pixels(9, 8, 4, dtype=np.uint8)).save("x.tif")
    got = Image.open(convert(model(3), "x.tif", "y.tif", "--output-type", "uint8"))
    assert got.mode == "RGBA"
    assert_same(np.array(got), data)


def test_a_slide_is_read_by_openslide():
    data = pixels(64, 96, 3, dtype=np.uint8)
    with tifffile.TiffWriter("x.svs") as file:
        options = {"description": "Aperio Image Library\n96x64|AppMag = 20|MPP = 0.5", "metadata": None}
        file.write(data, tile=(32, 32), **options)
        file.write(data[::8, ::8], **options)
        file.write(data[::2, ::2], tile=(32, 32), **options)
    Path("misnamed.tif").write_bytes(Path("x.svs").read_bytes())
    assert_same(seen(model(3, dtype=np.uint8), "misnamed.tif")[0], data.transpose(2, 0, 1))
    convert(model(3, dtype=np.uint8), "x.svs", "y.ome.tif", "--level", "1")
    assert_same(tifffile.imread("y.ome.tif"), data[::2, ::2])
    assert ome_pixels("y.ome.tif")["PhysicalSizeX"] == 1
    with Path("x.svs").open("r+b") as file:
        file.seek(tifffile.TiffFile("x.svs").pages[0].tags["TileOffsets"].valueoffset)
        file.write(struct.pack("<I", 1 << 30))
    assert "damaged" in refusal(model(3), "x.svs")
