import io
import os
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import fovea
import h5py
import numpy as np
import pytest
import zarr
from fovea import ops
from networks import UPSCALER, assert_close, conv_relu, graph_of, noise, unet, whole
from tqdm import tqdm

IMAGE = noise(1, 3, 40, 48)


class Recorder:
    """Slices like an array, and remembers how."""

    def __init__(self, array, damage=lambda part: part):
        self.array, self.shape, self.dtype, self.damage, self.boxes = array, array.shape, array.dtype, damage, []

    def __getitem__(self, box):
        self.boxes.append(box)
        return self.damage(self.array[box])


def misaligned(array):
    result = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    result[...] = array
    return result


@pytest.mark.parametrize("options", [{}, {"tile": (16, 16)}, {"memory": "24K"}])
@pytest.mark.parametrize(
    "layout", [np.asfortranarray, lambda x: x.repeat(2, 3)[..., ::2], lambda x: x.astype(">f4"), misaligned]
)
def test_any_layout_in_and_out(layout, options):
    graph = conv_relu()
    expected = whole(graph, IMAGE)
    plan, target = graph.compile(**options), layout(np.zeros_like(expected))
    assert_close(plan.run({"x": layout(IMAGE)})["y"], expected)
    assert plan.run(IMAGE, target)["y"] is target
    assert_close(target.astype(np.float32), expected)


def test_a_run_does_not_depend_on_the_one_before():
    graph = conv_relu()
    plan, small = graph.compile(), IMAGE[..., :9].copy()
    inputs = [IMAGE, -IMAGE, np.asfortranarray(IMAGE), -IMAGE, misaligned(IMAGE), small, -small, IMAGE]
    results = [plan.run({"x": x} if i % 2 else x)["y"] for i, x in enumerate(inputs)]
    for x, y in zip(inputs, results, strict=True):
        assert_close(y, whole(graph, x))
    assert plan.run(IMAGE, region=np.s_[..., :2])["y"].shape[-1] == 2
    assert_close(plan.run(IMAGE)["y"], results[0])
    with pytest.raises(fovea.NotFoundError):
        plan.run({"x": IMAGE, "z": IMAGE})


def test_the_values_of_like_inputs_may_give_other_shapes():
    graph = fovea.Graph()
    graph.output("y", ops.Reshape(graph.input("x", (6,)), graph.input("shape", (2,), np.int64)))
    plan = graph.compile()
    for shape in (2, 3), (3, 2), (3, 2), (1, 6):
        assert plan.run({"x": noise(6), "shape": np.array(shape)})["y"].shape == shape


