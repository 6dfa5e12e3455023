"""Binds arrays to a plan: a dense NumPy array by its address, and whatever else slices like one as a stream."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from ._arrays import DTYPES, Array, Shape, as_array, box_shape, copy_out, dtype_code, is_dense, new_shape, read_box
from ._errors import InvalidError
from ._fitting import Fitted, fit
from ._library import NULL, C, callback, ffi, lib, string


def _read(user: C, region: C, dense: C) -> int:
    name, source, code = ffi.from_handle(user)
    box = read_box(region)
    part = np.asarray(source[box]).astype(DTYPES[code], order="C", casting="equiv", copy=False)
    if part.shape != box_shape(box):
        raise InvalidError(f"a slice of input {name!r} has shape {part.shape}, not {box_shape(box)}")
    ffi.memmove(dense, ffi.from_buffer(part), part.nbytes)
    return 0


def _write(user: C, region: C, dense: C) -> int:
    _, target, code = ffi.from_handle(user)
    box = read_box(region)
    target[box] = copy_out(code, box_shape(box), dense)
    return 0


_READ, _WRITE = (callback("fv_stream_fn", function, lib.FV_ERROR_CANCELLED) for function in (_read, _write))


def new_data(**fields: object) -> C:
    return ffi.new("fv_data *", {"struct_size": ffi.sizeof("fv_data"), **fields})


def _is_array_like(value: Any) -> bool:
    return isinstance(getattr(value, "dtype", None), np.dtype) and hasattr(value, "shape")


def _owner(array: Array) -> Array:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _map_the_same_bytes(a: Array, b: Array) -> bool:
    if a is b or not (isinstance(a, np.memmap) and isinstance(b, np.memmap) and a.filename and b.filename):
        return False
    files = Path(a.filename), Path(b.filename)
    meet = max(a.offset, b.offset) < min(a.offset + a.nbytes, b.offset + b.nbytes)
    return meet and all(file.exists() for file in files) and files[0].samefile(files[1])


def _overlap(a: Any, b: Any) -> bool:
    """Whether two arrays share memory, or are one array on disk that was opened twice."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.shares_memory(a, b) or _map_the_same_bytes(_owner(a), _owner(b))
    if hasattr(a, "store_path") and hasattr(b, "store_path"):  # Zarr
        return len({os.path.realpath(str(each.store_path).removeprefix("file://")) for each in (a, b)}) == 1
    return a is b or (hasattr(a, "id") and type(a) is type(b) and a.id == b.id)  # HDF5


def check_target(name: str, target: Any, others: list[Any]) -> None:
    if not (_is_array_like(target) and hasattr(target, "__setitem__")):
        raise TypeError(f"output {name!r} needs a shape, a dtype and slice assignment, unlike {type(target).__name__}")
    if isinstance(target, np.ndarray) and not target.flags.writeable:
        raise InvalidError(f"the array for output {name!r} is read-only")
    for other in others:
        if _overlap(target, other.source if isinstance(other, Fitted) else other):
            raise InvalidError(f"the array for output {name!r} overlaps an input or another output")


class Port:
    """An output of a plan, and the base of an input. Its fv_data is used again, so that a warm call builds little."""

    def __init__(self, name: str, stream: C = _WRITE) -> None:
        self.name = name
        self.c_name: C = ffi.new("char[]", string(name))
        self.data: C = new_data()
        self._stream = stream
        self._described: tuple[np.dtype[Any], Shape] | None = None
        self._shape: C = None

    def describe(self, dtype: np.dtype[Any], shape: Shape) -> None:
        if self._described is None or self._described != (dtype, shape):
            self._described = None
            self.data.dtype = dtype_code(dtype, repr(self.name))
            self.data.shape = self._shape = new_shape(shape)
            self._described = dtype, shape

    def point_at(self, array: Any) -> C:
        """Fills `data`, and returns what must stay alive while that is bound."""
        data = self.data
        self.describe(array.dtype, tuple(array.shape))
        if isinstance(array, np.ndarray) and is_dense(array):
            data.data = anchor = ffi.from_buffer(array)
            data.stream = NULL
        else:
            data.user = anchor = ffi.new_handle((self.name, array, data.dtype))
            data.data, data.stream = NULL, self._stream
        return anchor


class InputPort(Port):
    """An input, with the type and the shape that the model declares."""

    def __init__(self, name: str, dtype: np.dtype[Any] | None, shape: tuple[int | None, ...] | None) -> None:
        super().__init__(name, _READ)
        self.dtype, self.shape = dtype, shape

    def take(self, value: Any) -> Any:
        """What has a shape and a NumPy type is not read here, since it may be larger than memory."""
        if type(value) is np.ndarray:
            if value.dtype is self.dtype and value.ndim == len(self.shape or ()):
                return value
        elif isinstance(value, np.generic) or not _is_array_like(value):
            value = as_array(value, self.dtype)
        return fit(self.name, value, self.dtype, self.shape)
