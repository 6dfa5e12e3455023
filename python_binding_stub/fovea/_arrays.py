"""Element types, shapes, regions and arrays, between NumPy and C."""

import operator
from collections.abc import Sequence
from importlib import import_module
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._dlpack import viewed
from ._errors import InvalidError
from ._library import C, ffi, lib, text

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Box: TypeAlias = tuple[slice, ...]
Index: TypeAlias = int | slice | EllipsisType | tuple[int | slice | EllipsisType, ...]

CONTAINERS = {lib.FV_SEQUENCE, lib.FV_MAP, lib.FV_OPTIONAL}
INDIRECT = CONTAINERS | {lib.FV_STRING}  # whose elements point to other memory, and are objects in NumPy

_NAMES: dict[int, str] = {
    code: text(lib.fv_dtype_name(code)) for code in sorted(ffi.typeof("fv_dtype").elements) if code
}
_CODES: dict[str, int] = {name: code for code, name in _NAMES.items() if code not in CONTAINERS}


class _Types(dict[int, np.dtype[Any]]):
    """NumPy's type for each of C's. It takes bfloat16 and the small types from ml_dtypes, once one is asked for."""

    def __missing__(self, code: int) -> np.dtype[Any]:
        name = "object" if code in INDIRECT else _NAMES[code]
        self[code] = np.dtype(
            name if code < lib.FV_BF16 or code in INDIRECT else getattr(import_module("ml_dtypes"), name)
        )
        return self[code]


DTYPES = _Types()


def is_text(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "OSUT"


def kind_of(dtype: np.dtype[Any]) -> str:
    """As `dtype.kind`, which ml_dtypes does not set for its floats."""
    return "f" if dtype.kind == "V" and "float" in dtype.name else dtype.kind


def dtype_code(dtype: DTypeLike, of: str = "an array") -> int:
    code = _CODES.get("string" if is_text(np.dtype(dtype)) else np.dtype(dtype).name)
    if code is None:
        raise TypeError(f"the element type of {of} must be one of {', '.join(_CODES)}, not {dtype}")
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
    value = viewed(value, what)
    if has_masked(value) or has_masked(value := np.asanyarray(value)):
        raise InvalidError(f"{what} has masked elements: give them a value, as with numpy.ma.filled(x, numpy.nan)")
    return np.asarray(value)


def as_array(value: Any, like: np.dtype[Any] | None, what: str = "an array") -> Array:
    """Python's numbers, and lists of them, take the type `like` where that loses no more than precision."""
    array = unmasked(value, what)
    if (
        like is None
        or is_text(like)
        or isinstance(value, np.generic)
        or not isinstance(value, int | float | list | tuple)
    ):
        return array
    fits = not array.size or array.dtype.kind in {"f": "fiub", "b": "b"}.get(kind_of(like), "iub")
    return np.asarray(value, like) if fits else array


def dense(value: Any) -> Array:
    array = unmasked(value)
    return np.require(array, DTYPES[dtype_code(array.dtype)], ["C", "A"])


def _encoded(element: object, what: str) -> bytes:
    if not isinstance(element, str | bytes):
        raise TypeError(f"the objects in {what} must be strings, not {type(element).__name__}")
    encoded = element.encode(errors="surrogateescape") if isinstance(element, str) else element
    if b"\0" in encoded:
        raise InvalidError(f"a string in {what} has a NUL character")
    return encoded


def new_array(value: Any, what: str = "an array") -> C:
    """An fv_array that keeps its data alive."""
    array = dense(value)
    texts = [ffi.new("char[]", _encoded(each, what)) for each in array.flat] if is_text(array.dtype) else None
    data = ffi.from_buffer(array.reshape(-1).view(np.uint8)) if texts is None else ffi.new("char *[]", texts)
    header = ffi.new("fv_array *", (dtype_code(array.dtype), new_shape(array.shape)[0], data))
    return ffi.gc(header, lambda _: (data, texts))


def copy_out(code: int, shape: Shape, data: C) -> Array:
    """Always a copy: no NumPy array may point into memory that C will free."""
    array = np.empty(shape, DTYPES[code])
    if code == lib.FV_STRING:
        texts = ffi.cast("char **", data)[0 : array.size] if array.size else []
        array.reshape(-1)[:] = [ffi.string(each).decode(errors="surrogateescape") if each else "" for each in texts]
    else:
        ffi.memmove(ffi.from_buffer(array), data, array.nbytes)
    return array
