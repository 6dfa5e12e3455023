"""Neural networks on any size of input, in a fixed memory budget.

graph = fovea.load("model.onnx")
plan = graph.compile(backend="cpu", memory="64M")
outputs = plan.run({"x": array})

`fovea.dask` spreads tiles over a cluster, and `fovea.backend` is the onnx.backend interface. Import those by name.
"""

from . import layers, ops, recipes
from ._library import lib as _lib
from ._library import text as _text
from .errors import DeviceError, Error, FileError, InvalidError, NotFoundError, OutOfMemoryError, UnsupportedError
from .graph import Graph, Match, load
from .nodes import AxisField, Node, Tensor
from .plan import Plan
from .registry import backends, devices, load_plugin, operators, plugin_problems
from .reports import Report, Spec, Stage, Step

__version__ = _text(_lib.fv_version())

__all__ = [
    "AxisField",
    "DeviceError",
    "Error",
    "FileError",
    "Graph",
    "InvalidError",
    "Match",
    "Node",
    "NotFoundError",
    "OutOfMemoryError",
    "Plan",
    "Report",
    "Spec",
    "Stage",
    "Step",
    "Tensor",
    "UnsupportedError",
    "backends",
    "devices",
    "layers",
    "load",
    "load_plugin",
    "operators",
    "ops",
    "plugin_problems",
    "recipes",
]
