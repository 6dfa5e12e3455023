"""Small files of each format, for the fuzz targets `files` and `frames`."""

import io
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import rasterio
import soundfile
import tifffile
import zarr
from PIL import Image
from PIL.TiffImagePlugin import IFDRational

STACK = np.arange(2 * 2 * 3 * 4, dtype=np.uint8).reshape(2, 2, 3, 4)


def tiffs() -> Iterator[bytes]:
    dialects: list[Any] = [{"imagej": True}, {"imagej": True, "truncate": True}, {"ome": True}, {"tile": (16, 16)}]
    for options in dialects:
        tifffile.imwrite(file := io.BytesIO(), STACK, photometric="minisblack", metadata={"axes": "ZCYX"}, **options)
        yield file.getvalue()
    exif = Image.Exif()
    exif.update(
        {0x10F: "A camera", 0x8769: {0x829A: IFDRational(1, 250), 0x8827: 400}, 0x8825: {1: "N", 2: (48.0, 51.0, 30.5)}}
    )
    for mode in ("1", "P", "RGBA", "CMYK"):
        Image.fromarray(STACK[0, 0]).convert(mode).save(file := io.BytesIO(), "tiff", exif=exif.tobytes())
        yield file.getvalue()
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine.scale(10, -10)}
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.MemoryFile() as memory:
        with memory.open(driver="GTiff", width=4, height=3, count=2, dtype="uint8", compress="lzw", **place) as scene:
            scene.write(STACK[0])
            scene.write_mask(STACK[0, 0] > 3)
            scene.descriptions = ("a", "b")
            scene.build_overviews([2])
        yield memory.read()


def zarrs() -> Iterator[bytes]:
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [2, 2]}]}
    ome: Any = {"multiscales": [{"axes": [{"name": name, "unit": "meter"} for name in "yx"], "datasets": [level]}]}
    keys = {"name": "default", "separator": "."}
    forms: list[tuple[Any, Any, list[str]]] = [
        (2, {"order": "F"}, [".zattrs", "0/.zarray", "0/0.0"]),
        (3, {"shards": (4, 4), "chunk_key_encoding": keys}, ["zarr.json", "0/zarr.json", "0/c.0.0"]),
    ]
    for version, options, parts in forms:
        with tempfile.TemporaryDirectory() as folder:
            group = zarr.open_group(folder, mode="w", zarr_format=version, attributes=ome)
            group.create_array("0", data=STACK[0, 0], chunks=(2, 2), **options)
            yield b"\0".join(Path(folder, part).read_bytes() for part in parts)


def frames() -> Iterator[bytes]:
    exif = Image.Exif()
    exif.update({0x112: 6, 0x11A: IFDRational(72), 0x8769: {0xA002: 4}})
    for form in ("png", "jpeg", "webp"):
        for mode in ("L", "RGB"):
            Image.fromarray(STACK[0, 0]).convert(mode).save(file := io.BytesIO(), form, exif=exif.tobytes())
            yield file.getvalue() * 2
    for colours, size in (("420jpeg", 17), ("422p10", 42), ("mono", 9)):
        yield f"YUV4MPEG2 W3 H3 F25:1 C{colours} XCOLORRANGE=FULL\n".encode() + (b"FRAME\n" + bytes(size)) * 2
    yield from (b"1:99", b"3,2,alpha", b"T=0,Z=0", b"NCXY", b"2x1", b"uint16", b"0.5,1e3,nan")


def files() -> Iterator[bytes]:
    yield from tiffs()
    yield from zarrs()
    yield nibabel.Nifti1Image(STACK, np.eye(4)).to_bytes()
    yield nibabel.Nifti2Image(STACK, np.eye(4)).to_bytes()
    for form in ("WAV", "FLAC"):
        soundfile.write(file := io.BytesIO(), np.zeros((20, 2)), 8000, format=form)
        yield file.getvalue()
