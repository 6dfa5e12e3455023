"""The wheels, from an environment that has only Fovea's and what that requires. scripts/test-platforms runs this."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WHEELS = ROOT / "build/wheels"
HOME = Path(os.environ["FOVEA_ENVIRONMENT"])
(NATIVE,) = HOME.glob("lib/python*/site-packages/fovea/native")
# What the manylinux standard lets a wheel take from the system.
SYSTEM = re.compile(r"lib(c|m|dl|rt|pthread|resolv|z|expat|gcc_s|stdc\+\+|g(lib|object)-2\.0|X11|Xext|Xrender)\.so")


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, cwd=HOME, env={"PATH": os.environ["PATH"]})
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def from_outside(binary):
    """Those libraries that it, or one that came with it, takes from outside the environment."""
    found = dict(re.findall(r"^\t(\S+) => (.*?)(?: \(0x\w+\))?$", run("ldd", binary), re.MULTILINE))
    inside = {name: path for name, path in found.items() if path.startswith(str(HOME))}
    tables = run("readelf", "--dynamic", binary, *inside.values())
    needed = set(re.findall(r"\(NEEDED\).*\[(lib.*)\]", tables))
    return {name for name in needed - set(inside) if not SYSTEM.match(name)}


def slide_problem():
    formats = json.loads(run(HOME / "bin/fovea", "backends", "--json"))["formats"]
    return next(entry for entry in formats if entry["name"] == "slide").get("problem")


def test_it_needs_only_the_loaders_of_gpus():
    assert all("manylinux" in wheel.name for wheel in WHEELS.iterdir())
    outside = {binary.name: names for binary in NATIVE.iterdir() if (names := from_outside(binary))}
    assert outside == {"libfovea_vulkan.so": {"libvulkan.so.1"}, "libfovea_opencl.so": {"libOpenCL.so.1"}}


def test_python_runs_the_demo_and_is_typed(tmp_path):
    upscale = ROOT / "examples/upscale"
    program = tmp_path / "program.py"
    program.write_text(
        "import fovea\nimport numpy as np\n"
        f"plan: fovea.Plan = fovea.load({str(upscale / 'upscaler.onnx')!r}).compile(tile=128)\n"
        "(y,) = plan.run(np.zeros((1, 3, 8, 9), np.float32)).values()\n"
        "print(np.from_dlpack(y).shape)\n"
        f"plan.run({str(upscale / 'astronaut_half.png')!r}, out={str(tmp_path / 'large.png')!r})\n"
    )
    assert run(HOME / "bin/python", program) == "(1, 3, 16, 18)\n"
    assert (tmp_path / "large.png").read_bytes()[16:24] == bytes.fromhex("0000020000000200")  # 512 x 512
    run(sys.executable, "-m", "mypy", "--strict", "--python-executable", HOME / "bin/python", program)


def test_the_line_that_an_error_gives_installs_the_extra():
    assert 'pip install "fovea[slide]"' in slide_problem()
    run(HOME / "bin/pip", "install", "--no-index", "--find-links", WHEELS, "fovea[slide]")
    assert slide_problem() is None
    assert from_outside(NATIVE / "libfovea-slide.so") == set()
