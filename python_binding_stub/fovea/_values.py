"""Containers, between Python and C: a sequence is a list, a map is a dict, and an empty optional is None."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._arrays import CONTAINERS, DTYPES, as_array, copy_out, new_array, read_shape
from ._library import C, ffi, lib


def declared_types(tensor: C) -> tuple[int, ...]:
    """The type of a tensor, followed by what it is declared to hold."""
    contents = list(lib.fv_tensor_declared_contents(tensor)[0 : lib.FV_MOST_CONTENTS + 1])
    return lib.fv_tensor_declared_dtype(tensor), *contents[: contents.index(0)]


def _container(code: int, items: list[C]) -> C:
    arrays = ffi.new("fv_array[]", [item[0] for item in items])
    held = ffi.new("fv_arrays *", (len(items), arrays))
    return ffi.gc(ffi.new("fv_array *", {"dtype": code, "data": held}), lambda _: (items, arrays, held))


def _kind_of(value: Any) -> int:
    kinds = {Mapping: lib.FV_MAP, list: lib.FV_SEQUENCE}
    return next((code for kind, code in kinds.items() if isinstance(value, kind)), 0)


def _column(values: list[Any], types: Sequence[int], what: str) -> C:
    array = as_array(values, DTYPES[types[0]] if types else None, what)
    return new_array(array.astype(DTYPES[types[0]]) if types and not values else array, what)


def new_value(value: Any, types: Sequence[int], what: str) -> C:
    """An fv_array that keeps all that it points to alive. `types` are as declared, as far as they are."""
    code, held = (types[0] if types else _kind_of(value)), types[1:]
    if code == lib.FV_OPTIONAL:
        return _container(code, []) if value is None else new_value(value, held, what)
    if code not in CONTAINERS:
        return new_array(as_array(value, DTYPES[code] if code else None, what), what)
    if code == lib.FV_SEQUENCE and isinstance(value, list | tuple):
        return _container(code, [new_value(item, held, what) for item in value])
    if code == lib.FV_MAP and isinstance(value, Mapping):
        numbers = [each.item() if isinstance(each, np.generic) else each for each in value.values()]
        return _container(code, [_column(list(value), held[:1], what), _column(numbers, held[1:], what)])
    raise TypeError(f"{what} takes a {'dict' if code == lib.FV_MAP else 'list'}, not {type(value).__name__}")


def read_value(array: C) -> Any:
    """A copy."""
    if array.dtype not in CONTAINERS:
        return copy_out(array.dtype, read_shape(array.shape), array.data)
    held = ffi.cast("fv_arrays *", array.data)
    items = [read_value(held.values[i]) for i in range(held.count)]
    if array.dtype == lib.FV_MAP:
        return dict(zip(items[0].tolist(), items[1].tolist(), strict=True))
    return items if array.dtype == lib.FV_SEQUENCE else None
