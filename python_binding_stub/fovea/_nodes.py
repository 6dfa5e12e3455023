"""Nodes and tensors. They hold no pointer: each use finds the node in its graph again, under the graph's lock."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _arrays, _attributes
from ._arrays import Array, Box, Index, Shape
from ._errors import InvalidError, NotFoundError
from ._library import NULL, C, check, create, ffi, lib, optional_string, optional_text, string, text

if TYPE_CHECKING:
    from ._graph import Graph


def each_node(graph: C) -> Iterator[C]:
    node = lib.fv_graph_first(graph)
    while node:
        yield node
        node = lib.fv_node_next(node)


def _box_or_none(region: C) -> Box | None:
    return None if lib.fv_region_empty(region) else _arrays.read_box(region)


class Node:
    """An operator in a graph, which only the graph makes. It keeps the graph alive and shares its lock.

    Once the node has been removed, each use raises NotFoundError.
    """

    def __init__(self, graph: Graph, pointer: C) -> None:
        self._graph = graph
        self._id: int = lib.fv_node_id(pointer)
        self._last_name: bytes = ffi.string(lib.fv_node_name(pointer))

    def _find(self) -> C:
        pointer = lib.fv_graph_find_node(self._graph._c, self._last_name)
        if pointer and lib.fv_node_id(pointer) == self._id:
            return pointer
        for pointer in each_node(self._graph._c):
            if lib.fv_node_id(pointer) == self._id:
                self._last_name = ffi.string(lib.fv_node_name(pointer))
                return pointer
        raise NotFoundError(f"node '{self._last_name.decode(errors='replace')}' has been removed from its graph")

    @contextmanager
    def _read(self) -> Iterator[C]:
        with self._graph._lock:
            yield self._find()

    @contextmanager
    def _edit(self) -> Iterator[C]:
        with self._graph._edit():
            yield self._find()

    @property
    def graph(self) -> Graph:
        """The graph that owns the node."""
        return self._graph

    @property
    def name(self) -> str:
        """Unique in the graph. Renaming a layer also renames its weights."""
        with self._read() as node:
            return text(lib.fv_node_name(node))

    @name.setter
    def name(self, name: str) -> None:
        with self._edit() as node:
            check(lib.fv_node_set_name(node, string(name)))
            self._last_name = string(name)

    @property
    def type(self) -> str:
        """The operator's name. Graph inputs and weights are of types "Input" and "Producer"."""
        with self._read() as node:
            return text(lib.fv_node_type(node).name)

    @property
    def backend(self) -> str | None:
        """Where the node runs whatever a plan's options say, as "NAME" or "NAME:DEVICE"."""
        with self._read() as node:
            return optional_text(lib.fv_operator_backend(lib.fv_node_operator(node)))

    @backend.setter
    def backend(self, backend: str | None) -> None:
        with self._edit() as node:
            check(lib.fv_node_set_backend(node, optional_string(backend)))

    @property
    def inputs(self) -> list[Tensor | None]:
        """By port, with None for one that is not connected."""
        with self._read() as node:
            found = (lib.fv_node_input(node, port) for port in range(lib.fv_node_input_count(node)))
            return [Tensor(self._graph, tensor) if tensor else None for tensor in found]

    @property
    def outputs(self) -> list[Tensor]:
        """By port, including optional ones, which are computed only if they are read."""
        with self._read() as node:
            return [Tensor(self._graph, lib.fv_node_output(node, i)) for i in range(lib.fv_node_output_count(node))]

    @property
    def attributes(self) -> dict[str, Any]:
        """A copy of all the attributes. Change them with set()."""
        with self._read() as node:
            return _attributes.read_attributes(node, self._graph._clone_of)

    def set(self, /, **attributes: Any) -> None:
        """Changes attributes, one after another. Raises NotFoundError for a name, InvalidError for a value."""
        with self._read() as node:
            arrays = _attributes.array_attributes(lib.fv_node_type(node))
        values = {name: _attributes.new_value(name, value, name in arrays) for name, value in attributes.items()}
        with self._edit() as node:
            for name, value in values.items():
                check(lib.fv_node_set(node, string(name), value))

    def connect(self, port: int | str, tensor: Tensor | None) -> None:
        """Makes an input port, given by number or name, read `tensor`, or nothing. Raises NotFoundError for a name."""
        with self._edit() as node:
            index = _attributes.input_index(lib.fv_node_type(node), port)
            check(lib.fv_node_set_input(node, index, NULL if tensor is None else self._graph._own_tensor(tensor)))

    def bypass(self) -> None:
        """Removes the node and the weights that only it reads, giving its readers its first input."""
        with self._edit() as node:
            check(lib.fv_node_remove(node))

    def remove(self) -> None:
        """Removes the node and the graph outputs that it makes, leaving its readers unconnected."""
        with self._edit() as node:
            lib.fv_node_destroy(node)

    def receptive_field(self, region: Index, output: int = 0) -> list[Box | None]:
        """The box of each input, weights included, that a region of one output reads; None where it reads nothing."""
        with self._read() as node:
            if not lib.fv_node_output(node, output):
                raise InvalidError(f"'{self.name}' has no output {output}")
            box = _arrays.new_region(region, self.outputs[output]._fixed_shape())
            count = lib.fv_node_input_count(node)
            boxes = ffi.new("fv_region[]", count)
            check(lib.fv_node_field(node, output, box, count, boxes))
            return [_box_or_none(boxes + i) for i in range(count)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self._graph is other._graph and self._id == other._id

    def __hash__(self) -> int:
        return hash((id(self._graph), self._id))

    def __repr__(self) -> str:
        try:
            with self._read() as node:
                settings = ffi.new("char[]", 200)
                lib.fv_operator_print(lib.fv_node_operator(node), settings, len(settings))
                return f"<Node {self.name!r} {self.type} {text(settings)}".rstrip() + ">"
        except NotFoundError:
            return "<Node, removed>"


@dataclass(frozen=True)
class AxisField:
    """Away from borders, element j on `output_axis` reads `size` source elements from about j * stride + offset."""

    output_axis: int | None  #: None if the field is global, or nothing is read
    size: int
    stride: float
    offset: int
    halo: tuple[int, int]  #: what an aligned tile needs before and after its own share
    alignment: int  #: tiles that start at multiples of this are computed alike
    made_global_by: Node | None  #: the first node that reads the whole axis


def _arithmetic(type_name: str, reflected: bool = False) -> Callable[[Tensor, Tensor | ArrayLike], Tensor]:
    def build(self: Tensor, other: Tensor | ArrayLike) -> Tensor:
        return self.graph.apply(type_name, *((other, self) if reflected else (self, other)))

    return build


class Tensor:
    """An output of a node, which only the graph makes. The operators + - * / and @ add nodes to that graph.

    It shares the graph's lock, and raises NotFoundError once its node has been removed. Asking for a type, a shape or a
    field infers the graph, and so may raise as `Graph.infer` does. A field needs fixed shapes, or raises InvalidError.
    """

    __array_ufunc__ = None  # so that `array * tensor` comes here
    __add__, __radd__ = _arithmetic("Add"), _arithmetic("Add", reflected=True)
    __sub__, __rsub__ = _arithmetic("Sub"), _arithmetic("Sub", reflected=True)
    __mul__, __rmul__ = _arithmetic("Mul"), _arithmetic("Mul", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("Div"), _arithmetic("Div", reflected=True)
    __matmul__, __rmatmul__ = _arithmetic("MatMul"), _arithmetic("MatMul", reflected=True)

    def __init__(self, graph: Graph, pointer: C) -> None:
        self._node = Node(graph, lib.fv_tensor_node(pointer))
        self._port: int = lib.fv_tensor_port(pointer)

    def _find(self) -> C:
        return lib.fv_node_output(self._node._find(), self._port)

    @contextmanager
    def _read(self, inferred: bool = False) -> Iterator[C]:
        with self.graph._lock:
            tensor = self._find()
            if inferred and not lib.fv_tensor_shape(tensor):
                self.graph._infer_once()
            yield tensor

    @contextmanager
    def _edit(self) -> Iterator[C]:
        with self.graph._edit():
            yield self._find()

    @property
    def graph(self) -> Graph:
        """The graph that owns the tensor."""
        return self._node.graph

    @property
    def node(self) -> Node:
        """The node that makes the tensor."""
        return self._node

    @property
    def readers(self) -> list[Node]:
        """The nodes that read the tensor, once for each port."""
        with self._read() as tensor:
            count = lib.fv_tensor_consumer_count(tensor)
            return [Node(self.graph, lib.fv_tensor_consumer(tensor, i, NULL)) for i in range(count)]

    @property
    def name(self) -> str:
        """Its own, or else its node's."""
        with self._read() as tensor:
            return text(lib.fv_tensor_name(tensor))

    @name.setter
    def name(self, name: str) -> None:
        with self._edit() as tensor:
            check(lib.fv_tensor_set_name(tensor, string(name)))

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """As inferred, or else as declared; None if it is unknown."""
        with self._read() as tensor:
            if not lib.fv_tensor_dtype(tensor):
                self.graph._infer_once()
            return _known_dtype(tensor)

    @property
    def shape(self) -> tuple[int | None, ...] | None:
        """As inferred, or else as declared, with None for a dynamic extent; None if not even the rank is known."""
        with self._read(inferred=not self._is_source()) as tensor:
            return _known_shape(tensor)

    def _is_source(self) -> bool:
        with self._node._read() as node:
            return bool(lib.fv_node_has(node, lib.FV_OP_SOURCE))

    def _fixed_shape(self) -> Shape:
        with self._read(inferred=True) as tensor:
            if not lib.fv_tensor_shape(tensor):
                raise InvalidError(f"the shape of '{self.name}' is not known: give the inputs' to Graph.infer()")
            return _arrays.read_shape(lib.fv_tensor_shape(tensor))

    def declare(self, shape: Sequence[int | None] | None, dtype: DTypeLike | None = None) -> None:
        """Sets the shape, and perhaps the type, of a graph input. On other tensors they are only hints."""
        dims = NULL if shape is None else _arrays.new_shape(shape)
        code = None if dtype is None else _arrays.dtype_code(dtype)
        with self._edit() as tensor:
            check(lib.fv_tensor_declare(tensor, code or lib.fv_tensor_declared_dtype(tensor), dims))

    @property
    def data(self) -> Array | None:
        """A read-only copy of the values of weights, or None. Assign to change them; existing plans keep the old."""
        with self._read() as tensor:
            if not lib.fv_tensor_has_data(tensor):
                return None
            array = np.empty(self._fixed_shape(), _arrays.DTYPES[lib.fv_tensor_dtype(tensor)])
            check(lib.fv_tensor_read_data(tensor, ffi.from_buffer(array)))
        array.flags.writeable = False
        return array

    @data.setter
    def data(self, values: ArrayLike) -> None:
        array = _arrays.new_array(_arrays.as_array(values, self.dtype))
        with self._edit() as tensor:
            check(lib.fv_tensor_set_data(tensor, array))

    def replace(self, replacement: Tensor) -> None:
        """Moves every reader and graph output to `replacement`, except the replacement's own node."""
        with self._edit() as tensor:
            check(lib.fv_tensor_replace(tensor, self.graph._own_tensor(replacement)))

    def insert(self, block: Graph) -> None:
        """Puts a graph of one input and one output between the tensor and its readers."""
        copy = self.graph._snapshot(block)
        with self._edit() as tensor:
            check(lib.fv_insert_after(tensor, copy))

    def _propagate(self, query: Callable[..., int], region: Index, other: Tensor) -> Box | None:
        result = ffi.new("fv_region *")
        with self._read() as tensor:
            box, end = _arrays.new_region(region, self._fixed_shape()), self.graph._own_tensor(other)
            self.graph._infer_once()
            check(query(tensor, box, end, result))
        return _box_or_none(result)

    def receptive_field(self, region: Index, source: Tensor) -> Box | None:
        """The slices of `source` that a region of this tensor, such as np.s_[..., 4:6, 4:6], depends on, or None."""
        return self._propagate(lib.fv_receptive_field, region, source)

    def influence(self, region: Index, target: Tensor) -> Box | None:
        """The slices of `target` that a change to a region of this tensor can change, or None."""
        return self._propagate(lib.fv_influence, region, target)

    def field_summary(self, source: Tensor) -> list[AxisField | None]:
        """Size, stride, halo and alignment for each axis of `source`; None where this tensor does not depend on it."""
        with self._read() as tensor:
            self._fixed_shape()
            summary = create("field_summary", lib.fv_field_summary_create, self.graph._own_tensor(source))
            fields = (lib.fv_field_summary_get(summary, tensor, axis) for axis in range(len(source._fixed_shape())))
            return [self._axis_field(field) if field else None for field in fields]

    def _axis_field(self, field: C) -> AxisField:
        culprit = getattr(field, "global")
        axis, halo = (None if field.axis < 0 else field.axis), (field.halo_before, field.halo_after)
        node = Node(self.graph, culprit) if culprit else None
        return AxisField(axis, field.size, field.stride, field.offset, halo, field.alignment, node)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tensor) and (self._node, self._port) == (other._node, other._port)

    def __hash__(self) -> int:
        return hash((self._node, self._port))

    def __repr__(self) -> str:
        try:
            with self._read() as tensor:
                known = (str(part) for part in (_known_dtype(tensor), _known_shape(tensor)) if part is not None)
                return " ".join([f"<Tensor {self.name!r}", *known]) + ">"
        except NotFoundError:
            return "<Tensor, removed>"


def _known_dtype(tensor: C) -> np.dtype[Any] | None:
    code = lib.fv_tensor_dtype(tensor) or lib.fv_tensor_declared_dtype(tensor)
    return _arrays.DTYPES[code] if code else None


def _known_shape(tensor: C) -> tuple[int | None, ...] | None:
    shape = lib.fv_tensor_shape(tensor) or lib.fv_tensor_declared_shape(tensor)
    return tuple(None if extent < 0 else extent for extent in _arrays.read_shape(shape)) if shape else None
