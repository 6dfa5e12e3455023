"""fovea stream, through pipes."""

import select
import subprocess

import numpy as np
import pytest
from driver import FOVEA, assert_close, expected, node, noise, refusal, save_model, saved

SIGNAL = noise(1, 2, 20000)


def filters(shape=("batch", 2, "time")):
    """From 2 channels to 3, looking 2 samples ahead."""
    nodes = [node("Conv", "x w", "sum", pads=[2, 2]), node("Tanh", "sum", "y")]
    return save_model(nodes, {"x": shape}, weights={"w": noise(3, 2, 5)})


def frames(tensor):
    return np.moveaxis(tensor, 2, 0).tobytes()


def tensor(raw, channels=3):
    return np.frombuffer(raw, np.float32).reshape(1, -1, channels).transpose(0, 2, 1)


def streamed(model, raw, *options, code=0):
    done = subprocess.run([FOVEA, "stream", model, "--axis", "2", *options], input=raw, capture_output=True)
    assert done.returncode == code, done.stderr
    return done.stdout, done.stderr.decode()


def test_the_result_is_that_of_a_whole_run():
    raw, summary = streamed(model := filters(), frames(SIGNAL))
    assert_close(tensor(raw), expected(model, SIGNAL))
    assert "20000 frames of 2 float32 in, 20000 of 3 float32 out, with a latency of 2 input frames" in summary


def test_results_come_while_the_input_is_open():
    model, raw = filters(), frames(SIGNAL[..., :20])
    words = [FOVEA, "stream", model, "--axis", "-1"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(raw[:83])  # ten frames and a part of the next
        assert select.select([process.stdout], [], [], 60)[0]
        early = process.stdout.read(1 << 16)
        late, _ = process.communicate(raw[83:])
    assert tensor(early).shape[2] == 8
    assert_close(tensor(early + late), expected(model, SIGNAL[..., :20]))


def test_other_inputs_are_files_and_one_output_is_chosen():
    nodes = [node("Neg", "x", "a"), node("Mul", "x gain", "b")]
    model, gain = save_model(nodes, {"gain": [2, 1], "x": [1, 2, 7]}, ["a", "b"]), noise(2, 1)
    raw, _ = streamed(model, frames(SIGNAL), "-i", f"gain={saved(gain)}", "--output", "b")
    assert_close(tensor(raw, 2), SIGNAL * gain)
    assert "'a', 'b'" in streamed(model, b"", "-i", "gain=x.npy", code=1)[1]
    assert "'gain', 'x'" in streamed(model, b"", "--output", "b", code=1)[1]


def test_an_input_that_is_empty_or_cut_short():
    assert streamed(filters(), b"")[0] == b""
    raw, message = streamed(model := filters(), frames(SIGNAL)[:83], code=1)
    assert "3 bytes into a frame of 8" in message
    assert_close(tensor(raw), expected(model, SIGNAL[..., :10]))


@pytest.mark.parametrize(
    ("options", "cause", "code"),
    [("", "--axis", 2), ("--axis 2 --json", "--json", 2), ("--axis 3", "--axis", 1), ("--axis 2", "--shape", 1)],
)
def test_refusals(options, cause, code):
    assert cause in refusal("stream", filters([1, "channels", "time"]), *options.split(), code=code, input="")


def test_a_global_axis_is_refused_by_its_node():
    model = save_model([node("Softmax", "x", "y")], {"x": [1, 2, "time"]})
    assert "Softmax 'y'" in streamed(model, frames(SIGNAL), code=1)[1]
