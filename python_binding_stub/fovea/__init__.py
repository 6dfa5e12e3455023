"""Neural networks on any size of input, in a fixed memory budget.

graph = fovea.load("model.onnx")
plan = graph.compile(backend="cpu", memory="64M")
outputs = plan.run({"x": array})

`fovea.dask` spreads tiles over a cluster, and `fovea.backend` is the onnx.backend interface. Import those by name.

Errors: a failure of the library raises a subclass of `Error`, and an argument of the wrong Python type a TypeError. Any
call may raise InvalidError for an argument that breaks a rule, and OutOfMemoryError; docstrings name the others. The
graph or the plan stays usable.

Threads: every function may be called from any thread, and calls into the library release the GIL. A graph, with its
nodes and tensors, has one lock, and so has a plan.

Releases: what `__all__` lists in each module without an underscore stays, and may only grow.
"""

from . import layers, ops, recipes
from ._errors import (
    ConversionWarning,
    DeviceError,
    Error,
    FileError,
    InvalidError,
    NotFoundError,
    OutOfMemoryError,
    UnsupportedError,
)
from ._export import Exported, export
from ._files import Settings
from ._graph import Graph, Match, load
from ._library import lib as _lib
from ._library import text as _text
from ._nodes import AxisField, Node, Tensor
from ._options import Options
from ._plan import Plan
from ._quantize import Layer, Quantized, quantize
from ._registry import backends, devices, load_plugin, operators, plugin_problems
from ._reports import Member, Report, Spec, Stage, Step
from ._stream import Stream

__version__ = _text(_lib.fv_version())

__all__ = [
    "AxisField",
    "ConversionWarning",
    "DeviceError",
    "Error",
    "Exported",
    "FileError",
    "Graph",
    "InvalidError",
    "Layer",
    "Match",
    "Member",
    "Node",
    "NotFoundError",
    "Options",
    "OutOfMemoryError",
    "Plan",
    "Quantized",
    "Report",
    "Settings",
    "Spec",
    "Stage",
    "Step",
    "Stream",
    "Tensor",
    "UnsupportedError",
    "backends",
    "devices",
    "export",
    "layers",
    "load",
    "load_plugin",
    "operators",
    "ops",
    "plugin_problems",
    "quantize",
    "recipes",
]
