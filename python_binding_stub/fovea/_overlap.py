"""Whether writing one array can change another, in memory or on disk.

Arrays of NumPy, Zarr, HDF5 and netCDF say where they lie. Anything else is a wrapper, which may stand for any part of
what it refers to: its attributes, the tasks of a Dask graph, the variables of its functions, the files that it names.
"""

import gc
import math
import mmap
import os
import sys
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from pathlib import Path
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ._arrays import Array

#: Their code keeps no user's array in a global, and following it would visit most of the process.
_LIBRARIES = {*sys.stdlib_module_names, "dask", "distributed", "fovea", "fsspec", "numpy", "pandas", "xarray", "zarr"}


class Overlap(Enum):
    NONE = 0
    POSSIBLE = 1
    CERTAIN = 2


@dataclass(frozen=True)
class _Place:
    """A file, a folder or a store in memory, with the array in it or the range of its bytes if either is known."""

    container: Hashable
    member: str | None = None
    begin: int = 0
    end: float = math.inf

    def meets(self, other: "_Place") -> bool:
        members_meet = self.member == other.member or None in (self.member, other.member)
        ranges_meet = max(self.begin, other.begin) < min(self.end, other.end)
        return self.container == other.container and members_meet and ranges_meet


def _local(path: str | os.PathLike[str]) -> str:
    return os.fsdecode(path).rpartition("://")[2]


def _identity(path: str) -> Hashable:
    """The same for every link to a file."""
    try:
        facts = Path(path).stat()
    except OSError:
        return os.path.normpath(path)
    return facts.st_dev, facts.st_ino


def _packages(value: Any) -> set[str]:
    return {str(kind.__module__).partition(".")[0] for kind in type(value).__mro__}


# ---- Arrays that say where they lie ----


def _owner(array: Any) -> Any:
    while (base := array.obj if isinstance(array, memoryview) else getattr(array, "base", None)) is not None:
        array = base
    return array


def _mapped_places(array: Array) -> Iterator[_Place]:
    """Only the system knows that two maps show one file."""
    spans = [(extent - 1) * stride for extent, stride in zip(array.shape, array.strides, strict=True)]
    low = array.ctypes.data + sum(span for span in spans if span < 0)
    high = low + sum(map(abs, spans)) + array.itemsize
    for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).split("\n")[:-1]:
        addresses, _, offset, device, inode, *path = line.split(maxsplit=5)
        begin, end = (int(address, 16) for address in addresses.split("-"))
        if begin < high and low < end and path:
            shift = int(offset, 16) - begin
            file = _identity(path[0]) if Path(path[0]).exists() else (device, inode)
            yield _Place(file, None, max(low, begin) + shift, min(high, end) + shift)


def _zarr_places(array: Any) -> list[_Place]:
    store = getattr(array, "chunk_store", array.store)  # Zarr 2 may keep its chunks apart
    for inner in ("_store", "_store", "_mutable_mapping", "_store_dict"):  # behind a cache, a log or an adapter
        store = getattr(store, inner, store)
    root = getattr(store, "root", getattr(store, "path", store))
    if not isinstance(root, str | os.PathLike):
        return [_Place(id(root), array.path)]
    folder = _local(root)
    return [_Place(_identity(folder), array.path), _Place(_identity(f"{folder}/{array.path}"), "")]


def _hdf5_places(dataset: Any) -> list[_Place]:
    """A virtual or external dataset lies in other files too."""
    file = dataset.file.filename
    others = [source.file_name for source in dataset.virtual_sources()] if dataset.is_virtual else []
    others = [file if name == "." else name for name in others] + [name for name, _, _ in dataset.external or ()]
    places = [_Place(_identity(path)) for name in others for path in (name, str(Path(file).parent / name))]
    return [_Place(_identity(file), f"object {hash(dataset.id)}"), *places]


