"""Binds arrays to a plan: a dense NumPy array by its address, and whatever else slices like one as a stream."""

from typing import Any

import numpy as np

from ._arrays import DTYPES, Shape, as_array, box_shape, copy_out, dtype_code, is_dense, new_shape, read_box
from ._library import NULL, C, callback, ffi, lib, string
from .errors import InvalidError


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


def as_input(value: Any, declared: np.dtype[Any] | None) -> Any:
    """Leaves alone what has a shape and a NumPy type, so that it is not read whole."""
    return value if _is_array_like(value) and not isinstance(value, np.generic) else as_array(value, declared)


def check_target(name: str, target: Any, others: list[Any]) -> None:
    if not (_is_array_like(target) and hasattr(target, "__setitem__")):
        raise TypeError(f"output {name!r} needs a shape, a dtype and slice assignment, unlike {type(target).__name__}")
    is_numpy = isinstance(target, np.ndarray)
    if is_numpy and not target.flags.writeable:
        raise InvalidError(f"the array for output {name!r} is read-only")
    for other in others:
        if other is target or (is_numpy and isinstance(other, np.ndarray) and np.shares_memory(target, other)):
            raise InvalidError(f"the array for output {name!r} overlaps an input or another output")


class Port:
    """An input or an output of a plan. Its fv_data is used again, so that a warm call builds little."""

    def __init__(self, name: str, declared: np.dtype[Any] | None, written: bool) -> None:
        self.name, self.declared = name, declared
        self.c_name: C = ffi.new("char[]", string(name))
        self.data: C = new_data()
        self._stream = _WRITE if written else _READ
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
