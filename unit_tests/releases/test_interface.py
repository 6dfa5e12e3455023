"""What abidiff cannot see: enums, the names of macros, and the structs of attributes, which pass as void pointers."""

import functools
import os
import re
import shutil
import subprocess
from pathlib import Path

import cffi
from declare import own_declarations

HERE = Path(__file__).parent
TODAY = HERE.parent.parent / "core/include"
CC = os.environ["CC"]
LIBRARY = os.environ["FOVEA_BUILD"] + "/libfovea.so"
MAY_GROW = re.search(r"name_regexp = (.*)", (HERE / "growth.abignore").read_text())[1]


def includes(folder):
    return "".join(f"#include <fovea/{header.name}>\n" for header in sorted(folder.glob("fovea/*.h")))


def macros(folder):
    text = subprocess.check_output([CC, "-E", "-dM", f"-I{folder}", "-"], input=includes(folder), text=True)
    return set(re.findall(r"^#define ((?:FV|fv)_\w+)", text, re.MULTILINE))


@functools.cache
def parse(folder):
    ffi = cffi.FFI()
    ffi.cdef(own_declarations(CC, str(folder), includes(folder)))
    return ffi


@functools.cache
def describe(folder):
    """Each fact that compiled code may have relied on, by name."""
    ffi = parse(folder)
    library = ffi.dlopen(LIBRARY)
    facts = {}
    for name in dir(library):
        value = getattr(library, name) if name != "fv_plugin_entry" else 0
        facts[name] = value if isinstance(value, int) else ffi.typeof(value).cname
    for name in ffi.list_types()[0]:
        kind = ffi.typeof(name)
        facts[name] = kind.kind
        if kind.kind == "struct" and kind.fields:
            facts |= {f"{name}.{field}": (place.offset, place.type.cname) for field, place in kind.fields}
            if not re.match(MAY_GROW, name):
                facts[f"sizeof {name}"] = ffi.sizeof(kind)
    return facts


def breaks(old, new):
    was, now = describe(old), describe(new)
    return {name for name in was if was[name] != now.get(name)} | macros(old) - macros(new)


def test_today_keeps_what_the_release_declared(released):
    assert breaks(released / "core/include", TODAY) == set()


def test_changes_are_told_from_growth(tmp_path):
    edited = shutil.copytree(TODAY, tmp_path / "include")
    for header, old, new in [
        ("math.h", "int64_t transA, transB;", "int64_t transB, transA;"),
        ("math.h", "fv_softmax_defaults .axis = -1", "fv_softmax_default .axis = -1"),
        ("spatial.h", "FV_DCR, FV_CRD", "FV_CRD, FV_DCR"),
        ("shape.h", "int64_t upper;", "int64_t upper, more;"),
        ("shape.h", ".upper = 1,", ".upper = 1, .more = 2,"),
        ("../geometry.h", "int64_t start, step, count;", "int64_t start, step, count, more;"),
    ]:
        path = edited / "fovea/ops" / header
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
    assert breaks(TODAY, edited) == {
        "fv_gemm_attrs.transA",
        "fv_gemm_attrs.transB",
        "fv_softmax_defaults",
        "FV_DCR",
        "FV_CRD",
        "sizeof fv_slice_axis",
    }


def test_the_library_exports_just_what_is_declared_each_with_a_version():
    table = subprocess.check_output(["nm", "-D", "--defined-only", LIBRARY], text=True)
    exported = re.findall(r" [^A] (\S+)", table)
    declared = set(re.findall(r"\b(fv_\w+)\((?!\*)", own_declarations(CC, str(TODAY), includes(TODAY))))
    assert {symbol.split("@@FOVEA_")[0] for symbol in exported} == declared
    assert all("@@FOVEA_" in symbol for symbol in exported)


def test_sized_structs_have_no_padding_for_a_new_field_to_hide_in():
    ffi = parse(TODAY)
    structs = [ffi.typeof(f"struct {name}") for name in ffi.list_types()[1]]
    sized = [kind for kind in structs if kind.fields and kind.fields[0][0] == "struct_size"]
    assert len(sized) > 40
    for kind in sized:
        filled = {place.offset: ffi.sizeof(place.type) for _, place in kind.fields}
        assert sum(filled.values()) == ffi.sizeof(kind), kind.cname
        assert re.match(MAY_GROW, kind.cname.removeprefix("struct "))
