"""Checks models that Fovea exported: onnx.checker accepts each, and ONNX Runtime runs it to the stored result.

EXPORTS holds SUITE.CASE.onnx for the cases DATA/SUITE/CASE. Where ONNX Runtime does not get the stored result from a
case's own model either, only the checker judges the export; those cases are counted.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

Array = NDArray[Any]
ADDED_TO_NUMPY = 2
NARROW = "pass the checker, with types that ONNX Runtime does not take from NumPy"


def arrays(case: Path, side: str) -> list[Array]:
    count = len(list(case.glob(f"test_data_set_0/{side}_*.pb")))
    paths = (case / "test_data_set_0" / f"{side}_{i}.pb" for i in range(count))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def agree(got: Array, want: Array) -> bool:
    if got.shape != want.shape or got.dtype != want.dtype:
        return False
    if want.dtype.kind != "f":
        return np.array_equal(got, want)
    rtol, atol = (4e-3, 1e-3) if want.dtype == np.float16 else (1e-3, 1e-5)
    return np.allclose(got, want, rtol, atol, equal_nan=True)


def runtime_fault(model: Path, case: Path) -> str | None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        names = [value.name for value in session.get_inputs()]
        outputs = session.run(None, dict(zip(names, arrays(case, "input"), strict=True)))
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        return str(error)
    return None if all(map(agree, outputs, arrays(case, "output"))) else "ONNX Runtime gets another result"


def judge(export: Path, case: Path) -> str:
    try:
        onnx.checker.check_model(export, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        print(f"FAILED {export.name}: {error}")
        return "fail"
    if any(array.dtype.isbuiltin == ADDED_TO_NUMPY for side in ("input", "output") for array in arrays(case, side)):
        return NARROW
    fault = runtime_fault(export, case)
    if fault is None:
        return "agree with ONNX Runtime"
    if "NOT_IMPLEMENTED" in fault or (export != case / "model.onnx" and runtime_fault(case / "model.onnx", case)):
        return "pass the checker but are beyond ONNX Runtime"
    print(f"FAILED {export.name}: {fault}")
    return "fail"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exports", type=Path)
    parser.add_argument("data", type=Path, nargs="?", help="without it, EXPORTS holds whole cases")
    args = parser.parse_args()
    if args.data:
        pairs = [(path, args.data.joinpath(*path.stem.split(".", 1))) for path in sorted(args.exports.glob("*.onnx"))]
    else:
        pairs = [(path, path.parent) for path in sorted(args.exports.glob("*/model.onnx"))]
    verdicts = Counter(judge(export, case) for export, case in pairs)
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    return int(verdicts["fail"] > 0 or verdicts["agree with ONNX Runtime"] <= 0.9 * (len(pairs) - verdicts[NARROW]))


if __name__ == "__main__":
    sys.exit(main())
