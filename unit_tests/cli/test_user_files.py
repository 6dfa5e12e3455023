"""Arrays, models, paths and names as users have them."""

import gzip
import os
import pickle
import subprocess
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from driver import (
    assert_close,
    call,
    convolutions,
    expected,
    identity,
    node,
    noise,
    refusal,
    report,
    run,
    save_model,
    saved,
)
from onnx import helper
from pictures import picture, planes
from PIL import Image

STORES = {
    "fortran": np.asfortranarray,
    "big-endian": lambda x: x.astype(">f4"),
    "float64": np.float64,
    "no batch": lambda x: x[0],
    "interleaved": lambda x: x[0].transpose(1, 2, 0),
    "all at once": lambda x: np.asfortranarray(x[0].transpose(1, 2, 0), ">f8"),
}


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_arrays_give_the_result_of_a_clean_one(store, version):
    model, x = convolutions(), noise(1, 3, 10, 13)
    with Path("x.npy").open("wb") as file:
        np.lib.format.write_array(file, STORES[store](x), version)
    notices = call("run", model, "-i", "x.npy", "-o", "y.npy", "--tile", "4x5").stderr
    assert_close(np.load("y.npy"), expected(model, x))
    assert ("converting float64 to float32" in notices) == (store in ("float64", "all at once"))


@pytest.mark.parametrize("extension", ["PNG", "Tiff"])
def test_spaces_accents_and_capitals_in_every_path(extension):
    folder = Path("mes données %s 写真")
    folder.mkdir()
    model, source, target = (folder / f"été 1.{end}" for end in ("ONNX", f"in.{extension}", extension))
    Path(identity()).rename(model)
    picture().save(source)
    call("run", model, "-i", source, "-o", target, "--spill", folder, "--output-type", "uint8")
    np.testing.assert_array_equal(Image.open(target), picture())


@pytest.mark.parametrize("path", ["x.npy", "x.png", "x.tif"])
def test_an_input_may_be_a_pipe(path):
    x = planes(picture()).astype(np.float32)
    saved(x) if path == "x.npy" else picture().save(path)
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as source:
        call("run", identity(), "-i", "/dev/stdin", "-o", "y.npy", "--tile", "16x16", stdin=source.stdout)
    assert_close(np.load("y.npy"), x)
    assert {entry.name for entry in Path().iterdir()} == {path, "model.onnx", "y.npy"}


def test_pipes_that_cannot_serve():
    command = ["run", identity(), "-i", "/dev/stdin", "-o", "y.npy"]
    assert "/dev/stdin is empty" in refusal(*command, input="")
    assert "--no-spill" in refusal(*command, "--no-spill", input="data")
    os.mkfifo("pipe.npy")
    assert "regular file" in refusal("info", "pipe.npy", timeout=20)
    assert "regular file" in refusal("run", identity(), "-i", saved(noise(1, 3, 2, 2)), "-o", "pipe.npy", timeout=20)


def save_checkpoint(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))


@pytest.mark.parametrize(
    ("save", "kind"),
    [
        (
            lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"),
            "Git LFS",
        ),
        (save_checkpoint, "PyTorch checkpoint"),
        (lambda path: path.write_bytes(pickle.dumps(0x1950A86A20F9469CFC6C, 2)), "PyTorch checkpoint"),
        (lambda path: path.write_bytes(gzip.compress(b"data")), "gzip"),
        (lambda path: path.write_bytes(b"\0\0\0 ftypisom"), "FFmpeg"),
    ],
    ids=["lfs", "checkpoint", "old checkpoint", "gzip", "mp4"],
)
def test_a_file_of_another_kind_is_named(save, kind):
    save(Path("other.onnx"))
    assert kind in refusal("info", "other.onnx")
    assert kind in refusal("run", identity(), "-i", "other.onnx", "-o", "y.npy")


