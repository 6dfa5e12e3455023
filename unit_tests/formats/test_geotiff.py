"""GeoTIFF and COG, as GDAL writes and reads them."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from conversions import assert_same, convert, model, on_a_full_disk, overwrite, pixels, refusal, seen
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.rpc import RPC
from rasterio.transform import RPCTransformer

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
NORTH_UP = Affine(10, 0, 500000, 0, -10, 4100000)
HALF = Affine.scale(0.5)


def scene(data, then=lambda file: None, **options):
    count, height, width = data.shape
    options = {"driver": "GTiff", "crs": "EPSG:32633", "transform": NORTH_UP} | options
    with rasterio.open("x.tif", "w", count=count, height=height, width=width, dtype=data.dtype, **options) as file:
        file.write(data)
        then(file)
    return "x.tif"


@pytest.mark.parametrize(
    ("crs", "transform", "raster"),
    [
        ("EPSG:32633", NORTH_UP, "Area"),
        ("EPSG:4326", Affine(0.01, 0, 11, 0, -0.02, 47), "Point"),
        ("+proj=laea +lat_0=41.5 +lon_0=7.25 +ellps=bessel", NORTH_UP * Affine.rotation(20), "Point"),
        ("EPSG:3857", Affine(2, 0, 5, 0, 3, 7), "Area"),
    ],
)
def test_a_scene_keeps_its_place(crs, transform, raster):
    source = scene(
        data := pixels(4, 30, 20), lambda f: f.update_tags(AREA_OR_POINT=raster), crs=crs, transform=transform
    )
    with rasterio.open(convert(model(4, scale=2), source, "y.tif")) as got, rasterio.open(source) as before:
        assert got.crs == before.crs
        assert got.transform.almost_equals(transform * HALF, 1e-8)
        assert got.tags()["AREA_OR_POINT"] == raster
        assert got.profile["tiled"]
        assert got.profile["compress"] == "deflate"
        assert ColorInterp.alpha not in got.colorinterp
        assert_same(got.read()[:, ::2, ::2], data)


@pytest.mark.parametrize(("code", "transform"), [(32633, NORTH_UP), (6318, Affine(0.01, 0, -100, 0, -0.01, 40))])
def test_a_scene_keeps_its_place_through_zarr(code, transform):
    convert(model(scale=2), scene(pixels(1, 9, 8), crs=f"EPSG:{code}", transform=transform), "y.zarr")
    assert json.loads(Path("y.zarr/.zattrs").read_text())["proj:code"] == f"EPSG:{code}"
    with rasterio.open(convert(model(scale=2), "y.zarr", "y.tif")) as got:
        assert got.crs.to_epsg() == code
        assert got.transform.almost_equals(transform * HALF * HALF)


@pytest.mark.parametrize("compress", ["jpeg", "webp", "lerc", "zstd", "lzma"])
@pytest.mark.parametrize("tiled", [False, True])
def test_the_codecs_of_gdal(compress, tiled):
    options = {"tiled": tiled, "blockxsize": 16, "blockysize": 16} | (
        {"photometric": "ycbcr"} if compress == "jpeg" else {}
    )
    source = scene(np.indices((3, 40, 40), np.uint8).sum(0, np.uint8), compress=compress, **options)
    want = rasterio.open(source).read()
    np.testing.assert_allclose(seen(model(3, dtype=np.uint8), source)[0], want, atol=3 * (compress == "jpeg"))


@pytest.mark.parametrize(("ending", "name"), [(b"</GDALMetadata>", "pr\xe8s"), (b"</GDAL", None)])
def test_metadata_in_latin_1_is_read_and_damaged_metadata_is_left_out(ending, name):
    items = b'<GDALMetadata><Item name="DESCRIPTION" sample="0" role="description">pr\xe8s</Item>' + ending
    tifffile.imwrite("x.tif", pixels(9, 8), extratags=[(42112, "s", 0, items, True)])
    assert rasterio.open(convert(model(), "x.tif", "y.tif")).descriptions == (name,)


def test_control_points_and_polynomials_move_with_the_pixels():
    points = [GroundControlPoint(row, column, 7 + column, 50 - row) for row, column in [(0, 0), (3, 18), (25, 4)]]
    terms = np.eye(20).tolist()
    rpcs = RPC(0, 1, 50, 1, terms[0], terms[2], 15, 14, 7, 1, terms[0], terms[1], 10, 9)
    source = scene(pixels(1, 30, 20), transform=None, crs="EPSG:4326", gcps=points, rpcs=rpcs)
    with rasterio.open(convert(model(scale=2), source, "y.tif")) as got:
        assert [(p.row, p.col, p.x, p.y) for p in got.gcps[0]] == [(2 * p.row, 2 * p.col, p.x, p.y) for p in points]
        places = [RPCTransformer(each).rowcol(7.3, 50.4, op=float) for each in (rpcs, got.rpcs)]
        np.testing.assert_allclose(places[1], 2 * np.array(places[0]))


@pytest.mark.parametrize("options", [{"tfw": True}, {}], ids=["world file", "aux.xml"])
def test_a_place_that_is_beside_the_file(options):
    source = scene(pixels(1, 9, 8), profile="baseline", **options)
    if options:
        Path("x.tif.aux.xml").unlink(missing_ok=True)
    with rasterio.open(convert(model(scale=2), source, "y.tif")) as got:
        assert got.transform.almost_equals(NORTH_UP * HALF)
        assert options or got.crs.to_epsg() == 32633


@pytest.mark.parametrize("layout", [{"tiled": True, "blockxsize": 16, "blockysize": 16}, {"blockysize": 4}])
@pytest.mark.parametrize("absent", [None, -9999])
def test_a_sparse_scene(layout, absent):
    data = np.full((2, 40, 40), absent or 0, np.float32)
    data[:, 18:22, :9] = 7
    source = scene(data, sparse_ok=True, nodata=absent, interleave="band", compress="lzw", **layout)
    assert 0 in tifffile.TiffFile(source).pages[0].databytecounts
    with rasterio.open(convert(model(2), source, "y.tif")) as got:
        assert got.nodata == absent
        assert_same(got.read(), data)


@pytest.mark.parametrize("absent", [np.nan, float(np.finfo(np.float32).min)])
def test_no_data_is_marked_again(absent):
    data = pixels(1, 9, 8)
    data[:, 2:4, 5] = absent
    with rasterio.open(convert(model(), scene(data, nodata=absent), "y.tif")) as got:
        assert_same(got.read_masks() == 0, ~(data > 0))


@pytest.mark.parametrize(("dtype", "interleave"), [("uint8", "pixel"), ("uint8", "band"), ("float32", "pixel")])
def test_a_mask_carries_over(dtype, interleave):
    valid = pixels(20, 30) > 60
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True):
        source = scene(data := pixels(3, 20, 30, dtype=dtype), lambda f: f.write_mask(valid), interleave=interleave)
    with rasterio.open(convert(model(3, dtype=dtype), source, "y.tif")) as got:
        assert_same(got.dataset_mask() > 0, valid)
        assert_same(got.read()[:3, valid], data[:, valid])


def test_bands_are_neither_invented_nor_taken_for_alpha():
    assert "band" in refusal(model(4), scene(pixels(3, 9, 8, dtype=np.uint8)))
    source = scene(data := pixels(4, 9, 8, dtype=np.uint8), photometric="rgb", alpha="unspecified")
    assert "band" in refusal(model(3), source)
    with rasterio.open(convert(model(4, dtype=np.uint8), source, "y.tif")) as got:
        assert [each.name for each in got.colorinterp] == ["red", "green", "blue", "undefined"]
        assert_same(got.read(), data)
    with rasterio.open(convert(model(3, dtype=np.uint8, outputs=4), scene(data[:3]), "y.tif")) as got:
        assert ColorInterp.alpha not in got.colorinterp


def test_the_colour_table_of_a_map_is_not_applied():
    table = {index: (255 - index, 0, 0, 255) for index in range(256)}
    source = scene(
        data := pixels(1, 9, 8, dtype=np.uint8), lambda file: file.write_colormap(1, table), photometric="palette"
    )
    assert_same(seen(model(), source)[0], data.astype(np.float32))


def test_twelve_bits_are_not_multiplied():
    source = scene(data := pixels(2, 9, 7, dtype=np.uint16, top=4096), nbits=12)
    assert_same(seen(model(2, dtype=np.uint16), source)[0], data)
    np.testing.assert_allclose(seen(model(2), source)[0], data / 4095, rtol=1e-6)


def test_names_and_tags_carry_over_and_statistics_do_not():
    def annotate(file):
        file.descriptions, file.scales = ("red <&>", "près d'IR"), (0.5, 2)
        file.update_tags(SENSOR='a "new" one')
        file.update_tags(2, WAVELENGTH="842", STATISTICS_MEAN="3")

    source = scene(pixels(2, 9, 8, dtype=np.int16), annotate)
    with rasterio.open(convert(model(2, dtype=np.int16), source, "y.tif")) as got:
        assert (got.descriptions, got.scales) == (("red <&>", "près d'IR"), (0.5, 2))
        assert (got.tags()["SENSOR"], got.tags(2)) == ('a "new" one', {"WAVELENGTH": "842"})
    with rasterio.open(convert(model(2, outputs=3), source, "y.tif")) as got:
        assert (got.descriptions, got.scales, got.tags()["SENSOR"]) == ((None,) * 3, (1,) * 3, 'a "new" one')


def test_a_cog_has_its_directories_first_and_its_smallest_level_next():
    with rasterio.open(convert(model(), scene(data := pixels(1, 280, 600)), "y.cog.tif")) as got:
        assert got.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (got.overviews(1), got.transform) == ([2, 4], NORTH_UP)
        assert_same(got.read(), data)
        assert_same(got.read(1, out_shape=(140, 300)), data.reshape(140, 2, 300, 2).mean((1, 3)))
    pages = list(tifffile.TiffFile("y.cog.tif").pages)
    tables = [page.tags["TileOffsets"].valueoffset for page in pages]
    blocks = [offset for page in pages[::-1] for offset in page.dataoffsets]
    assert max(tables) < blocks[0]
    assert all(a < b for a, b in itertools.pairwise([page.offset for page in pages] + blocks))


def test_an_overview_is_a_level():
    source = scene(pixels(1, 40, 60), lambda file: file.build_overviews([2, 4]))
    with rasterio.open(convert(model(), source, "y.tif", "--level", "2")) as got:
        assert got.transform == NORTH_UP * Affine.scale(4)
        assert_same(got.read(), rasterio.open(source, overview_level=1).read())
    assert "3" in refusal(model(), source, "--level", "3")


def test_a_region_reads_only_its_tiles_and_lies_where_it_was():
    source = scene(data := pixels(1, 32, 32), tiled=True, blockxsize=16, blockysize=16, compress="deflate")
    overwrite(source, tifffile.TiffFile(source).pages[0].dataoffsets[0], bytes(20))
    assert "damaged" in refusal(model(), source)
    with rasterio.open(convert(model(), source, "y.tif", "--region", "0:1,0:1,18:30,3:20")) as got:
        assert got.transform == NORTH_UP * Affine.translation(3, 18)
        assert_same(got.read(), data[:, 18:30, 3:20])


@pytest.mark.parametrize("target", ["y.tif", "y.cog.tif", "y.ome.tif", "y.ome.zarr", "y.nii", "y.nii.gz"])
def test_a_full_disk_leaves_nothing(target):
    assert "File too large" in on_a_full_disk(model(2), scene(pixels(2, 90, 80)), target)
