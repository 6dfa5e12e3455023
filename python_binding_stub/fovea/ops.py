"""A builder for each registered operator, those of plugins included, made from its tables.

y = fovea.ops.Conv(x, weights, pads=[1, 1, 1, 1])

Each is `Graph.apply` on the graph of its inputs, and help() on one lists its ports and attributes. A name
that is no operator raises AttributeError.
"""

from collections.abc import Callable
from typing import Any

from . import _attributes, _library
from ._errors import NotFoundError
from ._graph import Graph
from ._nodes import Tensor
from ._registry import operators


def _describe(name: str) -> str:
    kind = _attributes.find_type(name)
    lines = [_library.optional_text(kind.doc) or name, ""]
    for side, table in ("Inputs", kind.inputs), ("Outputs", kind.outputs):
        lines.append(f"{side}: {', '.join(_library.text(port.name) for port in _attributes.ports(table))}")
    defaults = _attributes.read_attributes(_attributes.new_node(name, {}), Graph._clone_of)
    for index, (attribute, default) in enumerate(defaults.items()):
        row = kind.attrs[index]
        setting = f"{attribute} (required)" if row.required else f"{attribute}={default!r}"
        lines.append(f"    {setting}: {_library.optional_text(row.doc) or ''}".rstrip(": "))
    return "\n".join(lines)


def __getattr__(type_name: str) -> Callable[..., Tensor]:
    def build(*inputs: Any, **keywords: Any) -> Tensor:
        for value in (*inputs, *keywords.values()):
            if isinstance(value, Tensor):
                return value.graph.apply(type_name, *inputs, **keywords)
        raise TypeError(f"{type_name} needs a Tensor among its inputs; without one, use Graph.apply()")

    try:
        build.__doc__ = _describe(type_name)
    except NotFoundError as error:
        raise AttributeError(str(error)) from None
    build.__name__ = build.__qualname__ = type_name
    globals()[type_name] = build
    return build


def __dir__() -> list[str]:
    return operators()
