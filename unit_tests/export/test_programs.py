"""Exported programs compute what the cpu backend does, by any schedule."""

import ctypes
import os
import re
from pathlib import Path

import fovea
import numpy as np
import pytest
from exporting import STRICT, Net, classifier, execute, export, least_budget, self_test

# More, for a longer search: EXPORT_SEEDS=200
SEEDS = range(int(os.environ.get("EXPORT_SEEDS", "4")))


def library():
    sources = [path for path in Path("c").glob("*.c") if path.name != "self_test.c"]
    execute("cc", *STRICT, "-shared", "-fPIC", *sources, "-lm", "-o", "model.so")
    return ctypes.CDLL(Path("model.so").resolve())


def pointers(*arrays):
    return [ctypes.c_void_p(array.ctypes.data) for array in arrays]


def test_the_least_budget_gives_the_same_bytes_on_other_inputs_and_in_loops():
    classifier(np.int8, side=128)
    least = least_budget()
    report = export("--memory", least)
    assert report["arena_bytes"] <= int(least[:-1]) << 10 < 3 * 128 * 125
    program = Path("c/model.c").read_text()
    assert len(re.findall(r"^ +model_", program, re.MULTILINE)) < report["calls"] / 4
    model, plan = library(), fovea.load("model.onnx").compile()
    for x in np.random.default_rng(1).standard_normal((2, 1, 3, 128, 125), np.float32):
        want = list(plan.run({"x": x}).values())
        got = [np.empty_like(array) for array in want]
        assert model.model_run(*pointers(x, *got)) == 0
        assert all(map(np.array_equal, got, want))


def operators(net, x):
    """From 1x4x12x10, an output for each kernel that the networks elsewhere lack."""
    op, ints = net.op, np.int64
    flat = op("Reshape", x, ints([4, 12, 10]))
    skip = op("Conv", x, net.noise(4, 4, 1, 1))
    yield op(
        "PRelu", op("Add", op("Conv", x, net.noise(4, 2, 3, 2), group=2, pads=[1, 0, 1, 1]), skip), net.noise(4, 1, 1)
    )
    yield op("Add", op("Tanh", op("Conv", x, net.noise(4, 4, 1, 1))), x)
    yield op("ConvTranspose", x, net.noise(4, 3, 3, 3), net.noise(6), group=2, strides=[2, 3], pads=[1, 0, 0, 1])
    for include in 0, 1:
        yield op(
            "AveragePool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1, count_include_pad=include
        )
    yield op("MaxPool", flat, kernel_shape=[3], dilations=[2], pads=[2, 1])
    for kind in [
        "Sigmoid",
        "Tanh",
        "Elu",
        "Selu",
        "Celu",
        "Softplus",
        "Softsign",
        "Mish",
        "Gelu",
        "HardSigmoid",
        "HardSwish",
        "LeakyRelu",
        "Shrink",
    ]:
        yield op(kind, x)
    for kind in [
        "ThresholdedRelu",
        "Abs",
        "Neg",
        "Exp",
        "Erf",
        "Sin",
        "Cos",
        "Floor",
        "Ceil",
        "Round",
        "Sign",
        "Softmax",
        "LogSoftmax",
    ]:
        yield op(kind, x)
    yield op("Gelu", x, approximate="tanh")
    positive = op("Exp", x)
    yield op("Sum", op("Log", positive), op("Sqrt", positive), op("Reciprocal", positive), op("Pow", positive, x))
    yield op("Where", op("Not", op("Less", x, net.noise(10))), op("Max", x, net.noise(12, 1)), op("Div", x, positive))
    whole = op("Cast", op("Mul", x, np.float32(300)), to=3)
    yield op("Cast", op("Sub", op("Mul", whole, whole), whole), to=1)
    for kind in ["Sum", "Mean", "L1", "L2", "SumSquare", "Max", "Min"]:
        yield op(f"Reduce{kind}", x, ints([1, 3]))
    yield op("ArgMax", op("Round", x), axis=1, select_last_index=1)
    yield op("ArgMin", x, axis=2, keepdims=0)
    yield op("InstanceNormalization", x, net.noise(4), net.noise(4))
    yield op("LayerNormalization", x, net.noise(10))
    yield op("MatMul", flat, op("Transpose", flat, perm=[0, 2, 1]))
    yield op("MatMul", flat, net.noise(10, 3))
    for mode in "constant", "reflect", "edge":
        yield op("Pad", x, ints([0, 0, 2, -1, 0, 0, 1, 3]), np.float32(0.5), mode=mode)
    for mode, scale in ("nearest", 2), ("linear", 1.5), ("cubic", 2):
        yield op("Resize", x, "", np.float32([1, 1, scale, scale]), mode=mode)
    yield op("Concat", *op("Split", x, ints([3, 9]), axis=2, outputs=2)[::-1], axis=2)
    yield op("Slice", x, ints([9, 1]), ints([0, 8]), ints([2, 3]), ints([-2, 3]))
    yield op("Tile", op("DepthToSpace", x, blocksize=2), ints([1, 2, 1, 2]))
    yield op("Expand", op("Gather", x, ints([[0, -1], [3, 3]]), axis=3), ints([2, 1, 1, 1, 1]))
    yield op("Add", x, net.noise(12, 10))
    yield from op(
        "LSTM",
        flat,
        net.noise(2, 12, 10),
        net.noise(2, 12, 3),
        net.noise(2, 24),
        direction="bidirectional",
        hidden_size=3,
        outputs=3,
    )
    for linear in 0, 1:
        yield op(
            "GRU",
            flat,
            net.noise(1, 9, 10),
            net.noise(1, 9, 3),
            net.noise(1, 18),
            hidden_size=3,
            linear_before_reset=linear,
        )
    yield op("RNN", flat, net.noise(1, 3, 10), net.noise(1, 3, 3), hidden_size=3)
    yield x


