"""An output that overlaps an input is right, or is refused with the input whole."""

import mmap
import os
from contextlib import ExitStack
from pathlib import Path

import dask
import dask.array as da
import fovea
import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from fovea import ops
from networks import assert_close, conv, graph_of, noise, whole

IMAGE = noise(1, 3, 10, 13)
GRAPH = graph_of(lambda x: conv(x, 3))
EXPECTED = whole(GRAPH, IMAGE)


class Wrapper:
    shape, dtype = IMAGE.shape, IMAGE.dtype

    def __init__(self, inner):
        self.parts = {"inner": [inner]}

    def __getitem__(self, box):
        return self.parts["inner"][0][box]

    def __setitem__(self, box, values):
        self.parts["inner"][0][box] = values


class ByName(Wrapper):
    def __init__(self):
        pass

    def __getitem__(self, box):
        return np.load("x.npy")[box]


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """Keeps a file open until the test ends. The image is in a file of each kind, to which there are links."""
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", IMAGE)
    IMAGE.tofile("x.raw")
    zarr.open_group("x.zarr")
    zarr.open_array("x.zarr", path="x", mode="w", shape=IMAGE.shape, dtype="f4", chunks=(1, 3, 4, 4))[...] = IMAGE
    with h5py.File("x.h5", "w") as file:
        file["x"] = IMAGE
    os.link("x.npy", "hard.npy")
    Path("link.zarr").symlink_to("x.zarr")
    with ExitStack() as stack:
        yield stack.enter_context


def twice(make):
    return make(), make()


def around(array, source=lambda x: x, target=lambda x: x):
    return source(array), target(array)


def raw_map():
    with Path("x.raw").open("r+b") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0), np.float32).reshape(IMAGE.shape)


def stored():
    return zarr.open_array("x.zarr/x", mode="r+")


def in_memory():
    store = {}
    zarr.open_array(store, mode="w", shape=IMAGE.shape, dtype="f4")[...] = IMAGE
    return twice(lambda: zarr.open_array(store, mode="r+"))


def netcdf(opened):
    file = opened(netCDF4.Dataset("x.nc", "w"))
    for name, extent in zip("ncyx", IMAGE.shape, strict=True):
        file.createDimension(name, extent)
    file.createVariable("image", "f4", tuple("ncyx"))[...] = IMAGE
    return file["image"]


def virtual(opened):
    file, layout = opened(h5py.File("x.h5", "r+")), h5py.VirtualLayout(IMAGE.shape, "f4")
    layout[...] = h5py.VirtualSource(file["x"])
    return file.create_virtual_dataset("view", layout), file["x"]


def delayed(function, *arguments):
    return da.from_delayed(dask.delayed(function)(*arguments), IMAGE.shape, IMAGE.dtype)


REFUSED = {
    "a view": lambda _: around(IMAGE.copy(), lambda x: x[..., ::-1]),
    "xarray": lambda _: around(IMAGE.copy(), xr.DataArray),
    "into xarray": lambda _: around(IMAGE.copy(), target=xr.DataArray),
    "maps of hard links": lambda _: (np.load("x.npy", "r"), np.load("hard.npy", "r+")),
    "a map without its batch axis": lambda _: (np.load("x.npy", "r")[0], np.load("x.npy", "r+")),
    "bare maps": lambda _: twice(raw_map),
    "zarr through a link": lambda _: (zarr.open_group("link.zarr", mode="r")["x"], stored()),
    "zarr in memory": lambda _: in_memory(),
    "hdf5": lambda opened: twice(lambda: opened(h5py.File("x.h5", "r+"))["x"]),
    "netcdf": lambda opened: around(netcdf(opened)),
}
WAITING = {
    "dask of zarr": lambda _: (da.from_zarr("link.zarr/x"), stored()),
    "dask of hdf5": lambda opened: around(opened(h5py.File("x.h5", "r+"))["x"], lambda x: da.from_array(x, 4) + 0),
    "dask of netcdf": lambda opened: around(netcdf(opened), da.from_array),
    "xarray of dask of zarr": lambda _: (xr.DataArray(da.from_zarr("x.zarr/x")), stored()),
    "a task that names the file": lambda _: (delayed(np.load, "x.npy"), np.load("hard.npy", "r+")),
    "a closure": lambda _: around(IMAGE.copy(), lambda x: delayed(lambda: x.copy())),
    "wrappers of wrappers": lambda _: around(IMAGE.copy(), lambda x: Wrapper(Wrapper(xr.DataArray(x)))),
    "wrappers on both sides": lambda _: (Wrapper(raw_map()), Wrapper(raw_map())),
    "code that names the file": lambda _: (ByName(), np.load("x.npy", "r+")),
    "a virtual dataset": virtual,
}


