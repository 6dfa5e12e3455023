import unittest
import warnings

import fovea.backend
import numpy as np
import onnx
import onnx.backend.test
import pytest

SUITES = ["OnnxBackendNodeModelTest", "OnnxBackendPyTorchConvertedModelTest", "OnnxBackendPyTorchOperatorModelTest"]
SUPPORTED_CASES = 1608  # of onnx 1.22

# The lists in unit_tests/conformance/known give the reasons.
LEFT_OUT = "training|bernoulli|maxunpool_export_with_output_shape|resize_downsample_scales_(cubic|linear)_align_corners"
# These store a rounding error of 2e-7 where the result is 0, and this runner allows 1e-7. conformance_cpu runs them.
LEFT_OUT += "|dft_inverse"


def test_the_standard_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        runner = onnx.backend.test.BackendTest(fovea.backend, __name__).exclude(LEFT_OUT).exclude("_cuda$")
    result = unittest.TestResult()
    for name in SUITES:
        unittest.defaultTestLoader.loadTestsFromTestCase(runner.test_cases[name]).run(result)
    wrong = [(case, trace) for case, trace in result.errors + result.failures if "UnsupportedError" not in trace]
    assert not [f"{case}: {trace[-600:]}" for case, trace in wrong]
    assert result.testsRun - len(result.skipped) - len(result.errors) >= SUPPORTED_CASES


def test_one_node():
    node = onnx.helper.make_node("Sub", ["a", "b"], ["difference"])
    outputs = fovea.backend.run_node(node, [np.int32([5, 7]), np.int32([1])])
    assert outputs[0].tolist() == outputs["difference"].tolist() == [4, 6]
    with pytest.raises(NotImplementedError, match="backend"):
        fovea.backend.run_node(node, [np.int32(1), np.int32(1)], "CUDA")
