"""What was written for a release runs on today's library, as it was built then and when it is built again."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TODAY = Path(__file__).parents[2]
BUILD = os.environ["FOVEA_BUILD"]
LINK = [f"-L{BUILD}", "-lfovea", "-lm", f"-Wl,-rpath,{BUILD}"]


@pytest.mark.parametrize("rebuilt", [False, True])
def test_a_program_with_its_plugin_and_its_stored_model(release, released, rebuilt, tmp_path):
    cc = [os.environ["CC"], f"-I{TODAY if rebuilt else released}/core/include"]
    subprocess.check_call([*cc, "-shared", "-fPIC", release / "plugin.c", *LINK, "-o", tmp_path / "plugin.so"])
    subprocess.check_call([*cc, release / "program.c", *LINK, "-o", tmp_path / "program"])
    subprocess.check_call([tmp_path / "program", tmp_path / "plugin.so", release / "stored.onnx"])


@pytest.mark.parametrize(("rebuilt", "pages"), [(False, "not seams and not CONTRIBUTING"), (True, "c-api or tiling")])
def test_the_programs_of_its_manual(released, rebuilt, pages, tmp_path):
    """The release's own test runs them. The figures that they print are no promise."""
    tree = shutil.copytree(released, tmp_path / "tree")
    for page in tree.rglob("*.md"):
        page.write_text(re.sub(r"(?ms)^```text$.*?^```$", "", page.read_text()))
    if rebuilt:
        shutil.copytree(TODAY / "core/include", tree / "core/include", dirs_exist_ok=True)
    subprocess.check_call(
        [sys.executable, "-m", "pytest", "-q", "-k", pages, "unit_tests/docs/test_examples.py"], cwd=tree
    )