def model_named(name):
    """Its input, node and output have names that start with these bytes, which the onnx package would refuse."""
    stand_in = "@" * len(name)
    negation = helper.make_node("Neg", [stand_in], [stand_in + "y"], stand_in + "n")
    model = Path(save_model([negation], {stand_in: [2]}, [stand_in + "y"]))
    model.write_bytes(model.read_bytes().replace(stand_in.encode(), name))
    return model


@pytest.mark.parametrize(
    ("name", "in_json", "in_dot"),
    [
        (b"a \"b\" 'c' = {d}", "a \"b\" 'c' = {d}", "a \"b\" 'c' = {d}"),
        (b"-a\\N\\n<b>&amp;%s\\", "-a\\N\\n<b>&amp;%s\\", "-a\\N\\n<b>&amp;%s\\"),
        (b"one\ntwo\x1b", "one\ntwo\x1b", "one\\x0atwo\\x1b"),
        ("é".encode() + b"\xe9\xed\xa0\x80", "é\\xe9\\xed\\xa0\\x80", "é\\xe9\\xed\\xa0\\x80"),
    ],
    ids=["quotes", "backslashes", "controls", "not UTF-8"],
)
def test_names_survive_the_command_line_json_and_dot(name, in_json, in_dot):
    model, x = model_named(name), noise(2)
    result = report("info", model)
    assert [result[key][0]["name"] for key in ("inputs", "nodes", "outputs")] == [
        in_json + end for end in ("", "n", "y")
    ]
    for spelling in {os.fsdecode(name), in_json, in_dot}:
        call("run", model, "-i", f"{spelling}={saved(x)}", "-o", f"{spelling}y=y.npy", "--shape", f"{spelling}=2")
        assert_close(np.load("y.npy"), -x)
        assert report("field", model, "--output", f"{spelling}y", "--region", "1:2")["inputs"] == {in_json: [[1, 2]]}
    graph = call("info", model, "--dot").stdout
    drawn = subprocess.run(["dot", "-Tsvg"], input=graph.encode(), capture_output=True, check=True).stdout
    assert {in_dot, in_dot + "n", in_dot + "y", "on cpu"} <= set(ElementTree.fromstring(drawn).itertext())


def test_a_message_does_not_pass_on_a_terminal_escape():
    model = save_model([node("\x1b[2J", "x", "y")], {"x": [2]})
    assert "\\x1b[2J" in refusal("run", model, "-i", saved(noise(2)), "-o", "y.npy")


@pytest.mark.parametrize("link", [None, os.symlink, os.link], ids=["itself", "symbolic link", "hard link"])
def test_an_output_may_be_the_input(link):
    model, x = convolutions(), noise(1, 3, 20, 30)
    source, target = saved(x), "y.npy" if link else "x.npy"
    if link:
        link(source, target)
    assert "least" in refusal("run", model, "-i", source, "-o", target, "--memory", "16")
    call("run", model, "-i", source, "-o", target, "--tile", "8x8")
    assert_close(np.load(target), expected(model, x))
    assert_close(np.load(source), x if link is os.link else expected(model, x))


def test_a_failure_halfway_leaves_an_input_that_is_the_output():
    x = np.arange(300, dtype=np.int32)
    command = ["run", identity([300], np.int32), "-i", saved(x), "-o", "x.npy", "--tile", "10"]
    assert "256" in refusal(*command, "--output-type", "uint8")


def test_an_output_replaces_neither_the_model_nor_another_output():
    model = save_model([node("Neg", "x", "a"), node("Abs", "x", "b")], {"x": [2]}, ["a", "b"])
    Path("model.pb").symlink_to(model)
    Path("link.npy").symlink_to(saved(noise(2)))
    assert "is the model" in refusal("run", model, "-i", "x.npy", "-o", "a=model.pb")
    assert "two outputs" in refusal("run", model, "-i", "x.npy", "-o", "a=x.npy", "b=link.npy")


def test_a_model_may_be_tiled_in_place():
    model, x = convolutions([1, 3, 20, 30]), noise(1, 3, 20, 30)
    want = expected(model, x)
    call("tile", model, "--tile", "10x10", "-o", model)
    assert_close(run(model, saved(x)), want)
