import numpy as np
import onnx
import pytest
from driver import assert_close, call, convolutions, expected, measured, node, noise, report, run, save_model, saved

MIB = 1 << 20
WIDTH, LAYERS = 1024, 12


def products(external):
    """48 MiB of weights, and a mask large enough to be skimmed that cannot be mapped."""
    first = noise(WIDTH, WIDTH) / 32
    weights = {f"w{i}": np.roll(first, i, 0) for i in range(LAYERS)} | {"mask": noise(64, WIDTH) > 0}
    nodes = [node("MatMul", f"{f'y{i - 1}' if i else 'x'} w{i}", f"y{i}") for i in range(LAYERS)]
    model = save_model([*nodes, node("Where", f"mask y{LAYERS - 1} x", "y")], {"x": [64, WIDTH]}, weights=weights)
    if external:
        onnx.save(onnx.load(model), model, save_as_external_data=True, all_tensors_to_one_file=external == "one")
    return model


@pytest.mark.measures_memory
@pytest.mark.parametrize("external", [None, "one", "each"])
def test_weights_stay_in_their_files(external):
    _, base = measured("info", convolutions(), "--backend", "cpu")
    base += 12 * MIB if external == "each" else 0  # the first files are read
    model, x = products(external), saved(noise(64, WIDTH))
    done, resident = measured("info", model, "--backend", "cpu")
    assert resident - base < 8 * MIB
    assert "MiB of weights" in done.stdout
    assert measured("run", model, "-i", x, "-o", "y.npy")[1] - base < (48 + 14) * MIB
    done, resident = measured("run", model, "-i", x, "-o", "y.npy", "--weight-memory", "12M")
    assert resident - base < (12 + 8) * MIB
    assert "streamed" in done.stderr
    assert_close(np.load("y.npy"), expected(model, np.load(x)))


def test_a_team_says_who_did_what():
    model, x = convolutions(), noise(1, 3, 96, 20)
    assert_close(run(model, saved(x), "--backend", "cpu+reference"), expected(model, x))
    team = report("run", model, "-i", "x.npy", "-o", "y.npy", "--backend", "cpu+reference")["team"]
    assert [member["backend"] for member in team] == ["cpu", "reference"]
    assert sum(member["share"] for member in team) == pytest.approx(1)
    total = save_model([node("ReduceSum", "x", "y")], {"x": list(x.shape)})
    assert "cannot share" in call("run", total, "-i", "x.npy", "-o", "y.npy", "--backend", "cpu+cpu").stderr
