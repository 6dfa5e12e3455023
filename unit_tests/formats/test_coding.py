"""The quick ways in which samples are coded and halved, against other programs' decoders and NumPy."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from conversions import assert_same, convert, model, pixels
from PIL import Image

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


def patchwork(channels, dtype):
    """Noise, which is stored, above a slope and a blank, which are coded. Its sides are odd, and of several chunks."""
    data = pixels(channels, 801, 531, dtype=dtype, top=256 ** min(np.dtype(dtype).itemsize, 2))
    data[:, 300:600] = np.arange(531) // 3 + data[:, 300:600] // 64 % 4
    data[:, 600:] = 7
    np.save("x.npy", data[None])
    return data


def written(data, target, *options):
    return convert(model(len(data), dtype=data.dtype), "x.npy", target, "--tile", "100x531", *options)


def halved(data):
    """Means of what there is of each cell, rounded up from halves."""
    height, width = data.shape[1:]
    even = np.pad(data, [(0, 0), (0, height % 2), (0, width % 2)], "edge")
    return ((even.reshape(len(data), -1, 2, (width + 1) // 2, 2).sum((2, 4)) + 2) // 4).astype(data.dtype)


@pytest.mark.parametrize("compression", ["deflate", "zstd"])
@pytest.mark.parametrize(("channels", "dtype"), [(3, np.uint8), (4, np.uint16), (3, np.float32)])
def test_a_tiff_has_its_samples_whether_they_shrink_or_not(compression, channels, dtype):
    data = patchwork(channels, dtype)
    assert_same(rasterio.open(written(data, "y.tif", "--compression", compression)).read(), data)
    assert Path("y.tif").stat().st_size < 0.7 * data.nbytes


def test_a_png_mixes_stored_and_coded_blocks():
    data = patchwork(3, np.uint8)
    assert_same(np.asarray(Image.open(written(data, "y.png"))).transpose(2, 0, 1), data)
    assert Path("y.png").stat().st_size < 0.7 * data.nbytes


@pytest.mark.parametrize("backend", ["cpu", "reference"], ids=["the plan's thread", "a thread of its own"])
def test_files_that_are_coded_beside_the_run_and_pass_the_cache_are_exact(backend):
    """Each is several stretches long, and the next one's input."""
    data = pixels(3, 1500, 1501, dtype=np.uint8)
    tifffile.imwrite(source := "x.tif", data, photometric="rgb", tile=(128, 128))
    options = ["--tile", "100x1501", "--threads", "2", "--backend", backend, "--range", "raw", "--output-range", "raw"]
    for target in "y.png", "y.zarr", "y.tif":
        source = convert(model(3, dtype=np.uint8), source, target, *options)
    assert_same(zarr.open("y.zarr")[...], data)
    assert_same(tifffile.imread("y.tif").transpose(2, 0, 1), data)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_pyramids_of_pixels_are_rounded_means(dtype):
    data = patchwork(3, dtype)
    planes = zarr.open_group(written(data, "y.ome.zarr"), mode="r")
    interleaved = tifffile.TiffFile(written(data, "y.cog.tif")).pages
    for level in range(3):
        assert_same(planes[str(level)][...], data)
        assert_same(interleaved[level].asarray().transpose(2, 0, 1), data)
        data = halved(data)
