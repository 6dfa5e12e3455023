"""Operators' attributes by name. The C tables say what each takes, so nothing here knows any operator."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ._arrays import copy_out, dtype_code, new_array, read_shape, unmasked
from ._errors import InvalidError, NotFoundError
from ._library import NULL, C, check, create, ffi, lib, optional_text, string, text

ABSENT = -(2**63)


@runtime_checkable
class _Subgraph(Protocol):
    def _copy(self) -> C: ...


def is_public(kind: C) -> bool:
    return bool(kind) and not kind.flags & (lib.FV_OP_PRIVATE | lib.FV_OP_SOURCE)


def find_type(name: str) -> C:
    kind = lib.fv_operator_type_find(string(name))
    if not is_public(kind):
        raise NotFoundError(f"there is no operator {name!r}; fovea.operators() lists them")
    return kind


def ports(table: C) -> list[C]:
    found: list[C] = []
    while table and table[len(found)].name:
        found.append(table[len(found)])
    return found


def input_index(kind: C, port: int | str) -> int:
    if not isinstance(port, str):
        return port
    names = [text(each.name) for each in ports(kind.inputs)]
    if port not in names:
        raise NotFoundError(f"{text(kind.name)} has no input {port!r}; it has {', '.join(names) or 'none'}")
    return names.index(port)


def _list_value(items: list[Any]) -> tuple[str, str, C]:
    if all(isinstance(item, Integral) for item in items):
        return "INTS", "ints", ffi.new("int64_t[]", items)
    if all(isinstance(item, Real) for item in items):
        return "FLOATS", "floats", ffi.new("float[]", items)
    strings = [ffi.new("char[]", string(item)) for item in items]
    return "STRINGS", "strings", ffi.gc(ffi.new("char *[]", strings), lambda _: strings)


def _typed_value(value: Any, takes_array: bool) -> tuple[str, str, C]:
    """The suffix of an fv_value_type, the field of fv_value, and its content."""
    if takes_array:
        return "ARRAY", "array", new_array(value)
    if isinstance(value, np.ndarray | np.generic):
        value = unmasked(value).tolist()
    if isinstance(value, int):
        return "INT", "integer", value
    if isinstance(value, float):
        return "FLOAT", "real", value
    if isinstance(value, str):
        return "STRING", "string", ffi.new("char[]", string(value))
    if isinstance(value, np.dtype | type):
        return "INT", "integer", dtype_code(value)
    if isinstance(value, _Subgraph):
        return "GRAPH", "graph", value._copy()
    if isinstance(value, list | tuple | range):
        return _list_value(list(value))
    raise TypeError(f"expected a number, a string, a list of those, a dtype or a graph, not {type(value).__name__}")


def array_attributes(kind: C) -> set[str]:
    rows = (kind.attrs[i] for i in range(kind.attr_count))
    return {text(row.name) for row in rows if row.type == lib.FV_VALUE_ARRAY}


def new_value(name: str, value: Any, takes_array: bool) -> C:
    """An fv_value that keeps what it points to alive."""
    try:
        kind, field, content = _typed_value(value, takes_array)
        stored = (len(value), content) if field in ("ints", "floats", "strings") else content
        result = ffi.new("fv_value *", {"type": getattr(lib, f"FV_VALUE_{kind}"), field: stored})
    except TypeError as error:
        raise TypeError(f"attribute {name!r}: {error}") from None
    except OverflowError:
        raise InvalidError(f"attribute {name!r}: {value} does not fit 64 bits") from None
    return ffi.gc(result, lambda _: content)


def new_node(type_name: str, attributes: Mapping[str, Any]) -> C:
    """A node in no graph, which serves builders as a model. An attribute that is None keeps its default."""
    arrays = array_attributes(find_type(type_name))
    operator = ffi.new("fv_operator **")
    check(lib.fv_operator_create(string(type_name), NULL, operator))
    node = create("node", lib.fv_node_create, operator[0], NULL)
    for name, value in attributes.items():
        if value is not None:
            check(lib.fv_node_set(node, string(name), new_value(name, value, name in arrays)))
    return node


def _read_value(value: C, clone: Callable[[C], object]) -> Any:
    match value.type:
        case lib.FV_VALUE_INT:
            return None if value.integer == ABSENT else value.integer
        case lib.FV_VALUE_FLOAT:
            return value.real
        case lib.FV_VALUE_STRING:
            return optional_text(value.string)
        case lib.FV_VALUE_INTS:
            return [value.ints.values[i] for i in range(value.ints.count)]
        case lib.FV_VALUE_FLOATS:
            return [value.floats.values[i] for i in range(value.floats.count)]
        case lib.FV_VALUE_STRINGS:
            return [text(value.strings.values[i]) for i in range(value.strings.count)]
        case lib.FV_VALUE_ARRAY if value.array:
            return copy_out(value.array.dtype, read_shape(value.array.shape), value.array.data)
        case lib.FV_VALUE_GRAPH if value.graph:
            return clone(value.graph)
    return None


def read_attributes(node: C, clone: Callable[[C], object]) -> dict[str, Any]:
    """`clone` makes a Graph of a subgraph."""
    operator, value, attributes = lib.fv_node_operator(node), ffi.new("fv_value *"), {}
    for index in range(lib.fv_operator_attr_count(operator)):
        name = lib.fv_operator_attr_name(operator, index)
        check(lib.fv_operator_get(operator, name, value))
        attributes[text(name)] = _read_value(value, clone)
    return attributes


def take_inputs(kind: C, positional: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
    """The inputs by port. Takes those that are given by name out of `keywords`."""
    inputs = dict(enumerate(positional))
    attributes = {text(kind.attrs[i].name) for i in range(kind.attr_count)}
    for index, port in enumerate(ports(kind.inputs)):
        name = text(port.name)
        if name in keywords and name not in attributes:
            if index in inputs:
                raise TypeError(f"input {name!r} of {text(kind.name)} is given twice")
            inputs[index] = keywords.pop(name)
    return [inputs.get(index) for index in range(max(inputs, default=-1) + 1)]


def literal_dtype(port: C, like: np.dtype[Any] | None, value: Any) -> np.dtype[Any]:
    """The type for Python numbers on a port: that of the node's data if the port allows it, and else a usual one."""
    kind = unmasked(value).dtype.kind
    usual = [
        np.dtype(name)
        for name in {"b": ["bool"], "U": ["object"], "i": ["int64", "int32", "float32"]}.get(kind, ["float32"])
    ]
    if not port:
        return usual[0]
    takes_indices = port.types and not port.types & 1 << lib.FV_F32 and not port.flags & lib.FV_PORT_LIKE_FIRST
    if takes_indices and not np.size(value):
        usual = [np.dtype(np.int64)]
    follows_data = port.flags & lib.FV_PORT_LIKE_FIRST or not (takes_indices or port.flags & lib.FV_PORT_STATIC)
    choices = [like, *usual] if like is not None and like.kind != "O" and follows_data else usual
    return next((dtype for dtype in choices if not port.types or port.types & 1 << dtype_code(dtype)), usual[0])