def test_dense_arrays_are_not_copied():
    plan, x = graph_of(ops.Neg, [None]).compile(), noise(1 << 18)
    x.flags.writeable = False
    target = np.empty_like(x)
    tracemalloc.start()
    plan.run(x, target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10
    np.testing.assert_array_equal(target, -x)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_types_scalars_and_empty_arrays(dtype, shape):
    x = np.arange(1, 1 + np.prod(shape)).reshape(shape).astype(dtype)
    np.testing.assert_array_equal(whole(graph_of(ops.Transpose, None, dtype), x), x.T, strict=True)


def test_results_are_not_overwritten_and_shapes_may_depend_on_values():
    graph = fovea.Graph()
    x = graph.input("x", [None])
    graph.output("where", ops.NonZero(x))
    graph.output("folded", ops.Reshape(x, graph.input("shape", [2], np.int64)))
    plan = graph.compile()
    first = plan.run({"x": [0, 1, 0, 2], "shape": [1, 4]})
    second = plan.run({"x": [3, 0, 0, 0], "shape": [2, 2]})
    assert (first["where"].tolist(), first["folded"].tolist()) == ([[1, 3]], [[0, 1, 0, 2]])
    assert (second["where"].tolist(), second["folded"].tolist()) == ([[0]], [[3, 0], [0, 0]])
    assert plan.prepare({"x": (4,), "shape": np.array([4, 1])}) == {
        "where": None,
        "folded": fovea.Spec((4, 1), x.dtype),
    }


@pytest.fixture(params=["memmap", "zarr", "hdf5"])
def create(request, tmp_path):
    with h5py.File(tmp_path / "arrays.h5", "w") as file:
        yield {
            "memmap": lambda name, shape: np.memmap(tmp_path / name, np.float32, "w+", shape=shape),
            "zarr": lambda name, shape: zarr.create_array(
                tmp_path / name, shape=shape, dtype="f4", chunks=(1, 3, 32, 32)
            ),
            "hdf5": lambda name, shape: file.create_dataset(name, shape, np.float32, chunks=True),
        }[request.param]


def test_tiles_from_and_into_files(create):
    graph = fovea.load(UPSCALER)
    plan = graph.compile(tile=(48, 48))
    (spec,) = plan.prepare(IMAGE.shape).values()
    source, target = create("source", IMAGE.shape), create("target", spec.shape)
    source[...] = IMAGE
    plan.run(source, target)
    assert plan.report.tiles == 4
    assert_close(target[...], whole(graph, IMAGE))


def test_a_budget_bounds_memory_and_reads(tmp_path):
    graph, source = unet(), Recorder(noise(1, 3, 256, 128))
    plan = graph.compile(memory="256k", spill=tmp_path, profile=True)
    assert_close(plan.run(source)["y"], whole(graph, source.array))
    assert 0 < plan.report.peak_bytes <= 256 << 10
    assert max(source.array[box].size for box in source.boxes) < source.array.size / 2
    assert sum(stage.merges for stage in plan.stages) == 5
    assert {step.backend for step in plan.steps} == {"cpu"}
    with pytest.raises(MemoryError, match="the least that would do"):
        conv_relu().compile(memory=100).prepare(source)


def test_a_region_reads_only_its_field():
    graph, source = conv_relu(), Recorder(IMAGE)
    plan = graph.compile()
    assert_close(plan.run(source, region=np.s_[..., 10:12, -5:])["y"], whole(graph, IMAGE)[..., 10:12, -5:])
    assert source.boxes == [np.s_[0:1, 0:3, 9:13, 42:48]]
    assert plan.run(IMAGE)["y"].shape == (1, 4, 40, 48)


def test_progress():
    plan, seen = conv_relu().compile(tile=(8, 8)), []
    plan.run(IMAGE, progress=seen.append)
    assert seen == sorted(seen) and len(seen) > 30 and seen[-1] == 1
    for total in None, 7:
        with tqdm(total=total, file=io.StringIO()) as bar:
            plan.run(IMAGE, progress=bar)
            assert bar.n == (total or 100)


@pytest.mark.parametrize(
    ("run", "error", "message"),
    [
        (lambda plan: plan.run({"z": IMAGE}), KeyError, "no input 'z'; it has 'x'"),
        (lambda plan: plan.run({}), ValueError, "'x' is not given"),
        (lambda plan: plan.run(IMAGE.astype(np.uint8)), ValueError, "takes float32, not uint8"),
        (lambda plan: plan.run(None), TypeError, "input 'x' takes float32, not object"),
        (lambda plan: plan.run(IMAGE[0, 0]), ValueError, "another number of axes"),
        (lambda plan: plan.run(IMAGE[:, :2]), ValueError, "the model declares"),
        (lambda plan: plan.run(IMAGE, {"z": IMAGE}), KeyError, "no output 'z'"),
        (lambda plan: plan.run(IMAGE, noise(3)), ValueError, "is float32 1x4x40x48"),
        (lambda plan: plan.run(IMAGE, IMAGE[:]), ValueError, "overlaps"),
        (lambda plan: plan.run(IMAGE, np.broadcast_to(np.float32(0), (1, 4, 40, 48))), ValueError, "read-only"),
        (lambda plan: plan.run(IMAGE, []), TypeError, "slice assignment"),
        (lambda plan: plan.run(IMAGE, region=np.s_[..., ::2]), ValueError, "step of 1"),
        (lambda plan: plan.run(IMAGE, region=np.s_[0, 4]), ValueError, "outside"),
        (lambda plan: plan.run(Recorder(IMAGE, lambda part: part[0])), ValueError, "a slice of input 'x'"),
        (lambda plan: plan.run(Recorder(IMAGE, lambda part: 1 / 0)), ZeroDivisionError, "zero"),
        (lambda plan: plan.run(IMAGE, progress=lambda done: plan.run(IMAGE)), fovea.Error, "its own run"),
    ],
)
def test_a_refused_run_leaves_the_plan_usable(run, error, message):
    graph = conv_relu()
    plan = graph.compile(tile=(16, 16))
    with pytest.raises(error, match=message):
        run(plan)
    assert_close(plan.run(IMAGE)["y"], whole(graph, IMAGE))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"backend": "cuda"}, KeyError, "cpu"),
        ({"memory": "lots"}, ValueError, "64M"),
        ({"memory": -1}, ValueError, "positive"),
        ({"tile": (2.5, 4)}, TypeError, "integer"),
        ({"tile": (0, 4)}, ValueError, "tile"),
        ({"threads": -1}, ValueError, "threads"),
        ({"precision": "fp8"}, ValueError, "fp16"),
        ({"tiles": (4, 4)}, TypeError, "no option 'tiles'"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        conv_relu().compile(**options)


def test_threads_share_a_plan():
    graph = conv_relu()
    plan, images = graph.compile(tile=(8, 8)), [noise(1, 3, 10 + i % 5, 20, seed=i) for i in range(60)]
    with ThreadPoolExecutor(4) as pool:
        for image, outputs in zip(images, pool.map(plan.run, images), strict=True):
            assert_close(outputs["y"], whole(graph, image))


def long_loop():
    body = fovea.Graph()
    body.input("round", [], np.int64)
    body.output("again", ops.Identity(body.input("going", [], bool)))
    body.output("next", ops.Neg(body.input("value", None)))
    return graph_of(lambda x: ops.Loop(np.int64(10**8), np.True_, x, body=body), [None, None])


def long_chain():
    def build(x):
        weights = x.graph.constant(noise(1000, 1000))
        for _ in range(1000):
            x = x @ weights
        return x

    return graph_of(build, [None, None])


@pytest.mark.parametrize(("make", "options"), [(long_loop, {}), (long_chain, {}), (long_chain, {"tile": (500, 1000)})])
def test_another_thread_runs_and_ctrl_c_stops_a_run(make, options):
    plan, x = make().compile(threads=1, **options), np.zeros((1000, 1000), np.float32)
    target = np.ones_like(x)
    plan.prepare(x)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        plan.run(x, target)
    signal.signal(signal.SIGINT, handler)
    assert target.all()