@pytest.mark.filterwarnings("ignore::fovea.ConversionWarning")
@pytest.mark.parametrize("kind", REFUSED)
def test_a_plain_overlap_is_refused(kind, opened):
    source, target = REFUSED[kind](opened)
    with pytest.raises(fovea.InvalidError, match="overlaps an input"):
        GRAPH.compile(tile=4).run(source, target)
    np.testing.assert_array_equal(target[...], IMAGE)


@pytest.mark.parametrize("options", [{}, {"memory": "1M"}])
@pytest.mark.parametrize("kind", WAITING)
def test_an_output_waits_for_a_wrapper_of_it(kind, options, opened):
    source, target = WAITING[kind](opened)
    assert GRAPH.compile(tile=(4, 13), **options).run(source, target)["y"] is target
    assert_close(target[...], EXPECTED)


def test_a_waiting_output_may_be_larger_than_the_budget():
    state = noise(2, 300, 200)
    expected = -state
    graph_of(ops.Neg, state.shape).compile(memory="64K").run(xr.DataArray(da.from_array(Slicer(state))), state)
    np.testing.assert_array_equal(state, expected)


class Slicer:
    def __init__(self, array):
        self.array, self.shape, self.dtype, self.ndim = array, array.shape, array.dtype, array.ndim

    def __getitem__(self, box):
        return self.array[box]


def test_only_a_possible_overlap_of_zarr_or_hdf5_needs_a_temporary_file(opened):
    plan, source = GRAPH.compile(tile=4, spill=False), xr.DataArray(da.from_zarr("x.zarr/x"))
    with pytest.raises(fovea.InvalidError, match="may overlap an input"):
        plan.run(source, stored())
    np.testing.assert_array_equal(stored(), IMAGE)
    beside = zarr.open_array("x.zarr/y", mode="w", shape=IMAGE.shape, dtype="f4")
    assert_close(plan.run(source, beside)["y"][...], EXPECTED)
    file = opened(h5py.File("x.h5", "r+"))
    assert_close(plan.run(Wrapper(file["x"]), file.create_dataset("y", IMAGE.shape, "f4"))["y"][...], EXPECTED)


def test_separate_parts_of_one_file_or_array_may_be_input_and_output(tmp_path):
    np.stack([IMAGE, IMAGE]).tofile(tmp_path / "x")
    halves = [np.memmap(tmp_path / "x", np.float32, "r+", at, IMAGE.shape) for at in (0, IMAGE.nbytes)]
    pairs = np.memmap(tmp_path / "pairs", np.float32, "w+", shape=(*IMAGE.shape, 2))
    pairs[..., 0] = IMAGE
    for source, target in halves, (pairs[..., 0], pairs[..., 1]):
        assert_close(GRAPH.compile(tile=4, spill=False).run(source, target)["y"], EXPECTED)


@pytest.mark.parametrize("options", [{}, {"tile": 4}])
def test_state_is_fed_back(options):
    plan, state = GRAPH.compile(**options), IMAGE
    for _ in range(3):
        state = plan.run(state)["y"]
    assert_close(state, whole(GRAPH, whole(GRAPH, EXPECTED)))
