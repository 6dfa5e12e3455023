"""The Python package's names and signatures, and the command's options and JSON keys, can only grow.

interface.txt has a line for each. Running this file adds the new ones to it, and removes none.
"""

import dataclasses
import importlib
import inspect
import json
import pkgutil
import re
import subprocess
import tempfile
from pathlib import Path

import fovea
import numpy as np
import pytest
from fovea import layers, ops
from networks import conv, graph_of

PROMISED = Path(__file__).with_name("interface.txt")
COMMAND = Path(fovea.__file__).parent / "native/fovea"
MADE_BY_THE_LIBRARY = {"Node", "Plan", "Representation", "Stream", "Tensor"}
OPERATORS = {f"__{side}{name}__" for side in ("", "r") for name in ("add", "sub", "mul", "truediv", "matmul")}
REPORTS = [
    "run model.onnx -i x.npy -o y.npy",
    "bench model.onnx -i x.npy --runs 1 --profile",
    "info model.onnx -i x.npy --tile 4x4",
    "field model.onnx --output conv",
    "field model.onnx --region 0:1,0:1,0:1,0:1",
    "field model.onnx --region 0:1,0:1,0:1,0:1 --from-input x",
    "tile model.onnx --tile 4x4 -o tiled.onnx",
    "optimize model.onnx -o optimized.onnx",
    "quantize model.onnx -i x.npy -o quantized.onnx",
    "export model.onnx --shape 1x3x8x8 -o exported",
    "backends",
    "check-backend cpu --only Relu --rounds 1",
]
KEYED_BY_THE_MODEL = {"attributes", "axes", "inputs", "outputs", "placement"}


def describe_function(name, function):
    """A line for each parameter, so that an optional one can be added, and one for those that are required."""
    parameters = inspect.signature(function).parameters.values()
    required = [p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    yield f"{name}({', '.join(required)})"
    for position, p in enumerate(parameters):
        if p.name not in required or p.kind == p.KEYWORD_ONLY:
            place = f" at {position}" if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) else ""
            yield f"{name} takes {p.replace(annotation=p.empty)}{place}"


def describe_class(name, kind):
    bases = [base.__name__ for base in kind.__mro__[1:-1]]
    yield from (f"{name} is a {base}" for base in bases or ["class"])
    if dataclasses.is_dataclass(kind) or issubclass(kind, dict):
        yield from (f"{name}.{field}" for field in kind.__annotations__)
    elif "__init__" in vars(kind) and kind.__name__ not in MADE_BY_THE_LIBRARY:
        yield from describe_function(name, kind)
    for member, value in vars(kind).items():
        if isinstance(value, property):
            yield from [f"{name}.{member}", *[f"{name}.{member} can be set"] * bool(value.fset)]
        elif member in OPERATORS or not member.startswith("_"):
            yield from describe_function(f"{name}.{member}", getattr(kind, member))


def public_objects():
    names = [f"fovea.{module.name}" for module in pkgutil.iter_modules(fovea.__path__) if module.name[0] != "_"]
    for module in map(importlib.import_module, ["fovea", *names]):
        yield module.__name__, module
        if module is not ops:  # its builders are the operators, which docs/operators.md lists
            yield from ((f"{module.__name__}.{name}", getattr(module, name)) for name in module.__all__)


def describe_package():
    for name, value in public_objects():
        if inspect.ismodule(value):
            yield name
        else:
            yield from (describe_class if inspect.isclass(value) else describe_function)(name, value)


def describe_options():
    overview = subprocess.check_output([COMMAND, "--help"], text=True)
    for command in re.findall(r"^  ([a-z-]+)", overview, re.MULTILINE):
        options = subprocess.check_output([COMMAND, command, "--help"], text=True)
        for letter, option, value in re.findall(r"^ +(?:(-\w), )?(--[a-z-]+)(\[=| \S)?", options, re.MULTILINE):
            suffix = {"": "", "[=": "[=VALUE]"}.get(value, " VALUE")
            yield from (f"fovea {command} {spelling}{suffix}" for spelling in (letter, option) if spelling)


def describe_keys(path, value, keyed_by_the_model=False):
    if isinstance(value, list):
        for item in value:
            yield from describe_keys(path + "[]", item)
    elif isinstance(value, dict):
        for key, item in value.items():
            inner = f"{path}.{'NAME' if keyed_by_the_model else key}"
            yield inner
            yield from describe_keys(inner, item, key in KEYED_BY_THE_MODEL)


def describe_reports():
    with tempfile.TemporaryDirectory() as folder:
        graph_of(lambda x: layers.instance_norm(conv(x, name="conv")), (1, 3, 8, 8)).save(Path(folder, "model.onnx"))
        np.save(Path(folder, "x.npy"), np.arange(192, dtype=np.float32).reshape(1, 3, 8, 8))
        for words in map(str.split, REPORTS):
            report = json.loads(subprocess.check_output([COMMAND, *words, "--json"], cwd=folder))
            lines = describe_keys(f"fovea {words[0]} --json gives ", report)
            yield from (line for line in lines if not line.endswith(".problem"))  # only where a driver is missing


def describe():
    return {*describe_package(), *describe_options(), *describe_reports()}


def test_the_interface_has_only_grown():
    promised, present = set(PROMISED.read_text().splitlines()), describe()
    assert sorted(promised - present) == [], "users rely on these"
    assert sorted(present - promised) == [], f"if these are meant to stay for good, run {__file__}"


@pytest.mark.parametrize("kind", [fovea.Graph, fovea.Node, fovea.Tensor, fovea.Plan, fovea.Stream])
def test_every_public_member_has_a_docstring(kind):
    assert [name for name, member in vars(kind).items() if name[0] != "_" and not member.__doc__] == []


if __name__ == "__main__":
    lines = sorted(describe() | set(PROMISED.read_text().splitlines()))
    PROMISED.write_text("".join(f"{line}\n" for line in lines))
