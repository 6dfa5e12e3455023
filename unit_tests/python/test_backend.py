import fovea.backend
import numpy as np
import onnx
import pytest


def test_one_node():
    node = onnx.helper.make_node("Sub", ["a", "b"], ["difference"])
    outputs = fovea.backend.run_node(node, [np.int32([5, 7]), np.int32([1])])
    assert outputs[0].tolist() == outputs["difference"].tolist() == [4, 6]
    with pytest.raises(NotImplementedError, match="backend"):
        fovea.backend.run_node(node, [np.int32(1), np.int32(1)], "CUDA")
