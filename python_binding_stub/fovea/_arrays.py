"""Element types, shapes, regions and arrays, between NumPy and C."""

import operator
from collections.abc import Sequence
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._errors import InvalidError
from ._library import C, ffi, lib, text

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Box: TypeAlias = tuple[slice, ...]
Index: TypeAlias = int | slice | EllipsisType | tuple[int | slice | EllipsisType, ...]

DTYPES: dict[int, np.dtype[Any]] = {
    code: np.dtype(text(lib.fv_dtype_name(code))) for code in sorted(ffi.typeof("fv_dtype").elements) if code
}
_CODES = {dtype.newbyteorder(order): code for code, dtype in DTYPES.items() for order in ("=", "S")}


def dtype_code(dtype: DTypeLike, of: str = "an array") -> int:
    code = _CODES.get(np.dtype(dtype))
    if code is None:
        raise TypeError(f"the element type of {of} must be one of {', '.join(map(str, DTYPES.values()))}, not {dtype}")
    return code


def new_shape(dims: Sequence[int | None]) -> C:
    """None stands for a dynamic extent."""
    if len(dims) > lib.FV_MAX_RANK:
        raise InvalidError(f"a shape has at most {lib.FV_MAX_RANK} axes, not {len(dims)}")
    extents = [lib.FV_DYNAMIC if extent is None else operator.index(extent) for extent in dims]
    return ffi.new("fv_shape *", (len(extents), extents))


def read_shape(shape: C) -> Shape:
    return tuple(ffi.unpack(shape.dims, shape.rank))


def _span(item: Any, extent: int) -> tuple[int, int]:
    if isinstance(item, slice):
        begin, end, step = item.indices(extent)
        if step != 1:
            raise InvalidError(f"a region takes slices with a step of 1, not {step}")
        return begin, end
    if not -extent <= operator.index(item) < extent:
        raise InvalidError(f"index {item} is outside an axis of {extent}")
    return item % extent, item % extent + 1


def new_region(index: Index, shape: Shape) -> C:
    """Reads an index as NumPy does, except that an integer keeps its axis."""
    items = list(index) if isinstance(index, tuple) else [index]
    gap = items.index(...) if ... in items else len(items)
    before, after = items[:gap], items[gap + 1 :]
    if len(before + after) > len(shape):
        raise InvalidError(f"the region has {len(before + after)} axes, but the shape is {shape}")
    items = before + [slice(None)] * (len(shape) - len(before + after)) + after
    return ffi.new("fv_region *", (len(shape), list(map(_span, items, shape))))


def read_box(region: C) -> Box:
    return tuple(slice(span.begin, span.end) for span in region.spans[0 : region.rank])


def box_shape(box: Box) -> Shape:
    return tuple(span.stop - span.start for span in box)


def is_dense(array: Array) -> bool:
    """Whether C can use the array's memory as it is."""
    flags = array.flags
    return flags.c_contiguous and flags.aligned and array.dtype.isnative


def has_masked(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(has_masked(item) for item in value if not isinstance(item, int | float))
    return type(value) is not np.ndarray and np.ma.is_masked(value)


def unmasked(value: Any, what: str = "an array") -> Array:
    """As np.asarray(), which would pass off whatever lies under a mask as data."""
    if hasattr(value, "dask"):  # its conversion drops the mask
        value = value.compute()
    if has_masked(value) or has_masked(value := np.asanyarray(value)):
        raise InvalidError(f"{what} has masked elements: give them a value, as with numpy.ma.filled(x, numpy.nan)")
    return np.asarray(value)


def as_array(value: Any, like: np.dtype[Any] | None, what: str = "an array") -> Array:
    """Python's numbers, and lists of them, take the type `like` where that loses no more than precision."""
    array = unmasked(value, what)
    if like is None or isinstance(value, np.generic) or not isinstance(value, int | float | list | tuple):
        return array
    fits = not array.size or array.dtype.kind in {"f": "fiub", "b": "b"}.get(like.kind, "iub")
    return np.asarray(value, like) if fits else array


def dense(value: Any) -> Array:
    array = unmasked(value)
    return np.require(array, DTYPES[dtype_code(array.dtype)], ["C", "A"])


def new_array(value: Any) -> C:
    """An fv_array that keeps its data alive."""
    array = dense(value)
    data = ffi.from_buffer(array)
    header = ffi.new("fv_array *", (dtype_code(array.dtype), new_shape(array.shape)[0], data))
    return ffi.gc(header, lambda _: data)


def copy_out(code: int, shape: Shape, data: C) -> Array:
    """Always a copy: no NumPy array may point into memory that C will free."""
    array = np.empty(shape, DTYPES[code])
    ffi.memmove(ffi.from_buffer(array), data, array.nbytes)
    return array
