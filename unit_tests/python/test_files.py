"""Plans that run on files, and runs that resume."""

import os
import signal
import time
import typing
from pathlib import Path

import fovea
import numpy as np
import pytest
import zarr
from fovea import _files, ops
from networks import conv, graph_of
from PIL import Image

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PIXELS).save("x.png")


def test_files_and_arrays_mix():
    plan, x = graph_of(ops.Identity, (1, 3, None, None)).compile(tile=8), PIXELS.transpose(2, 0, 1)[None]
    assert plan.run("x.png", out=Path("y.png")) == {"y": Path("y.png")}
    np.testing.assert_array_equal(Image.open("y.png"), PIXELS)
    np.testing.assert_array_equal(plan.run(Path("x.png"), range=(0, 255), bands=[3, 2, 1])["y"], x[:, ::-1])
    plan.run(np.float32(x), out="y.png", argmax=True)
    np.testing.assert_array_equal(Image.open("y.png"), PIXELS.argmax(2))
    plan.run("x.png", out="y.png", region=np.s_[..., 2:9, 5:], output_type=np.uint8)
    np.testing.assert_array_equal(Image.open("y.png"), PIXELS[2:9, 5:])
    np.testing.assert_array_equal(plan.run(np.float32(x))["y"], x)


def test_notices_are_warnings_and_failures_are_exceptions():
    plan = graph_of(ops.Identity, (1, 1, None, None)).compile()
    Path("bad.png").write_bytes(b"\x89PNG")
    with pytest.warns(fovea.ConversionWarning) as notices, pytest.raises(fovea.FileError, match="1 of 2 files failed"):
        plan.run(["bad.png", "x.png"], out="out/{name}.png")
    assert "x.png: converting colour to grey" in [str(notice.message) for notice in notices]
    assert Image.open("out/x.png").mode == "L"
    with pytest.raises(TypeError, match="no setting 'men'"):
        plan.run("x.png", men=1)
    with pytest.raises(TypeError, match="outputs that are files"):
        plan.run("x.png", argmax=True)


def test_the_keywords_are_the_library_s():
    library = _files.load_part("io")
    names = {_files.text(row.name).replace("-", "_") for row in _files.listed(library.fv_setting_at)}
    assert set(typing.get_type_hints(fovea.Settings)) == names


def chunks_begun():
    return [path for path in Path("y.ome.zarr.partial/0").rglob("0") if path.is_file()]


def die_halfway(plan, chunks=0, **settings):
    def die(done):
        deadline = time.monotonic() + 30  # another thread writes the chunks, one after the other
        while done > 0.7 and len(chunks_begun()) < chunks and time.monotonic() < deadline:
            time.sleep(0.01)
        if done > 0.7:
            os.kill(os.getpid(), signal.SIGKILL)

    if not (child := os.fork()):
        plan.run("x.npy", out="y.ome.zarr", progress=die, **settings)
        os._exit(1)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    assert not Path("y.ome.zarr").exists()


def levels(path):
    return {name: array[...] for name, array in zarr.open_group(path, mode="r").arrays()}


@pytest.mark.parametrize(
    ("options", "settings"),
    [({"tile": (128, 4096)}, {}), ({"window": (200, 64)}, {"argmax": True, "output_type": "int64"})],
)
def test_a_killed_run_resumes(options, settings):
    np.save("x.npy", np.random.default_rng(0).random((1, 1, 4500, 70), np.float32))
    graph = graph_of(conv, (1, 1, None, None))
    plan = graph.compile(threads=1, **options)
    plan.run("x.npy", out="whole.ome.zarr", **settings)
    die_halfway(plan, chunks=2, **settings)
    max(chunks_begun(), key=str).write_bytes(b"lost")
    with pytest.warns(fovea.ConversionWarning, match=r"resuming a killed run, which finished [1-9]"):
        plan.run("x.npy", out="y.ome.zarr", **settings)
    whole, resumed = levels("whole.ome.zarr"), levels("y.ome.zarr")
    assert len(whole) > 1
    for name, values in whole.items():
        np.testing.assert_allclose(resumed[name], values, atol=1e-5)
    assert sorted(path.name for path in Path().iterdir()) == ["whole.ome.zarr", "x.npy", "x.png", "y.ome.zarr"]


def test_a_run_that_differs_does_not_resume():
    np.save("x.npy", np.ones((1, 1, 64, 8), np.float32))
    plan = graph_of(conv, (1, 1, None, None)).compile(threads=1, tile=8)
    die_halfway(plan)
    other = graph_of(lambda x: conv(x, 5), (1, 1, None, None))
    with pytest.raises(fovea.InvalidError, match="another model"):
        other.compile().run("x.npy", out="y.ome.zarr")
    with pytest.raises(fovea.InvalidError, match="other options"):
        plan.run("x.npy", out="y.ome.zarr", mean=1)
    os.utime("x.npy", (0, 0))
    with pytest.raises(fovea.InvalidError, match=r"another input.*--restart"):
        plan.run("x.npy", out="y.ome.zarr")
    plan.run("x.npy", out="y.ome.zarr", restart=True)
    assert not Path("y.ome.zarr.partial").exists()


def test_a_folder_of_other_files_is_not_replaced():
    Path("y.zarr").mkdir()
    Path("y.zarr/thesis.txt").write_text("mine")
    with pytest.raises(fovea.InvalidError, match="not replaced"):
        graph_of(ops.Identity, (1, 3, None, None)).compile().run("x.png", out="y.zarr")
    assert Path("y.zarr/thesis.txt").exists()