def _stored_places(value: Any) -> list[_Place] | None:
    """None for what is no array in a file or a store."""
    packages = _packages(value)
    if "zarr" in packages and hasattr(value, "store") and hasattr(value, "shape"):
        return _zarr_places(value)
    if "h5py" in packages and hasattr(value, "is_virtual") and value.id.valid:
        return _hdf5_places(value)
    if "netCDF4" in packages and hasattr(type(value), "group"):
        return [_Place(_identity(value.group().filepath()), f"{value.group().path}/{value.name}")]
    return None


# ---- Wrappers ----


def _referents(value: Any) -> Iterable[Any]:
    if isinstance(value, ModuleType | FrameType):
        return ()
    if isinstance(value, CodeType):
        return value.co_consts
    if not isinstance(value, type | FunctionType):
        return gc.get_referents(value)
    is_users = str(value.__module__).partition(".")[0] not in _LIBRARIES
    if isinstance(value, type):
        return [*value.__bases__, *vars(value).values()] if is_users else ()
    bound = [value.__closure__, value.__defaults__, value.__kwdefaults__]
    return [*bound, value.__code__, *map(value.__globals__.get, value.__code__.co_names)] if is_users else bound


@dataclass
class _Footprint:
    """All that an array may read or write."""

    value: Any
    is_exact: bool = True  #: it is all of that
    arrays: list[Array] = field(default_factory=list)
    stored: list[_Place] = field(default_factory=list)
    names: set[str] = field(default_factory=set)  #: any may be a file's
    objects: dict[int, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        value = self.value
        if not isinstance(value, np.ndarray) and "xarray" in _packages(value):
            value = getattr(getattr(value, "variable", value), "_data", value)  # not its coordinates, and not loaded
        waiting = [value]
        while waiting:
            value = waiting.pop()
            if id(value) not in self.objects:
                self.objects[id(value)] = value
                waiting += self._visit(value)

    def _visit(self, value: Any) -> Iterable[Any]:
        kind = type(value)  # isinstance() would ask a proxy, which answers for what it wraps
        if issubclass(kind, np.ndarray):
            self.arrays.append(value)
        elif issubclass(kind, mmap.mmap | bytearray | memoryview):
            with suppress(ValueError):  # it is closed
                self.arrays.append(np.asarray(memoryview(value)))
        elif issubclass(kind, str | Path):
            self.names.add(_local(value))
        elif kind.__module__ != "builtins" and (places := _stored_places(value)) is not None:
            self.stored += places
        else:
            self.is_exact = False
            return _referents(value)
        return ()

    @cached_property
    def places(self) -> list[_Place]:
        maps = (array for array in self.arrays if isinstance(_owner(array), mmap.mmap) and array.size)
        mapped = [place for array in maps for place in _mapped_places(array)]
        named = [_Place(_identity(name)) for name in self.names if os.path.exists(name)]  # noqa: PTH110 (never raises)
        return self.stored + mapped + named

    def overlap(self, other: "_Footprint") -> Overlap:
        if self.value is other.value:
            return Overlap.CERTAIN
        exact = self.is_exact and other.is_exact
        shares = np.shares_memory if exact else np.may_share_memory
        shares_memory = any(shares(a, b) for a in self.arrays for b in other.arrays)
        one_map = exact and self.arrays and other.arrays and _owner(self.arrays[0]) is _owner(other.arrays[0])
        meetings = [] if one_map else [(a, b) for a in self.places for b in other.places if a.meets(b)]
        if exact and (shares_memory or any(a.member == b.member for a, b in meetings)):
            return Overlap.CERTAIN
        wraps = id(self.value) in other.objects or id(other.value) in self.objects
        return Overlap.POSSIBLE if shares_memory or meetings or wraps else Overlap.NONE


def overlap(target: Any, other: Any) -> Overlap:
    if type(target) is type(other) is np.ndarray and target.flags.owndata:  # the usual case, quickly
        return Overlap.CERTAIN if np.shares_memory(target, other) else Overlap.NONE
    return _Footprint(target).overlap(_Footprint(other))
