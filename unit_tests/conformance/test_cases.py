"""The standard's cases, by its own runner, through fovea.backend. Just those in known/ fail, and as they are listed."""

import unittest
import warnings
from pathlib import Path

import fovea.backend
import onnx
import onnx.backend.test

SUITES = ["OnnxBackendNodeModelTest", "OnnxBackendPyTorchConvertedModelTest", "OnnxBackendPyTorchOperatorModelTest"]
KNOWN = Path(__file__).with_name("known")


def known_failures():
    lines = [line for name in ("all", "cpu", "backend") for line in (KNOWN / f"{name}.txt").read_text().splitlines()]
    return {line.split()[0]: line.endswith(" differs") for line in lines if line.startswith("test_")}


def test_the_standard_cases(tmp_path):
    saved = []

    class Backend(fovea.backend.Backend):
        """conformance.c saves the other models, but cannot read the data of those with containers."""

        @classmethod
        def is_compatible(cls, *_):
            return True

        @classmethod
        def prepare(cls, model, device="CPU", **options):
            ports = [*model.graph.input, *model.graph.output]
            if all(port.type.HasField("tensor_type") for port in ports):
                return super().prepare(model, device, **options)
            fovea.load(model.SerializeToString()).save(path := tmp_path / f"{len(saved)}.onnx")
            saved.append(again := onnx.load(path))
            onnx.checker.check_model(again, full_check=True)
            assert [port.type for port in [*again.graph.input, *again.graph.output]] == [port.type for port in ports]
            return super().prepare(again, device, **options)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        suites = onnx.backend.test.BackendTest(Backend, __name__).exclude("_cuda$").test_cases
    result = unittest.TestResult()
    for name in SUITES:
        unittest.defaultTestLoader.loadTestsFromTestCase(suites[name]).run(result)
    traces = {case.id().split(".")[-1].removesuffix("_cpu"): trace for case, trace in result.errors + result.failures}
    failed, known = {name: "UnsupportedError" not in trace for name, trace in traces.items()}, known_failures()
    surprises = {name for name, _ in failed.items() ^ known.items()}
    assert not surprises, "\n".join(f"{name}: {traces.get(name, 'passes')[-400:]}" for name in sorted(surprises))
    cases = result.testsRun - len(result.skipped)
    print(f"{cases - len(failed)} of {cases} cases pass, {len(saved)} of them with containers")
    assert cases == 1882
    assert cases - len(failed) >= 1840
    assert saved


def test_the_case_that_the_runner_cannot_compare():
    model = onnx.load(Path(onnx.__file__).parent / "backend/test/data/node/test_loop16_seq_none/model.onnx")
    for start, first in ((None, 0), ([7.0], 7)):
        (items,) = fovea.backend.run_model(model, [3, True, start])
        assert [item.tolist() for item in items] == [first, [1], [1, 2], [1, 2, 3]]
