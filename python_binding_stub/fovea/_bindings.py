"""Binds arrays to a plan: a dense NumPy array by its address, and whatever else slices like one as a stream."""

from typing import Any

import numpy as np

from ._arrays import (
    CONTAINERS,
    DTYPES,
    Array,
    Shape,
    as_array,
    box_shape,
    copy_out,
    dense,
    dtype_code,
    has_masked,
    is_dense,
    is_text,
    new_array,
    new_shape,
    read_box,
    unmasked,
)
from ._dlpack import viewed
from ._errors import InvalidError
from ._fitting import Fitted, fit
from ._library import NULL, C, callback, ffi, lib, string
from ._overlap import Overlap, overlap
from ._reports import Spec
from ._values import new_value


def _read(user: C, region: C, data: C) -> int:
    name, source, code = ffi.from_handle(user)
    box = read_box(region)
    part = unmasked(source[box], f"input {name!r}").astype(DTYPES[code], order="C", casting="equiv", copy=False)
    if part.shape != box_shape(box):
        raise InvalidError(f"a slice of input {name!r} has shape {part.shape}, not {box_shape(box)}")
    ffi.memmove(data, ffi.from_buffer(part), part.nbytes)
    return 0


def _write(user: C, region: C, data: C) -> int:
    _, target, code = ffi.from_handle(user)
    box = read_box(region)
    target[box] = copy_out(code, box_shape(box), data)
    return 0


_READ, _WRITE = (callback("fv_stream_fn", function, lib.FV_ERROR_CANCELLED) for function in (_read, _write))


def new_data(**fields: object) -> C:
    return ffi.new("fv_data *", {"struct_size": ffi.sizeof("fv_data"), **fields})


def _is_array_like(value: Any) -> bool:
    return isinstance(getattr(value, "dtype", None), np.dtype) and hasattr(value, "shape")


def _whole(array: Any) -> Any:
    return array[tuple(slice(0, extent) for extent in array.shape)] if isinstance(array, Fitted) else array


def check_target(name: str, target: Any, inputs: list[Any], outputs: list[Any]) -> bool:
    """Whether an input may be a wrapper of it, so that it must not be written until all has been read."""
    if not (_is_array_like(target) and hasattr(target, "__setitem__")):
        raise TypeError(f"output {name!r} needs a shape, a dtype and slice assignment, unlike {type(target).__name__}")
    if isinstance(target, np.ndarray) and not target.flags.writeable:
        raise InvalidError(f"the array for output {name!r} is read-only")
    read = [overlap(target, each.source if isinstance(each, Fitted) else each) for each in inputs]
    if Overlap.CERTAIN in read or any(overlap(target, each) is Overlap.CERTAIN for each in outputs):
        raise InvalidError(f"the array for output {name!r} overlaps an input or another output")
    return Overlap.POSSIBLE in read


class Port:
    """An output of a plan, and the base of an input. Its fv_data is used again, so that a warm call builds little."""

    def __init__(self, name: str, stream: C = _WRITE) -> None:
        self.name = name
        self.c_name: C = ffi.new("char[]", string(name))
        self.data: C = new_data()
        self._stream = stream
        self.described: tuple[np.dtype[Any], Shape] | None = None
        self._shape: C = None

    def describe(self, dtype: np.dtype[Any], shape: Shape) -> None:
        if self.described is None or self.described != (dtype, shape):
            self.described = None
            self.data.dtype = dtype_code(dtype, repr(self.name))
            self.data.shape = self._shape = new_shape(shape)
            self.described = dtype, shape

    def point_at(self, array: Any) -> C:
        """Fills `data`, and returns what must stay alive while that is bound."""
        data = self.data
        self.describe(array.dtype, tuple(array.shape))
        as_it_is = isinstance(array, np.ndarray) and is_dense(array) and not is_text(array.dtype)
        if as_it_is and not has_masked(array):  # assigning also unmasks
            data.data = anchor = ffi.from_buffer(array)
            data.stream = NULL
        else:
            data.user = anchor = ffi.new_handle((self.name, array, data.dtype))
            data.data, data.stream = NULL, self._stream
        return anchor


class InputPort(Port):
    """An input, with the type and the shape that the model declares."""

    def __init__(
        self, name: str, dtype: np.dtype[Any] | None, shape: tuple[int | None, ...] | None, types: tuple[int, ...]
    ) -> None:
        super().__init__(name, _READ)
        self.dtype, self.shape = dtype, shape
        self.types = types  # as declared, with what a container holds
        self.is_container, self.is_optional = types[0] in CONTAINERS, types[0] == lib.FV_OPTIONAL

    def point_at(self, array: Any) -> C:
        """Strings and containers are converted whole."""
        what = f"input {self.name!r}" if self.is_container or is_text(array.dtype) else None
        if what is None or (isinstance(array, Spec) and not self.is_container):
            return super().point_at(array)
        if not (self.dtype is None or is_text(self.dtype)):
            raise TypeError(f"{what} takes {self.dtype}, not {array.dtype}")
        value = new_value(array, self.types, what) if self.is_container else new_array(_whole(array), what)
        self.described = None
        data = self.data
        data.dtype, data.shape, data.data, data.stream = value.dtype, ffi.addressof(value, "shape"), value.data, NULL
        return value

    def take(self, value: Any) -> Any:
        """What has a shape and a NumPy type is not read here, since it may be larger than memory."""
        if self.is_container:
            return value
        if type(value) is np.ndarray:
            if value.dtype is self.dtype and value.ndim == len(self.shape or ()):
                return value
        elif isinstance(value := viewed(value, f"input {self.name!r}"), np.generic) or not _is_array_like(value):
            value = as_array(value, self.dtype, f"input {self.name!r}")
        elif isinstance(value, np.ndarray):
            unmasked(value, f"input {self.name!r}")
        return fit(self.name, value, self.dtype, self.shape)

    def take_whole(self, value: Any) -> Array:
        return dense(unmasked(_whole(self.take(value)), f"input {self.name!r}"))
