"""The command as it is installed on another system. scripts/test-platforms runs this, and says what it should have."""

import json
import os
import shutil
import subprocess
import wave
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from PIL import Image

UPSCALE = Path(__file__).resolve().parents[2] / "examples/upscale"
MODEL, PHOTOGRAPH = UPSCALE / "upscaler.onnx", UPSCALE / "astronaut_half.png"
PROGRAM = Path(os.environ["FOVEA"])
EMULATOR = os.environ["FOVEA_EMULATOR"].split()
BACKENDS, FORMATS = (os.environ[name].split() for name in ("FOVEA_BACKENDS", "FOVEA_FORMATS"))
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in ("LD_LIBRARY_PATH", "PYTHONPATH")}
PIXELS = np.asarray(Image.open(PHOTOGRAPH).convert("RGB"))
ENDINGS = {"png": ".png", "jpeg": ".jpg", "webp": ".webp", "tiff": ".tif", "zarr": ".ome.zarr", "nifti": ".nii.gz"}


def fovea(*arguments, program=PROGRAM, code=0, feed=None):
    done = subprocess.run([*EMULATOR, program, *arguments], input=feed, capture_output=True, env=ENVIRONMENT)
    assert done.returncode == code, done.stderr.decode()
    return done


def report(*arguments, **options):
    return json.loads(fovea(*arguments, "--json", **options).stdout)


def tensor_of(pixels):
    return np.float32(pixels).transpose(2, 0, 1)[None] / 255


def upscaled(x):
    session = onnxruntime.InferenceSession(MODEL)
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def save_copier(path, shape, kind=onnx.TensorProto.FLOAT):
    x, y = (helper.make_tensor_value_info(name, kind, shape) for name in "xy")
    graph = helper.make_graph([helper.make_node("Abs", ["x"], ["y"])], "copier", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def names():
    return sorted(path.name for path in Path().iterdir())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "снимки 写真").mkdir()
    monkeypatch.chdir(tmp_path / "снимки 写真")


def test_the_demo_upscales_in_tiles():
    shutil.copy(MODEL, "модель.onnx")
    shutil.copy(PHOTOGRAPH, "宇航员 é.png")
    Path("büyük 🌄.png").write_text("to be replaced")
    assert report("run", "модель.onnx", "-i", "宇航员 é.png", "-o", "büyük 🌄.png", "--tile", "128x128")["tiles"] > 1
    wanted = upscaled(tensor_of(PIXELS)).clip(0, 1)
    assert np.abs(tensor_of(Image.open("büyük 🌄.png")) - wanted).max() < 0.51 / 255
    assert names() == ["büyük 🌄.png", "модель.onnx", "宇航员 é.png"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_backend_computes_the_same(backend):
    x = tensor_of(PIXELS[:24, :20])
    np.save("x.npy", x)
    assert backend in report("run", MODEL, "-i", "x.npy", "-o", "y.npy", "--backend", backend)["placement"]
    np.testing.assert_allclose(np.load("y.npy"), upscaled(x), atol=1e-4)


@pytest.mark.parametrize("name", [name for name in FORMATS if name in ENDINGS])
def test_each_format_is_written_and_read(name):
    save_copier("copy.onnx", [1, 3, "h", "w"])
    Image.fromarray(PIXELS[:40, :56]).save("in.png")
    fovea("run", "copy.onnx", "-i", "in.png", "-o", "ü画" + ENDINGS[name])
    fovea("run", "copy.onnx", "-i", "ü画" + ENDINGS[name], "-o", "out.png")
    difference = np.abs(np.float32(Image.open("out.png")) - PIXELS[:40, :56])
    assert difference.mean() < 4 if name in ("jpeg", "webp") else difference.max() == 0


@pytest.mark.parametrize("name", {"sound"} & set(FORMATS))
def test_sound_is_written_and_read(name):
    save_copier("copy.onnx", [1, 1, "t"])
    samples = np.arange(0, 30000, 7, dtype=np.int16)
    with wave.open("звук.wav", "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    fovea("run", "copy.onnx", "-i", "звук.wav", "-o", "声.wav")
    fovea("run", "copy.onnx", "-i", "声.wav", "-o", "out.npy")
    np.testing.assert_array_equal(np.load("out.npy").ravel(), samples / 32768)


def test_pipes_carry_every_byte():
    save_copier("copy.onnx", [1, "t"], onnx.TensorProto.UINT8)
    data = bytes(range(256)) + b"\r\n\x1a\n"
    assert fovea("stream", "copy.onnx", "--axis", "1", feed=data).stdout == data


def test_a_model_is_saved_over_itself():
    shutil.copy(MODEL, "模型.onnx")
    fovea("optimize", "模型.onnx", "-o", "模型.onnx")
    onnx.checker.check_model("模型.onnx")
    assert names() == ["模型.onnx"]


def test_a_failure_names_the_path_and_leaves_nothing():
    assert "'нет.png'" in fovea("run", MODEL, "-i", "нет.png", "-o", "out.png", code=1).stderr.decode()
    assert names() == []


def test_all_its_parts_load():
    found = report("backends")
    assert {entry["name"] for entry in found["backends"] if entry["devices"]} >= set(BACKENDS)
    assert {entry["name"] for entry in found["formats"] if "problem" not in entry} >= set(FORMATS)


@pytest.mark.parametrize("library", ["libpng16.dll"] if PROGRAM.suffix == ".exe" else [])
def test_a_missing_library_disables_only_its_part(library):
    program = shutil.copytree(PROGRAM.parent, "bin", ignore=shutil.ignore_patterns(library)) + "/fovea.exe"
    formats = report("backends", program=program)["formats"]
    assert [entry["name"] for entry in formats if library in entry.get("problem", "")] == ["png"]
    assert library in fovea("run", MODEL, "-i", PHOTOGRAPH, "-o", "out.npy", program=program, code=1).stderr.decode()
    Image.fromarray(PIXELS[:8, :8]).save("in.jpg")
    fovea("run", MODEL, "-i", "in.jpg", "-o", "out.npy", program=program)
