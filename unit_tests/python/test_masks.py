"""What lies under a mask is never taken as data."""

from uuid import uuid4

import dask.array as da
import fovea
import fovea.backend
import fovea.dask
import netCDF4
import numpy as np
import onnx
import pytest
from fovea import ops
from networks import assert_close, conv_relu, graph_of, noise, whole

IMAGE = noise(1, 3, 10, 13)
MASKED = np.ma.masked_equal(IMAGE, IMAGE[0, 1, 5, 5])


def netcdf(array):
    file = netCDF4.Dataset(f"{uuid4()}.nc", "w", diskless=True)
    for name, extent in zip("ncyx", array.shape, strict=True):
        file.createDimension(name, extent)
    file.createVariable("image", "f4", tuple("ncyx"), fill_value=-9999)[...] = array
    return file["image"]


def chunked(array):
    return da.from_array(array, 4, asarray=False)


def set_weights(values):
    graph = graph_of(lambda x: x + x.graph.constant(IMAGE, "weights"))
    graph.weights["weights"].data = values
    return whole(graph, np.zeros_like(IMAGE))


SOURCES = {
    "array": lambda x: x,
    "strided": lambda x: x.repeat(2, 3)[..., ::2],
    "float64": lambda x: x.astype(float),
    "list": lambda x: [list(x[0])],
    "dask": chunked,
    "dask, converted": lambda x: chunked(x[0].astype(float)),
    "netcdf": netcdf,
}
USES = {
    "run": lambda x: whole(graph_of(ops.Identity), x),
    "tiles": lambda x: graph_of(ops.Identity).compile(tile=3).run(x)["y"],
    "dask": lambda x: fovea.dask.apply(graph_of(ops.Identity), x).compute(scheduler="synchronous"),
    "backend": lambda x: fovea.backend.run_node(onnx.helper.make_node("Identity", ["x"], ["y"]), [x])[0],
    "constant": lambda x: fovea.Graph().constant(x).data,
    "operand": lambda x: whole(
        graph_of(lambda zero: ops.Add(zero, ops.Cast(zero.graph.apply("Identity", x), to=1))), 0 * IMAGE
    ),
    "weights": set_weights,
}


@pytest.mark.filterwarnings("ignore::fovea.ConversionWarning")
@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("source", SOURCES)
def test_masked_elements_are_refused(source, use):
    with pytest.raises(fovea.InvalidError, match="masked elements"):
        USES[use](SOURCES[source](MASKED))


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("source", ["array", "dask", "netcdf"])
def test_a_mask_that_hides_nothing_is_harmless(source, use):
    assert_close(USES[use](SOURCES[source](np.ma.array(IMAGE, mask=False))), IMAGE)


@pytest.mark.parametrize("chunks", [4, (1, 3, 5, 13)])
def test_halos_keep_their_masks(chunks):
    result = fovea.dask.apply(conv_relu(), da.from_array(MASKED, chunks, asarray=False))
    with pytest.raises(fovea.InvalidError, match="masked elements"):
        result[..., 4, :].compute(scheduler="synchronous")


def test_an_attribute_is_refused():
    with pytest.raises(fovea.InvalidError, match="masked elements"):
        graph_of(lambda x: ops.Transpose(x, perm=np.ma.masked_equal([0, 1, 3, 2], 2)))


def test_an_old_mask_does_not_hide_results():
    target = np.ma.masked_all_like(IMAGE)
    graph_of(ops.Neg).compile().run(IMAGE, target)
    np.testing.assert_array_equal(target.filled(np.nan), -IMAGE)
