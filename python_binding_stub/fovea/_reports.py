"""What a plan says about a run. <fovea/plan.h> describes the fields."""

from dataclasses import dataclass, fields
from typing import Any, TypeVar

import numpy as np

from ._arrays import Shape, read_shape
from ._library import C, ffi, lib, optional_text


@dataclass(frozen=True)
class Spec:
    """The shape and type of an array, without its data."""

    shape: Shape
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class Report:
    """The totals of a run."""

    stages: int
    tiles: int
    peak_bytes: int  #: of working memory: the largest of the host and the devices
    disk_bytes: int  #: of temporary files
    recompute: float  #: arithmetic done, over that of the untiled graph
    transfers: int
    weight_bytes: int
    windows: int  #: that slide; `recompute` is then over one run of each
    fitted: Shape  #: at which the model takes its largest input, if not as it is given
    resident_weight_bytes: int  #: as given, computed and packed, for all shapes so far
    expanded_weight_bytes: int  #: what packing adds to them, as for Winograd's method
    streamed_weight_bytes: int  #: that exceed `weight_memory`, and are fetched in each run


@dataclass(frozen=True)
class Stage:
    """A pass over tiles that computes one tensor."""

    name: str
    shape: Shape
    tile: Shape
    tiles: int
    nodes: int
    bytes: int
    arithmetic: float
    storage: str  #: where the tensor goes: "device", "memory", "disk" or "output"
    merges: bool  #: a statistic is merged across the tiles
    strips: int  #: independent runs of tiles
    axis: int | None  #: along which each strip is swept; None if it is one tile
    carried_bytes: int  #: of the rows that one tile of a sweep leaves to the next


@dataclass(frozen=True)
class Step:
    """One kernel call."""

    name: str
    op: str
    backend: str
    kernel: str | None
    shape: Shape
    arithmetic: float
    milliseconds: float  #: with profile=True


@dataclass(frozen=True)
class Member:
    """What one member of a team did."""

    backend: str
    parts: int  #: the strips, groups of batch items or windows that it computed
    share: float  #: of the work
    milliseconds: float  #: for which it was busy


Record = TypeVar("Record", Report, Stage, Step, Member)
_STORAGE = {
    lib.FV_STORED_ON_DEVICE: "device",
    lib.FV_STORED_IN_MEMORY: "memory",
    lib.FV_STORED_ON_DISK: "disk",
    lib.FV_STORED_IN_OUTPUT: "output",
}


def _read_field(name: str, value: C) -> Any:
    if name == "storage":
        return _STORAGE[value]
    if name == "axis":
        return None if value < 0 else value
    if not isinstance(value, ffi.CData):
        return value
    return read_shape(value) if ffi.typeof(value).kind == "struct" else optional_text(value)


def read_record(kind: type[Record], struct: C) -> Record:
    return kind(*(_read_field(field.name, getattr(struct, field.name)) for field in fields(kind)))
