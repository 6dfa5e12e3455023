"""The architecture, as the code must keep it."""

import ctypes
import itertools
import re

import pytest
from sources import BUILD, ROOT, calls, code_of, commands, cycles, files, includes_of

# The folders of core/src, from the bottom. Each uses only those before it.
LAYERS = [
    *["base", "platform", "tensor", "registrar", "graph", "ops"],
    *["folding", "edit", "recipes", "lower"],
    *["options", "program", "schedule", "fitting", "runtime", "quantize"],
    *["formats", "onnx"],
]
# The built-in operators are a plugin, and the registrar knows its entry point as it does any other's.
ENTRY_POINT = "fv_builtin_operators"
# An operator may hold a graph, and inference may expand a node into one. The registrar loads plugins to fill itself.
RECURSIVE = [{"core/src/graph"}, {"core/src/registrar"}]
OUTSIDE = ["backends", "cli", "examples", "export", "io"]
# Where operators are defined, read and written, matched in order to rewrite them, or each given its test cases.
KNOWS_NAMES = re.compile(r"core/src/(ops|onnx|recipes|lower)/|backends/.*/rewrite/|backends/check/")


def layer(file):
    return LAYERS.index(file.split("/")[2])


def test_includes_point_down():
    edges = [(file, header) for file in files("core/src") for header in includes_of(file)]
    assert ("core/src/folding/fold.h", "core/src/graph/constants.h") in edges
    assert [edge for edge in edges if layer(edge[0]) < layer(edge[1])] == []


def test_symbols_point_down():
    assert {symbol for user, definer, symbol in calls("core") if layer(user) < layer(definer)} == {ENTRY_POINT}


@pytest.mark.parametrize(
    "folder", ["core", "io/src", "cli", *(f"backends/{name}" for name in ["common", "cpu", "opencl", "vulkan"])]
)
def test_no_files_call_one_another(folder):
    found = cycles((user, definer) for user, definer, symbol in calls(folder) if symbol != ENTRY_POINT)
    assert [group for group in found if {file.rpartition("/")[0] for file in group} not in RECURSIVE] == []


def test_cycles_are_found():
    assert cycles(["ab", "bc", "ca", "cd", "ed"]) == [["a", "b", "c"]]


def test_what_is_outside_the_core_sees_only_installed_headers():
    assert [(file, header) for file in files(*OUTSIDE) for header in includes_of(file)] == []
    assert {file.split("/")[0] for file, (command, _) in commands().items() if f"{ROOT}/core/src" in command} == {
        "core"
    }


def registered(function, name_in):
    at = getattr(ctypes.CDLL(BUILD / "libfovea.so"), function)
    at.restype = ctypes.c_void_p
    return "|".join(
        re.escape(name_in(entry).decode()) for entry in itertools.takewhile(bool, map(at, itertools.count()))
    )


def test_the_core_names_no_backend():
    backends = registered("fv_backend_name", ctypes.string_at)
    assert "cpu" in backends
    assert [
        (file, name) for file in files("core") for name in re.findall(rf'"(?:{backends})[":,]', code_of(file))
    ] == []


def test_no_operator_is_told_by_its_name():
    second_field = ctypes.sizeof(ctypes.c_size_t)
    names = registered("fv_operator_type_at", lambda entry: ctypes.c_char_p.from_address(entry + second_field).value)
    name = rf'b?"(?:{names})"'
    comparison = re.compile(
        rf"\b(?:\w*_is|is|is_\w+|str\w*cmp)\([^;{{\n]*{name}|[=!]= {name}|{name} [=!]=| in [({{\[]{name}"
    )
    assert comparison.search('if (fv_node_is(fv_tensor_node(x), "Conv"))')
    everything = files("core", "python_binding_stub", *OUTSIDE, suffixes=(".c", ".h", ".py"))
    found = [
        (file, line) for file in everything if not KNOWS_NAMES.match(file) for line in comparison.findall(code_of(file))
    ]
    assert found == []


def test_only_the_platform_layer_knows_the_system():
    """But for the marks of a library's exports, in the header that all others include."""
    system = re.compile(
        r"\b_WIN(?:32|64)\b|\b__(?:APPLE|linux|unix|GLIBC|MINGW\d+)__\b"
        r"|<(?:sys/\w+|windows|dlfcn|dirent|glob|ftw|fnmatch|libgen)\.h>"
    )
    knowing = {file for file in files("core", "backends", "cli", "io", "export") if system.search(code_of(file))}
    assert {file for file in knowing if not file.startswith("core/src/platform/")} == {"core/include/fovea/base.h"}
