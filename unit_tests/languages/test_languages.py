"""The public headers in C and C++, with each compiler. The manual's tests do the same for its examples."""

import os
import re
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = os.environ["FOVEA_BUILD"]
FOLDERS = [ROOT / "core/include", ROOT / "io/include", ROOT / "export/include"]
FLAGS = ["-Wall", "-Wextra", "-Wshadow", "-Werror", *(f"-I{folder}" for folder in FOLDERS)]
HEADERS = "".join(f"#include <{path.relative_to(top)}>\n" for top in FOLDERS for path in sorted(top.rglob("*.h")))
EXAMPLES = [ROOT / "examples" / name for name in ["depthwise.c", "embedded.c", "plugin/toy.c", "plugin/box_blur.c"]]


def run(*command, source=None):
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("compiler", ["gcc -xc -std=c11", "g++ -xc++ -std=c++17", "clang++ -xc++ -std=c++17 -O1"])
def test_macros_mean_the_same(compiler, tmp_path):
    program = tmp_path / "macros"
    run(*compiler.split(), *FLAGS, HERE / "macros.c", f"-L{BUILD}", "-lfovea", f"-Wl,-rpath,{BUILD}", "-o", program)
    assert run(program) == "all hold\n"


@pytest.mark.parametrize("compiler", ["gcc -xc -std=c11", "g++ -xc++ -std=c++20", "clang++ -xc++ -std=c++17"])
def test_headers_are_standard(compiler):
    run(*compiler.split(), *FLAGS, "-pedantic-errors", "-fsyntax-only", "-", source=HEADERS)


def test_the_manuals_whole_programs_are_cplusplus():
    run("g++", "-xc++", "-std=c++17", *FLAGS, "-fsyntax-only", *EXAMPLES)


def test_msvc_meets_nothing_that_it_lacks():
    as_msvc = ["-U__GNUC__", "-D_WIN32", "-D_MSC_VER=1930"]
    text = run("gcc", "-E", "-dD", "-std=c11", *as_msvc, *FLAGS, "-", source=HEADERS)
    parts = re.split(r'^# \d+ "(.*)".*$', text, flags=re.MULTILINE)
    own = "".join(code for file, code in zip(parts[1::2], parts[2::2], strict=True) if "include/fovea/" in file)
    assert "#define FV_ATTRS(" in own
    lacking = r"__attribute__|__builtin_\w+|\b_*typeof_*\b|__int128|_Atomic|\bssize_t|#pragma (?:GCC|clang)|\(\{|\?:"
    assert re.findall(lacking, own) == []
