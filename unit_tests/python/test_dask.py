import os
import pickle
import signal
import sys

import dask
import dask.array as da
import fovea
import fovea.dask
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster
from distributed.diagnostics.plugin import WorkerPlugin
from fovea import layers, ops
from networks import UPSCALER, assert_close, conv, conv_relu, graph_of, noise, unet, whole

IMAGE = noise(1, 3, 72, 88) + np.linspace(0, 5, 88, dtype=np.float32)


def lazy(array=IMAGE, chunks=(1, 3, 32, 40)):
    return da.from_array(array, chunks)


GRAPHS = {
    "upscaler": lambda: fovea.load(UPSCALER),
    "unet": unet,
    "valid and strided": lambda: graph_of(lambda x: layers.conv(x, 2, kernel_shape=[5, 5], strides=[3, 2])),
    "fractional resize": lambda: graph_of(
        lambda x: ops.Resize(x, sizes=[1, 3, 101, 50], mode="cubic", coordinate_transformation_mode="align_corners")
    ),
    "reflected": lambda: graph_of(lambda x: ops.Pad(x, [0, 0, 40, 3, 0, 0, 5, 50], mode="reflect")),
    "constant image": lambda: graph_of(lambda x: x * noise(72, 88)),
    "group norm": lambda: graph_of(lambda x: layers.group_norm(conv(x), num_groups=2)),
    "excite": lambda: graph_of(lambda x: x * ops.Sigmoid(ops.GlobalMaxPool(x))),
    "classifier": lambda: graph_of(lambda x: layers.fc(ops.GlobalAveragePool(conv(x)), 5)),
    "softmax over a row": lambda: graph_of(ops.Softmax),
    "scalar": lambda: graph_of(lambda x: ops.ReduceLogSumExp(x, keepdims=0)),
    "integer sum": lambda: graph_of(lambda x: ops.ReduceSum(ops.Cast(x * 9, to=np.int64), axes=[2], keepdims=0)),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_equals_one_process(name):
    graph = GRAPHS[name]()
    assert_close(fovea.dask.apply(graph, lazy()).compute(), whole(graph, IMAGE))


@pytest.mark.parametrize("chunks", [(1, 1, 32, 32), (1, 3, (1, 50, 21), (87, 1)), (1, 3, 13, 15), -1])
def test_any_chunks(chunks):
    graph = unet()
    assert_close(fovea.dask.apply(graph, lazy(chunks=chunks)).compute(), whole(graph, IMAGE))


def test_chunks_follow_the_input_but_channels_stay_whole():
    result = fovea.dask.apply(fovea.load(UPSCALER), lazy(chunks=(1, 1, 32, 40)))
    assert result.chunks == ((1,), (3,), (64, 64, 16), (80, 80, 16))


def test_a_block_reads_only_the_chunks_that_it_needs():
    graph, read = conv_relu(), []

    def record(chunk, block_id):
        read.append(block_id[2:])
        return chunk

    result = fovea.dask.apply(graph, lazy().map_blocks(record, meta=IMAGE[:0, :0, :0, :0]))
    assert not read
    assert_close(result[..., :5, :5].compute(), whole(graph, IMAGE)[..., :5, :5])
    assert sorted(read) == [(0, 0), (0, 1), (1, 0), (1, 1)]


def test_only_the_halo_of_a_large_neighbour_travels():
    graph, image = conv_relu(), noise(1, 3, 400, 400)
    result = fovea.dask.apply(graph, lazy(image, (1, 3, 200, 200)))
    halos = [key for key in result.dask if key[0].startswith("halo-")]
    assert sorted(halo.size for halo in dask.get(dict(result.dask), halos)) == [3] * 4 + [600] * 8
    assert_close(result.compute(), whole(graph, image))


def test_several_inputs_and_outputs():
    graph = fovea.Graph()
    product = graph.input("gain", [3, 1, 1]) * graph.input("x", [1, 3, None, None])
    pooled, places = ops.MaxPool(product, kernel_shape=[2, 2], strides=[2, 2]).node.outputs
    for name, tensor in {"product": product, "pooled": pooled, "places": places}.items():
        graph.output(name, tensor)
    gain = noise(3, 1, 1)
    (results,) = dask.compute(fovea.dask.apply_all(graph, {"gain": gain, "x": lazy()}))
    for name, expected in graph.compile().run({"gain": gain, "x": IMAGE}).items():
        np.testing.assert_array_equal(results[name], expected, strict=True)
    with pytest.raises(ValueError, match="give outputs by name"):
        fovea.dask.apply(graph, {"gain": gain, "x": lazy()})
    with pytest.raises(ValueError, match="'gain' is not given"):
        fovea.dask.apply(graph, {"x": lazy()}, "pooled")


@pytest.mark.parametrize("chunks", [(1, 3, 32, 40), (2, 1, 5, 100), -1])
@pytest.mark.parametrize("options", [{"window": 16}, {"window": (80, 24), "overlap": 0.6, "blend": "gaussian"}])
def test_a_sliding_window_equals_one_process(options, chunks):
    graph, images = unet(), np.concatenate([IMAGE, -IMAGE])
    want = graph.compile(**options).run(images)["y"]
    assert_close(fovea.dask.apply(graph, lazy(images, chunks), **options).compute(), want)


def test_a_sliding_window_with_several_inputs_and_outputs():
    graph = fovea.Graph()
    product = ops.Softmax(graph.input("gain", [3, 1, 1]) * graph.input("x", [1, 3, None, None]))
    graph.output("product", product)
    graph.output("pooled", ops.MaxPool(product, kernel_shape=[4, 4], strides=[4, 4]))
    gain, image = noise(3, 1, 1), IMAGE[..., :21, :33]
    (results,) = dask.compute(fovea.dask.apply_all(graph, {"gain": gain, "x": lazy(image, (1, 3, 4, 9))}, window=8))
    for name, expected in graph.compile(window=8).run({"gain": gain, "x": image}).items():
        assert_close(results[name], expected)


def test_refusals_come_before_any_work():
    with pytest.raises(ValueError, match="takes float32, not uint8"):
        fovea.dask.apply(conv_relu(), lazy().astype(np.uint8))
    with pytest.raises(NotImplementedError, match="depend on values"):
        fovea.dask.apply(graph_of(ops.NonZero), lazy())
    with pytest.raises(ValueError, match="the next size that the model takes is 16x16"):
        fovea.dask.apply(unet(), lazy(), window=13)


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        yield client


def compilations():
    return sys.modules["fovea.dask"]._compile.cache_info().misses


def test_two_workers_from_zarr_to_zarr(client, tmp_path):
    graph = unet()
    zarr.create_array(tmp_path / "image", data=IMAGE, chunks=(1, 3, 24, 24))
    fovea.dask.apply(graph, da.from_zarr(tmp_path / "image")).to_zarr(tmp_path / "result")
    assert_close(zarr.open_array(tmp_path / "result")[...], whole(graph, IMAGE))
    assert list(client.run(compilations).values()) == [1, 1]


@pytest.mark.filterwarnings("error:Sending large graph")
def test_a_large_model_stays_out_of_the_task_graph_and_outlives_the_workers(client):
    table = noise(3 << 20)
    graph = graph_of(lambda x: x + ops.Gather(table, ops.Cast(ops.Abs(x), to=np.int64)))
    result, again = fovea.dask.apply(graph, lazy()), fovea.dask.apply(graph, lazy(-IMAGE))
    assert len(pickle.dumps(dict(result.dask))) < table.nbytes / 20
    assert_close(result.compute(), whole(graph, IMAGE))
    del result
    client.restart_workers(list(client.nthreads()))
    assert_close(again.compute(), whole(graph, -IMAGE))
    assert len([key for key in client.futures if "model-" in str(key)]) == 1


class Killer(WorkerPlugin):
    """Kills the first worker that finishes a merge, by when both hold tiles that later stages need."""

    def __init__(self, marker):
        self.marker = marker

    def transition(self, key, start, finish, **_):
        if (start, finish) == ("executing", "memory") and str(key[0]).startswith("merge-") and not self.marker.exists():
            self.marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)


def test_a_worker_is_killed_mid_run(client, tmp_path):
    graph = unet()
    client.register_plugin(Killer(tmp_path / "killed"))
    assert_close(fovea.dask.apply(graph, lazy()).compute(), whole(graph, IMAGE))
    assert (tmp_path / "killed").exists()
