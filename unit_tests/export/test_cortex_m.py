"""Exports built by their own CMakeLists.txt with arm-none-eabi-gcc, and run in QEMU."""

import numpy as np
import pytest
from exporting import ROOT, classifier, execute, export, verdict


@pytest.mark.parametrize(("core", "bytes_", "has_dsp"), [("m4", np.int8, True), ("m0", np.uint8, False)])
def test_bytes_equal_the_cpu_backends(core, bytes_, has_dsp):
    classifier(bytes_)
    assert export("--memory", "6K", "--rows")["arena_bytes"] <= 6 << 10
    toolchain = f"-DCMAKE_TOOLCHAIN_FILE={ROOT}/examples/cortex_m/toolchain.cmake"
    # The compiler's default dialect lets it fuse products with sums.
    execute("cmake", "-S", "c", "-B", "arm", toolchain, f"-DCORE={core}", "-DCMAKE_BUILD_TYPE=MinSizeRel")
    execute("cmake", "--build", "arm")
    printed = execute("ctest", "--test-dir", "arm", "--verbose").stdout
    (line,) = (line.partition(":")[2] for line in printed.splitlines() if "identical" in line)
    assert verdict(line) == (14 * 10 * 10 + 10, 0, 0)
    code = execute("arm-none-eabi-objdump", "-dr", "arm/libmodel.a").stdout
    assert ("smlad" in code, "smlatt" in code, "alloc" in code) == (has_dsp, has_dsp, False)