@pytest.mark.parametrize("budget", [[], ["--memory", "4K"]])
def test_every_float_kernel(budget):
    net = Net()
    net.save(*operators(net, net.input(1, 4, 12, 10)))
    export(*budget)
    assert self_test()[0] > 10_000


def test_integer_sums_and_fixed_point_are_exact():
    net = Net()
    x = net.input(1, 5, 9, 8, dtype=np.int8)
    w = np.int8(net.random.integers(-128, 128, (6, 5, 3, 3)))
    settings = {"signal_bias": 130, "filter_bias": -3, "output_bias": 5, "scale": 3, "bit_shift": 12, "pads": [1] * 4}
    fixed = net.op("FixedPointConv", x, w.transpose(0, 2, 3, 1), np.int32(range(6)), **settings)
    net.nodes[-1].domain = "ai.fovea"
    net.save(fixed, net.op("ConvInteger", x, w, np.int8(7), np.int8(-2)))
    export()
    assert self_test() == (6 * 9 * 8 + 6 * 7 * 6, 0, 0)


def random_network(seed, *shape):
    """Windows, skips and changes of rate. Odd seeds give 8 bits."""
    net = Net([np.int8, np.uint8][seed // 2 % 2] if seed % 2 else None, seed)
    pick, rank = net.random.integers, len(shape) - 2
    x, channels = net.input(*shape), shape[1]
    for _ in range(pick(3, 6)):
        kind, outputs, kernel = pick(5), int(pick(1, 10)), [int(pick(3) * 2 + 1) for _ in range(rank)]
        if kind == 0:
            x = net.quantized(
                net.op("Add", x, net.conv(net.conv(x, channels, outputs, kernel), outputs, channels, kernel))
            )
        elif kind == 1:
            x, channels = net.conv(x, channels, outputs, kernel, strides=[2] * rank), outputs
        elif kind == 2:
            pads = [k // 2 * 3 for k in kernel] * 2
            x = net.conv(x, channels, channels, kernel, group=channels, dilations=[3] * rank, pads=pads)
        elif kind == 3:
            x, channels = (
                net.quantized(net.op("Concat", x, net.conv(x, channels, outputs, kernel), axis=1)),
                channels + outputs,
            )
        else:
            pooled = net.op("MaxPool", x, kernel_shape=[3] * rank, pads=[1] * 2 * rank)
            x = net.quantized(
                net.op("Resize", net.quantized(pooled, like=x), "", np.float32([1, 1, 2] + [1] * (rank - 1))), like=x
            )
    net.save(x)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_networks_in_tight_budgets(seed):
    random_network(seed, 1 + (seed % 7 == 6), 3, 33 + seed % 5, 20)
    options = ["--rows"] * (seed % 3 == 0)
    budget = int(least_budget(*options)[:-1]) * (1 + seed % 4) << 10
    assert export("--memory", str(budget), *options)["arena_bytes"] <= budget
    identical, close, _ = self_test()
    assert identical + close > 0
    assert not close or seed % 2 == 0


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_random_streams(seed):
    random_network(seed + 100, 1, 2, "time", *[6] * (seed % 4 > 1))
    export("--stream", *["--chunk", "32"] * (seed % 3 == 1))
    identical, close, _ = self_test()
    assert identical + close > 0
    assert not close or seed % 2 == 0


def test_a_stream_carries_its_state_and_can_be_reset():
    net = Net()
    x = net.conv(net.input(1, 3, "time"), 3, 4, (5,), strides=[2], pads=[0, 0])
    x = net.op("Transpose", x, perm=[2, 0, 1])
    net.save(net.op("GRU", x, net.noise(1, 15, 4), net.noise(1, 15, 5), "", "", net.noise(1, 1, 5), hidden_size=5))
    assert export("--stream", "--axis", "2")["chunk"] == 2
    signal = np.random.default_rng(0).standard_normal((1, 3, 60), np.float32)
    (want,) = fovea.load("model.onnx").compile().run({"x": signal}).values()
    model, step, length = library(), np.empty((1, 1, 1, 5), np.float32), ctypes.c_int32()
    for _ in range(2):
        got = []
        for chunk in map(np.ascontiguousarray, np.split(signal, 30, axis=2)):
            assert model.model_push(*pointers(chunk, step), ctypes.byref(length)) == 0
            got.append(step[: length.value].copy())
        np.testing.assert_allclose(np.concatenate(got), want, atol=1e-5)
        model.model_reset()


def test_each_row_is_asked_for_once_and_a_missing_one_fails_the_run():
    net = Net()
    x = net.input(1, 2, 21, 9)
    gate = net.op("Sigmoid", net.op("GlobalAveragePool", net.conv(x, 2, 2)))
    net.save(net.conv(net.op("Mul", x, gate), 2, 3, (2, 2), strides=[2, 2], pads=[0] * 4))
    export("--rows", "--memory", least_budget("--rows"))
    image = np.random.default_rng(0).standard_normal((1, 2, 21, 9), np.float32)
    (want,) = fovea.load("model.onnx").compile().run({"x": image}).values()
    model, got, row, asked = library(), np.empty_like(want), np.empty((1, 2, 9), np.float32), []

    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
    def next_row(_user):
        asked.append(len(asked))
        row[...] = image[:, :, asked[-1] % 21]
        return row.ctypes.data if len(asked) < 30 else None

    assert (model.model_run_rows(next_row, None, *pointers(got)), len(asked)) == (0, 21)
    np.testing.assert_allclose(got, want, atol=1e-5)
    assert (model.model_run_rows(next_row, None, *pointers(got)), len(asked)) == (1, 30)


def test_an_index_out_of_range_fails_the_run():
    net = Net()
    table, unused = np.float32([[1, 2], [3, 4], [5, 6]]), net.input(1, name="unused")
    net.save(net.op("Gather", table, net.input(2, name="ids", dtype=np.int64)))
    export()
    model, y, unused = library(), np.empty((2, 2), np.float32), np.zeros(1, np.float32)
    good, bad = np.int64([-1, 0]), np.int64([0, 3])
    assert model.model_run(*pointers(unused, good, y)) == 0
    assert y.tolist() == [[5, 6], [1, 2]]
    assert model.model_run(*pointers(unused, bad, y)) == 1
