"""Zarr and OME-Zarr, as zarr-python writes and reads them."""

import json
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import zarr
from conversions import assert_same, convert, cut, model, overwrite, pixels, refusal, seen
from zarr import codecs

SPACE = [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]


def image(levels, version=2, path="x.zarr", **attributes):
    """Of the axes CZYX, with voxels of 2 x 0.5 x 0.5."""
    group, datasets = zarr.open_group(path, mode="w", zarr_format=version), []
    for index, data in enumerate(levels):
        group.create_array(f"s{index}", data=data, chunks=(1, 2, 8, 200))
        scale = {"type": "scale", "scale": [1, 2, 0.5 * 2**index, 0.5 * 2**index]}
        shift = {"type": "translation", "translation": [0, 10, 20, 30]}
        datasets.append({"path": f"s{index}", "coordinateTransformations": [scale, shift]})
    ome = {"multiscales": [{"axes": [{"name": "c", "type": "channel"}, *SPACE], "datasets": datasets}], **attributes}
    group.attrs.update({"ome": ome} if version == 3 else ome)
    return path


def ome_of(path):
    attributes = zarr.open_group(path, mode="r").attrs
    return attributes.get("ome", attributes)


def placement(path, level=0):
    return [
        step[step["type"]] for step in ome_of(path)["multiscales"][0]["datasets"][level]["coordinateTransformations"]
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"zarr_format": 2, "compressors": numcodecs.Blosc("lz4", shuffle=2), "dtype": ">i2", "order": "F"},
        {"zarr_format": 2, "compressors": numcodecs.Zlib(), "chunk_key_encoding": {"name": "v2", "separator": "/"}},
        {"zarr_format": 2, "compressors": None, "dtype": "f2"},
        {"compressors": [codecs.GzipCodec(), codecs.Crc32cCodec()], "serializer": codecs.BytesCodec(endian="big")},
        {"filters": [codecs.TransposeCodec(order=(2, 0, 3, 1))], "chunk_key_encoding": {"name": "v2"}},
        {"shards": (1, 2, 8, 6), "compressors": codecs.BloscCodec()},
        {"shards": {"shape": (1, 2, 4, 9), "index_location": "start"}},
    ],
)
def test_every_way_of_storing_an_array(options):
    array = zarr.create_array(
        "x.zarr", shape=(1, 2, 11, 10), chunks=(1, 2, 4, 3), fill_value=7, **{"dtype": "f4"} | options
    )
    array[..., 4:, 2:] = pixels(1, 2, 7, 8)
    assert_same(seen(model(2), "x.zarr"), array[...].astype(np.float32))


@pytest.mark.parametrize("version", [2, 3])
def test_an_image_keeps_its_version_place_and_names(version):
    channels = {"channels": [{"label": "DAPI"}, {"label": "λ"}]}
    source = image([data := pixels(2, 3, 9, 150)], version, omero=channels)
    zarr.open_group(source).attrs.update({"sample": 'a "NaN" one', "mean": float("nan")})
    got = zarr.open_group(convert(model(2, 3, 2), source, "y.zarr"), mode="r")
    assert (got.metadata.zarr_format, got.attrs["sample"]) == (version, 'a "NaN" one')
    assert ome_of("y.zarr")["omero"] == channels
    assert ome_of("y.zarr")["multiscales"][0]["axes"][1:] == SPACE
    assert placement("y.zarr") == [[1, 1, 0.25, 0.25], [0, 9.5, 19.875, 29.875]]
    assert placement("y.zarr", 1) == [[1, 1, 0.5, 0.5], [0, 9.5, 20, 30]]
    assert_same(got["0"][:, ::2, ::2, ::2], data)
    assert_same(got["1"][:, ::2], data)


@pytest.mark.parametrize(
    ("form", "compression"),
    [("zarr2", "zstd"), ("zarr2", "gzip"), ("zarr2", "none"), ("zarr3", "blosc"), ("zarr3", "gzip"), ("zarr3", "zstd")],
)
def test_an_array_is_written_as_it_is(form, compression):
    np.save("x.npy", data := pixels(1, 2, 9, 8))
    got = zarr.open_array(convert(model(2), "x.npy", "y", "--output-format", form, "--compression", compression))
    assert got.metadata.zarr_format == int(form[-1])
    assert_same(got[...], data)


def test_many_chunks_are_written_in_shards():
    source = image([data := pixels(65, 1, 3, 4)], 3)
    got = zarr.open_array(f"{convert(model(65, 3), source, 'y.ome.zarr')}/0")
    assert got.shards
    assert_same(got[...], data)


def test_levels_and_series():
    data = pixels(1, 2, 8, 8)
    zarr.open_group("x.zarr", mode="w", zarr_format=2).attrs["bioformats2raw.layout"] = 3
    assert "group" in refusal(model(1, 3), "x.zarr")
    image([data], path="x.zarr/0")
    image([data + 1, data[..., ::2, ::2]], path="x.zarr/1")
    assert_same(seen(model(1, 3), "x.zarr")[0], data)
    assert_same(seen(model(1, 3), "x.zarr", "--series", "1", "--level", "1")[0], data[..., ::2, ::2])
    assert "level 1" in refusal(model(1, 3), "x.zarr", "--level", "1")


def test_names_of_dimensions_and_no_data():
    data = pixels(9, 8, 3)
    data[2, 3] = -1
    zarr.create_array("x.zarr", data=data, dimension_names=["y", "x", "band"], attributes={"nodata": -1})
    got = zarr.open_array(convert(model(3), "x.zarr", "y.zarr"))
    assert (got.metadata.dimension_names, got.attrs["nodata"], got.fill_value) == (("c", "y", "x"), -1, -1)
    assert_same(got[...], data.transpose(2, 0, 1))


def test_damage_is_refused_only_where_it_is_read():
    zarr.create_array("x.zarr", data=(data := pixels(1, 1, 8, 8)), chunks=(1, 1, 2, 4), shards=(1, 1, 4, 8))
    shard = Path("x.zarr/c/0/0/0/0")
    overwrite(shard, 0, b"junk")
    assert "zstd" in refusal(model(), "x.zarr")
    assert "checksum" in refusal(model(), cut(shard, 0.9) and "x.zarr")
    assert_same(seen(model(), "x.zarr", "--region", "0:1,0:1,4:8,0:8"), data[:, :, 4:])
    cut("x.zarr/zarr.json")
    assert "damaged" in refusal(model(), "x.zarr")


@pytest.mark.parametrize("path", ["../other.zarr/s0", "file:other.zarr/s0"])
def test_an_image_cannot_name_what_is_outside_it(path):
    image([pixels(1, 2, 3, 4)], path="other.zarr")
    attributes = Path(image([pixels(1, 2, 3, 4)]), ".zattrs")
    attributes.write_text(attributes.read_text().replace('"s0"', json.dumps(path)))
    assert "not inside it" in refusal(model(1, 3), "x.zarr")


def test_an_unknown_filter_is_named():
    zarr.create_array("x.zarr", data=pixels(1, 1, 3, 4), zarr_format=2, filters=[numcodecs.Delta("f4")])
    assert "'delta'" in refusal(model(), "x.zarr")
