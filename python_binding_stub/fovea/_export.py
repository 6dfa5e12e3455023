"""A model as standalone C."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

from ._arrays import as_array, new_array
from ._errors import InvalidError
from ._graph import Graph
from ._library import C, FilePath, check, ffi, lib, load_part, path_string, string
from ._options import new_options
from ._plan import by_name

_ARRIVALS = {"whole": "FV_ARRIVES_WHOLE", "rows": "FV_ARRIVES_BY_ROWS", "stream": "FV_ARRIVES_IN_CHUNKS"}
_ABSENT = -(2**63)


@dataclass(frozen=True)
class Exported:
    """The sizes of an exported program."""

    arena_bytes: int
    weight_bytes: int
    stages: int
    calls: int  #: of kernels, in a run, or for a chunk once a stream has settled
    chunk: int  #: the length of each; 0 unless it is a stream
    recompute: float  #: arithmetic done, over that of the untiled graph


def _samples(graph: Graph, sample: Any) -> list[C]:
    inputs = graph.inputs
    given = by_name(sample, inputs, "input")
    for name in inputs.keys() - given.keys():
        raise InvalidError(f"no sample is given for input {name!r}")
    return [new_array(as_array(given[name], x.dtype)) for name, x in inputs.items()]


def export(
    graph: Graph,
    folder: FilePath,
    *,
    memory: int | str | None = None,
    name: str = "model",
    arrival: str = "whole",
    axis: int | None = None,
    chunk: int | None = None,
    sample: Any = None,
) -> Exported:
    """Writes the graph, at its declared shapes, as C99 with no heap, constant weights and one static arena.

    Args:
        memory: The most that the arena may have, in bytes or as "32K".
        name: The prefix of the files, and of what they declare.
        arrival: Of the first input: "whole", "rows" as from a camera, or "stream" for chunks without end.
        axis: Of the rows or the chunks; by default the first spatial one.
        chunk: The length of each; by default the least that the model's strides allow.
        sample: The input that the self-test records, or such arrays by name; by default noise.

    Nothing is written if it raises: UnsupportedError for a node that has no export kernel, OutOfMemoryError with the
    least budget that would do, InvalidError for a shape that is not fixed, or FileError.
    """
    if arrival not in _ARRIVALS:
        raise InvalidError(f"arrival is one of {', '.join(map(repr, _ARRIVALS))}, not {arrival!r}")
    own = Graph._snapshot(graph)
    arrays = [] if sample is None else _samples(graph, sample)
    settings = {
        "struct_size": ffi.sizeof("fv_export_options"),
        "name": ffi.new("char[]", string(name)),
        "memory": new_options("cpu", memory=memory).memory,
        "arrival": getattr(lib, _ARRIVALS[arrival]),
        "axis": _ABSENT if axis is None else axis,
        "chunk": chunk or 0,
        "samples": ffi.new("fv_array[]", [array[0] for array in arrays]) if arrays else ffi.NULL,
    }
    report = ffi.new("fv_export_report *")
    check(load_part("export").fv_export(own, path_string(folder), ffi.new("fv_export_options *", settings), report))
    return Exported(*(getattr(report, field.name) for field in fields(Exported)))
