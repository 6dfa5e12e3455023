"""Runs the code blocks of each page, in a folder that has the files that they name.

- A C block that starts with a comment that is a path is that file. One of the source tree is compiled in place.
- The other C blocks of a page are the body of one function, and its Python blocks are one program.
- C that is not of the source tree is also C++17, for both compilers.
- Each sh block is a script. A text block straight after it is a part of what it prints.
- A block after the line `<!-- not run: REASON -->` is left out.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import fovea
import nibabel
import numpy as np
import pytest
import zarr
from fovea import layers, ops
from pages import BLOCK, BUILD, PAGES, ROOT, text_of
from PIL import Image

FILE_NAME = re.compile(r"/\* (\S+\.[ch]) \*/")
FUNCTION = re.compile(r"^static [^=\n]*\) \{$.*?^\}$", re.MULTILINE | re.DOTALL)
FLAGS = ["-Wall", "-Wextra", "-Werror", "-Icore/include", f"-I{ROOT}/core/include", f"-I{ROOT}/io/include"]
COMPILE = ["cc", "-std=c11", *FLAGS]
HALVING = {"kernel_shape": [2, 2], "strides": [2, 2]}
PROGRAM = """#include <fovea/fovea.h>
#include <fovea/job.h>
#include <stdio.h>
{functions}
static fv_status example(void) {{
{statements}
return FV_OK;
}}
int main(void) {{ return example() != FV_OK && fputs(fv_last_error(), stderr) != EOF; }}
"""


def blocks_of(page):
    return [(block["language"], block["code"]) for block in BLOCK.finditer(text_of(page)) if not block["skipped"]]


def execute(*command):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, f"{command[-1]}\n{done.stdout}"
    return done.stdout


def save_model(path, finish, channels=3, axes=2):
    graph = fovea.Graph()
    x = graph.input("x", [1, channels, *[None] * axes])
    graph.output("y", finish(ops.Relu(layers.conv(x, 4, kernel_shape=[3] * axes, pads=[1] * 2 * axes))))
    graph.fill()
    graph.save(path)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """What a reader is taken to have."""
    folder = tmp_path_factory.mktemp("home")
    execute("cmake", "--install", BUILD, "--prefix", folder / "fovea")
    (folder / "build").mkdir()
    for name in "fovea", "cmake_install.cmake":  # not the whole tree, which an example must not change
        (folder / "build" / name).symlink_to(BUILD / name)
    (folder / "examples").symlink_to(ROOT / "examples")
    save_model(folder / "model.onnx", lambda y: y)
    save_model(folder / "unet.onnx", lambda y: y + ops.Resize(ops.MaxPool(y, **HALVING), scales=[1, 1, 2, 2]))
    save_model(folder / "classifier.onnx", lambda y: ops.Flatten(ops.GlobalAveragePool(y)))
    photograph = Image.open(ROOT / "examples/upscale/astronaut.png").resize((45, 37))
    for name in "photo.png", "photo.jpg", "scan.tif", "scene.tif":
        photograph.save(folder / name)
    nibabel.save(nibabel.Nifti1Image(np.int16(photograph), np.eye(4)), folder / "scan.nii.gz")
    save_model(folder / "organs.onnx", lambda y: y, channels=1, axes=3)
    x = np.float32(photograph).transpose(2, 0, 1)[None] / 255
    np.save(folder / "x.npy", x)
    zarr.create_array(folder / "image.zarr", data=x)
    return folder


def check_as_cplusplus(path):
    for compiler in "g++", "clang++":
        execute(compiler, "-xc++", "-std=c++17", *FLAGS, "-fsyntax-only", path)


def check_files(files):
    for path, code in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(code)
    for path in files:
        assert (ROOT / path).parent.is_dir()
        folders = [(ROOT / path).parent, ROOT / "core/src", ROOT / "unit_tests"]
        execute(*COMPILE, *(f"-iquote{folder}" for folder in folders), "-fsyntax-only", path)
        if len(path.parts) == 1:
            check_as_cplusplus(path)


def run_fragments(code):
    functions, statements = "\n".join(FUNCTION.findall(code)), FUNCTION.sub("", code)
    Path("fragments.c").write_text(PROGRAM.format(functions=functions, statements=statements))
    execute(*COMPILE, "fragments.c", f"-L{BUILD}", "-lfovea", "-lfovea-io", f"-Wl,-rpath,{BUILD}", "-o", "fragments")
    assert execute("./fragments") == ""
    check_as_cplusplus("fragments.c")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)])
def test_examples(page, home, tmp_path, monkeypatch):
    shutil.copytree(home, tmp_path, symlinks=True, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path / "fovea/bin"), prepend=os.pathsep)
    blocks = blocks_of(page)
    assert {language for language, _ in blocks} <= {"c", "python", "sh", "text", ""}

    c_blocks = [code for language, code in blocks if language == "c"]
    check_files({Path(name[1]): code for code in c_blocks if (name := FILE_NAME.match(code))})
    if fragments := [code for code in c_blocks if not FILE_NAME.match(code)]:
        run_fragments("\n".join(fragments))
    if program := [code for language, code in blocks if language == "python"]:
        execute(sys.executable, "-B", "-c", "\n".join(program))
    for (language, code), (following, shown) in zip(blocks, [*blocks[1:], ("", "")], strict=True):
        if language == "sh":
            printed = execute("bash", "-e", "-o", "pipefail", "-c", code)
            assert following != "text" or shown in printed


def test_the_picture_of_seams_is_as_measured(tmp_path):
    printed = execute(sys.executable, "-B", ROOT / "examples/seams/draw.py", tmp_path / "seams.jpg")
    guessed, derived = (float(line.rpartition(" ")[2]) for line in printed.splitlines())
    assert f"| {guessed} |" in text_of("docs/performance.md")
    assert derived < 1e-4
    drawn, shown = (np.float32(Image.open(folder / "seams.jpg")) for folder in (tmp_path, ROOT / "docs"))
    assert np.abs(drawn - shown).mean() < 1
