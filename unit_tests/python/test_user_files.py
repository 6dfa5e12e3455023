"""Arrays, models, paths and names as users have them."""

import pickle
import warnings
import zipfile

import dask.array as da
import fovea
import fovea.dask
import numpy as np
import pytest
from fovea import ops
from networks import assert_close, conv_relu, graph_of, noise, whole

IMAGE = noise(1, 3, 10, 13)


@pytest.mark.parametrize(
    ("stored", "warns"),
    [
        (np.asfortranarray(IMAGE), False),
        (IMAGE.astype(">f4"), False),
        (IMAGE.astype(float), True),
        (IMAGE[0], True),
        (np.asfortranarray(IMAGE[0].transpose(1, 2, 0), ">f8"), True),
    ],
    ids=["fortran", "big-endian", "float64", "no batch", "interleaved and all the rest"],
)
@pytest.mark.parametrize("mapped", [None, "r"])
def test_arrays_give_the_result_of_a_clean_one(stored, warns, mapped, tmp_path):
    np.save(tmp_path / "x.npy", stored)
    graph, x = conv_relu(), np.load(tmp_path / "x.npy", mapped)
    want = whole(graph, IMAGE)
    for run in (
        lambda: graph.compile().run(x)["y"],
        lambda: graph.compile(tile=(4, 5)).run(x, region=np.s_[...])["y"],
        lambda: fovea.dask.apply(graph, da.from_array(x, 5)).compute(scheduler="synchronous"),
    ):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert_close(run(), want)
        assert [(each.category, each.filename) for each in caught] == [(fovea.ConversionWarning, __file__)] * warns


def test_prepare_takes_what_run_does():
    with pytest.warns(fovea.ConversionWarning, match=r"float64 \(3, 10, 13\) as float32 \(1, 3, 10, 13\)"):
        assert conv_relu().compile().prepare(IMAGE[0].astype(float))["y"].shape == (1, 4, 10, 13)


def test_integers_widen_but_never_narrow():
    with pytest.warns(fovea.ConversionWarning):
        assert whole(graph_of(ops.Neg, [2], np.int64), np.uint8([1, 255])).tolist() == [-1, -255]
    with pytest.raises(fovea.InvalidError, match="int64"):
        whole(graph_of(ops.Neg, [2], np.int32), np.int64([1, 2**32]))


def test_spaces_accents_and_capitals_in_a_path(tmp_path):
    graph, path = conv_relu(), tmp_path / "mon modèle \udce9.ONNX"
    graph.save(path)
    fovea.load(path).save(path)
    for model in path, str(path), path.read_bytes(), bytearray(path.read_bytes()):
        assert_close(whole(fovea.load(model), IMAGE), whole(graph, IMAGE))


def test_a_file_of_another_kind_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))
    with pytest.raises(fovea.InvalidError, match=r"model\.pt.*PyTorch checkpoint"):
        fovea.load(tmp_path / "model.pt")
    with pytest.raises(fovea.InvalidError, match=r"^the model given as bytes.*Git LFS"):
        fovea.load(b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")


@pytest.mark.parametrize("name", ['a "b" = \\c', "one\ntwo", "é\udce9"])
def test_names_survive_a_file(name):
    graph = fovea.Graph()
    graph.output(name + "y", ops.Neg(graph.input(name, [2])))
    outputs = pickle.loads(pickle.dumps(graph)).compile().run({name: np.float32([1, -2])})
    assert {key: value.tolist() for key, value in outputs.items()} == {name + "y": [-1, 2]}
