"""Folders, patterns, and frames of video."""

import io
import subprocess
from pathlib import Path

import numpy as np
import pytest
from driver import FOVEA, call, identity, node, pixels, refusal, report, save_model
from onnx import helper
from PIL import Image


def save_pictures(*paths):
    images = {}
    for i, path in enumerate(map(Path, paths)):
        path.parent.mkdir(parents=True, exist_ok=True)
        images[path.stem] = pixels(9 + i, 11, 3)
        Image.fromarray(images[path.stem]).save(path, "png")
    return images


def piped(data, *args, code=0):
    done = subprocess.run([FOVEA, "run", *args], input=data, capture_output=True)
    assert done.returncode == code, done.stderr
    return done.stderr.decode() if code else done.stdout


def encoded(frames, kind):
    stream = io.BytesIO()
    for frame in frames:
        Image.fromarray(frame).save(stream, kind, lossless=True)
    return stream.getvalue()


@pytest.mark.parametrize("options", [(), ("--pad", "8")])
def test_a_folder_goes_on_past_a_bad_file(options):
    images = save_pictures("in/a.PNG", "in/b c.png", "in/{name}.é.png")
    for name in "bad.png", "notes.txt", ".hidden.png":
        Path("in", name).write_bytes(Path("in/a.PNG").read_bytes()[:90])
    nodes = [node("SpaceToDepth", "x", "deep", blocksize=4), node("DepthToSpace", "deep", "y", blocksize=4)]
    message = call(
        "run", save_model(nodes, {"x": [1, 3, "h", "w"]}), "-i", "in", "-o", "out/{name}.png", *options, code=1
    ).stderr
    assert "in/bad.png: the file is truncated" in message
    assert message.endswith("1 of 4 files failed: in/bad.png\n")
    assert {path.stem: np.array(Image.open(path)).tolist() for path in Path("out").iterdir()} == {
        name: image.tolist() for name, image in images.items()
    }


def test_patterns_lists_and_inputs_that_follow():
    save_pictures("a/x10.png", "b/x2.png", "a/x2é.png", "a/y.png")
    assert report("run", identity(), "-i", "*/x?*.png", "-o", "{frame} {name}.png")["runs"] == 3
    assert sorted(path.name for path in Path().glob("*.png")) == ["000001 x2é.png", "000002 x10.png", "000003 x2.png"]
    model = save_model([node("Sub", "x m", "y")], {"x": [1, 3, "h", "w"], "m": [1, 3, "h", "w"]})
    call("run", model, "-i", "x=a/y.png", "x=a/x10.png", "m=a/{name}.png", "-o", "{name}.npy")
    assert not np.load("y.npy").any()
    assert not np.load("x10.npy").any()
    assert "no file matches" in refusal("run", identity(), "-i", "a/*.jpg", "-o", "{name}.npy")


def test_files_of_one_name_do_not_overwrite_each_other():
    save_pictures("in/a.png", "in/a.jpg")
    assert "same {name}" in refusal("run", identity(), "-i", "in", "-o", "in/{name}.png")


@pytest.mark.parametrize("kind", ["png", "jpeg", "webp"])
def test_every_frame_of_a_pipe_is_run_or_the_pipe_is_refused(kind):
    frames = pixels(3, 16, 24, 3)
    data = encoded(frames, kind)
    want = [np.array(Image.open(io.BytesIO(encoded([frame], kind)))) for frame in frames]
    assert piped(data, identity(), "-i", "-", "-o", "-", "--output-format", "raw") == np.array(want).tobytes()
    Path("frames").write_bytes(data)
    call("run", "model.onnx", "-i", "frames", "-o", "out/{frame}.png")
    np.testing.assert_array_equal(Image.open("out/000003.png"), want[2])
    for target in "y.npy", "{name}.npy":
        assert "several frames" in piped(data, "model.onnx", "-i", "-", "-o", target, code=1)
    assert not Path("y.npy").exists()
    assert "frame 3" in piped(data[:-40], "model.onnx", "-i", "-", "-o", "y.y4m", code=1)
    assert not Path("y.y4m").exists()


def test_raw_frames_come_out_as_they_arrive():
    frames = pixels(2, 4, 6, 3)
    command = [FOVEA, "run", identity(), "-i", "-", "-o", "-", "--frame-size", "6x4"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        for frame in frames:
            process.stdin.write(frame.tobytes())
            process.stdin.flush()
            assert process.stdout.read(frame.size) == frame.tobytes()
        assert b"5 bytes into a frame of 72" in process.communicate(bytes(5))[1]
    assert process.returncode == 1


def y4m(tags, *frames):
    return f"YUV4MPEG2 {tags}\n".encode() + b"".join(b"FRAME\n" + frame.tobytes() for frame in frames)


@pytest.mark.parametrize(
    ("tags", "codes"),
    [
        ("C444", np.uint8([81, 90, 240])),
        ("C444 XCOLORRANGE=FULL", np.uint8([76, 85, 255])),
        ("C444p10", np.uint16([326, 361, 960])),
    ],
)
def test_red_in_y4m(tags, codes):
    video = y4m(f"W1 H1 F30:1 {tags}", codes, codes)
    assert (
        np.abs(
            np.frombuffer(piped(video, identity(), "-i", "-", "-o", "-", "--output-format", "raw"), np.uint8)
            - np.tile([255, 0, 0], 2)
        ).max()
        <= 1
    )
    assert piped(video, "model.onnx", "-i", "-", "-o", "-") == video


@pytest.mark.parametrize(("colours", "down"), [("420jpeg", 2), ("420mpeg2", 2), ("422", 1)])
def test_a_video_keeps_its_tags_and_grows_with_the_model(colours, down):
    def frame(width, height, luma):
        return np.uint8(
            [luma] * width * height + [c for c in (110, 140) for _ in range(-(-width // 2) * -(-height // down))]
        )

    tags = f"F30000:1001 Ip A1:1 C{colours}"
    Path("x.y4m").write_bytes(y4m(f"W5 H3 {tags}", frame(5, 3, 90), frame(5, 3, 150)))
    model = save_model(
        [helper.make_node("Resize", ["x", "", "two"], ["y"])],
        {"x": [1, 3, "h", "w"]},
        weights={"two": np.float32([1, 1, 2, 2])},
    )
    call("run", model, "-i", "x.y4m", "-o", "y.y4m")
    assert Path("y.y4m").read_bytes() == y4m(f"W10 H6 {tags}", frame(10, 6, 90), frame(10, 6, 150))
    assert "several frames" in refusal("run", model, "-i", "x.y4m", "-o", "y.png")


def test_frames_of_a_video_have_one_size():
    save_pictures("in/1.png", "in/2.png")
    assert "one size" in refusal("run", identity(), "-i", "in", "-o", "y.y4m")
    assert "--json" in refusal("run", identity(), "-i", "in", "-o", "-", "--json")
