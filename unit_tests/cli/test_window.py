import numpy as np
import pytest
from driver import (
    assert_close,
    call,
    convolutions,
    expected,
    measured,
    node,
    noise,
    refusal,
    report,
    run,
    save_model,
    saved,
)


def fixed():
    nodes = [node("Conv", "x w", "first", pads=[1] * 4), node("Add", "first place", "y")]
    return save_model(nodes, {"x": [1, 3, 16, 24]}, weights={"w": noise(5, 3, 3, 3), "place": noise(5, 16, 24)})


def normalised():
    weights = {"scale": noise(3), "bias": noise(3)}
    return save_model([node("InstanceNormalization", "x scale bias", "y")], {"x": [1, 3, 16, 24]}, weights=weights)


def test_windows_overlap_by_a_quarter_and_labels_follow_the_blend():
    model, x = fixed(), noise(1, 3, 28, 24)
    top, bottom = expected(model, x[:, :, :16]), expected(model, x[:, :, 12:])
    want = np.concatenate([top[:, :, :12], (top[:, :, 12:] + bottom[:, :, :4]) / 2, bottom[:, :, 4:]], 2)
    assert_close(run(model, saved(x), "--window", "16x24"), want)
    np.testing.assert_array_equal(run(model, "x.npy", "--window", "16x24", "--argmax"), want.argmax(1))
    np.testing.assert_array_equal(run(model, "x.npy", "--window", "16x24", "--argmax=2"), want.argmax(2))


def test_a_region_runs_only_the_windows_that_touch_it():
    whole = run(fixed(), saved(noise(2, 3, 70, 90)), "--window", "16x24")
    for rows, columns in ((0, 5), (0, 90)), ((25, 41), (40, 41)), ((69, 70), (60, 90)):
        region = f"1:2,1:4,{rows[0]}:{rows[1]},{columns[0]}:{columns[1]}"
        result = report("run", "model.onnx", "-i", "x.npy", "-o", "y.npy", "--window", "16x24", "--region", region)
        assert_close(np.load("y.npy"), whole[1:, 1:4, slice(*rows), slice(*columns)])
        assert result["windows"] <= 12


@pytest.mark.measures_memory
def test_a_large_input_is_streamed():
    arguments = "run", fixed(), "-o", "y.npy", "--window", "16x24", "--overlap", "0", "--memory", "2M", "-i"
    _, small = measured(*arguments, saved(noise(1, 3, 64, 960)))
    _, large = measured(*arguments, saved(noise(1, 3, 1600, 960)))
    assert large - small < 8 << 20
    assert_close(np.load("y.npy")[..., -16:, -24:], expected("model.onnx", noise(1, 3, 1600, 960)[..., -16:, -24:]))


@pytest.mark.parametrize("more", [[], ["--argmax"]])
def test_a_fixed_size_on_a_larger_input_names_the_window(more):
    message = refusal("run", fixed(), "-i", saved(noise(1, 3, 40, 50)), "-o", "y.npy", *more)
    assert message.endswith("give --window 16x24\n")


def test_refusals():
    arguments = "run", fixed(), "-i", saved(noise(1, 3, 40, 50)), "-o", "y.npy"
    assert "own size is 16x24" in refusal(*arguments, "--window", "32")
    assert "below 1" in refusal(*arguments, "--window", "16x24", "--overlap", "1", code=2)
    assert "need --window" in refusal(*arguments, "--overlap", "0", code=2)
    assert "excludes" in refusal(*arguments, "--window", "16x24", "--pad", "8", code=2)


@pytest.mark.parametrize(
    ("make", "method", "reason"),
    [
        (fixed, "window", "--window 16x24"),
        (normalised, "window", "trained on patches"),
        (convolutions, "tiles", "exact"),
    ],
)
def test_info_tells_what_a_model_calls_for(make, method, reason):
    assert report("info", make())["calls_for"] == method
    assert reason in call("info", "model.onnx").stdout


def test_info_and_bench_plan_windows():
    options = fixed(), "--shape", "1x3x28x42", "--window", "16x24"
    described = report("info", *options)
    assert (described["plan"]["windows"], described["outputs"][0]["shape"]) == (4, [1, 5, 16, 24])
    assert report("bench", *options, "--runs", "1")["windows"] == 4
    assert (
        report("bench", fixed(), "-i", saved(noise(1, 3, 28, 42)), "--window", "16x24", "--runs", "1")["windows"] == 4
    )
