"""Arrays that offer nothing but DLPack, in and out."""

import fovea
import numpy as np
import pytest


class Exported:
    def __init__(self, array, device=1):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device, 0


@pytest.fixture
def plan():
    graph = fovea.Graph()
    graph.output("y", graph.input("x", [2, 3]) * graph.constant(Exported(np.float32([1, 2, 3]))))
    return graph.compile()


X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize("x", [X.copy(), np.asfortranarray(X)])
def test_inputs_are_taken_and_results_given(plan, x):
    y = plan.run(Exported(x))["y"]
    assert np.shares_memory(np.from_dlpack(Exported(y)), y)
    np.testing.assert_array_equal(y, X * [1, 2, 3])


def test_an_output_is_written_in_place(plan):
    target = Exported(np.zeros_like(X))
    assert plan.run(X, out=target)["y"] is target
    np.testing.assert_array_equal(target.array, X * [1, 2, 3])
    with pytest.raises(fovea.InvalidError, match="overlaps an input"):
        plan.run(Exported(target.array), out=target)


def test_what_cannot_be_shared_is_refused(plan):
    with pytest.raises(fovea.InvalidError, match="input 'x' is in the memory of a device"):
        plan.run(Exported(X.copy(), device=2))
    with pytest.raises(fovea.InvalidError, match="input 'x' cannot be shared through DLPack"):
        plan.run(Exported(X.astype(">f4")))
