"""Graphs: loading, building, editing and saving."""

from __future__ import annotations

import re
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _arrays, _attributes, _forks, _library
from ._errors import Error, InvalidError, NotFoundError, OutOfMemoryError
from ._library import NULL, C, FilePath, check, create, ffi, lib, listed, optional_string, path_string, string, text
from ._nodes import Node, Tensor, each_node
from ._options import Options, new_options
from ._plan import Plan

if TYPE_CHECKING:
    from typing_extensions import Unpack

_MODEL = "model.onnx"


def load(model: FilePath | bytes | bytearray | memoryview) -> Graph:
    """Reads an ONNX model from a file, or from the bytes of one. `Graph.notices` says what that changed.

    Raises FileError if the file cannot be read, InvalidError if it is damaged or of another kind, and UnsupportedError
    for a part of ONNX that Fovea lacks. An unknown operator is refused only by `Graph.compile`.
    """
    if not isinstance(model, bytes | bytearray | memoryview):
        return Graph._made_by(lib.fv_onnx_load, path_string(model))
    content = ffi.from_buffer(model if memoryview(model).contiguous else bytes(model))
    return Graph._made_by(lib.fv_onnx_load_memory, content, len(content))


def _restore(files: Mapping[str, bytes], backends: Mapping[str, str]) -> Graph:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        graph = load(Path(folder, _MODEL))
    for name, backend in backends.items():
        graph.node(name).backend = backend
    return graph


class _Abandoned:
    """In place of the lock of a graph that a fork may have left half changed."""

    def __enter__(self) -> None:
        raise Error("another thread was using the graph when this process was forked: load it again")

    def __exit__(self, *_failure: object) -> None: ...


@dataclass(frozen=True)
class Match:
    """One match of a query."""

    nodes: list[Node]  #: each after those that it reads
    named: dict[str, Node]  #: by the query's #names
    tensors: dict[str, Tensor]  #: by its $names, and the first outputs of its #names


class Graph:
    """Nodes and their connections. It copies with `copy`, and pickles as its ONNX model.

    Threads may share a graph: each call on it, or on its nodes and tensors, holds its lock. A builder that raises adds
    nothing. A node or a tensor of another graph raises InvalidError.
    """

    def __init__(self) -> None:
        pointer = lib.fv_graph_create()
        if not pointer:
            raise OutOfMemoryError("out of memory")
        self._c: C = ffi.gc(pointer, lib.fv_graph_destroy)
        self._lock: Any = threading.RLock()
        self._inferred = False
        _forks.watch(self)

    def _abandon(self) -> None:
        _forks.forget(self)
        self._lock = _Abandoned()
        ffi.gc(self._c, None)

    @staticmethod
    def _made_by(function: Callable[..., int], *arguments: object) -> Graph:
        graph = Graph()
        graph._c = create("graph", function, *arguments)
        return graph

    @staticmethod
    def _clone_of(pointer: C) -> Graph:
        return Graph._made_by(lib.fv_graph_clone, pointer, lib.FV_SHARE_WEIGHTS)

    def _copy(self) -> C:
        return self.clone()._c

    @staticmethod
    def _snapshot(graph: Graph) -> C:
        """A private copy of another graph, so that no thread ever needs two locks."""
        if not isinstance(graph, Graph):
            raise TypeError(f"expected a Graph, not {type(graph).__name__}")
        return graph._copy()

    @contextmanager
    def _edit(self) -> Iterator[C]:
        with self._lock:
            try:
                yield self._c
            finally:
                self._inferred = False
                lib.fv_graph_clear_status(self._c)

    @contextmanager
    def _build(self) -> Iterator[C]:
        """An edit that only adds nodes, and leaves none behind if it fails."""
        with self._edit() as graph:
            first_new = lib.fv_graph_id_limit(graph)
            try:
                yield graph
            except BaseException:
                for node in [node for node in each_node(graph) if lib.fv_node_id(node) >= first_new]:
                    lib.fv_node_destroy(node)
                raise

    def _built(self, pointer: C, name: str | None = None) -> Tensor:
        check(lib.fv_graph_status(self._c))
        if name is not None:
            check(lib.fv_node_set_name(lib.fv_tensor_node(pointer), string(name)))
        return Tensor(self, pointer)

    def _own(self, item: Node | Tensor, kind: type) -> C:
        if not isinstance(item, kind):
            raise TypeError(f"expected a {kind.__name__}, not {type(item).__name__}")
        if item.graph is not self:
            raise InvalidError(f"the {kind.__name__.lower()} belongs to another graph")
        return item._find()

    def _own_tensor(self, tensor: Tensor) -> C:
        return self._own(tensor, Tensor)

    def _infer_once(self) -> None:
        if not self._inferred:
            check(lib.fv_graph_infer(self._c))
            self._inferred = True

    # ---- Looking ----

    @property
    def inputs(self) -> dict[str, Tensor]:
        """By name, in order."""
        with self._lock:
            return {text(lib.fv_tensor_name(x)): Tensor(self, x) for x in listed(lib.fv_graph_input, self._c)}

    @property
    def outputs(self) -> dict[str, Tensor]:
        """By name, in order."""
        with self._lock:
            pairs = zip(listed(lib.fv_graph_output_name, self._c), listed(lib.fv_graph_output, self._c), strict=True)
            return {text(name): Tensor(self, tensor) for name, tensor in pairs}

    @property
    def nodes(self) -> list[Node]:
        """All nodes, inputs and weights included."""
        with self._lock:
            return [Node(self, node) for node in each_node(self._c)]

    @property
    def weights(self) -> dict[str, Tensor]:
        """The outputs of the producers, by name. Read and set their values through `Tensor.data`."""
        with self._lock:
            producers = (node for node in each_node(self._c) if lib.fv_node_has(node, lib.FV_OP_PRODUCER))
            found = (lib.fv_node_output(node, 0) for node in producers)
            return {text(lib.fv_tensor_name(tensor)): Tensor(self, tensor) for tensor in found}

    @property
    def notices(self) -> list[str]:
        """Remarks that are not errors, such as what an import changed."""
        with self._lock:
            return [text(notice) for notice in listed(lib.fv_graph_notice, self._c)]

    def _named(self, find: Callable[..., C], what: str, name: str) -> C:
        if found := find(self._c, string(name)):
            return found
        names = [node.name for node in self.nodes]
        raise NotFoundError(
            f"the graph has no {what} {name!r}; it has {', '.join(names[:20])}" + ", ..." * (len(names) > 20)
        )

    def node(self, name: str) -> Node:
        """The node of that name. Raises NotFoundError."""
        with self._lock:
            return Node(self, self._named(lib.fv_graph_find_node, "node", name))

    def tensor(self, name: str) -> Tensor:
        """Finds a tensor by an output's name, its own, or that of the node that makes it. Raises NotFoundError."""
        with self._lock:
            return Tensor(self, self._named(lib.fv_graph_find_tensor, "tensor", name))

    def infer(self, shapes: Mapping[str, Sequence[int | None]] | None = None) -> None:
        """Declares the shapes of the named inputs, and works out every type and shape that follows.

        Raises NotFoundError for a name that is no input, and InvalidError for the first node that refuses its inputs.
        """
        with self._lock:
            inputs = self.inputs
            for name, shape in (shapes or {}).items():
                if name not in inputs:
                    raise NotFoundError(f"the graph has no input {name!r}; it has {', '.join(inputs) or 'none'}")
                inputs[name].declare(shape)
            self._infer_once()

    def _fit(self, shapes: Mapping[str, Sequence[int]], layout: int) -> tuple[int, ...]:
        """As infer(), but pads as a plan would. Returns the shape that the largest input is padded to, or ()."""
        padded = ffi.new("fv_shape *")
        with self._lock:
            for name, shape in shapes.items():
                self.inputs[name].declare(shape)
            check(lib.fv_graph_fit(self._c, layout, padded))
        return _arrays.read_shape(padded)

    def match(self, query: str) -> list[Match]:
        """The matches of a query such as "Conv#conv->Relu", which share no node. <fovea/edit.h> has the syntax.

        Raises InvalidError for a bad query, with the column of the fault.
        """
        encoded, names = string(query), re.findall(r"[#$](\w+)", query)
        matches = []

        def visit(match: C, _user: C) -> int:
            view = create("view", lib.fv_match_create_view, match)
            nodes = [Node(self, lib.fv_view_node(view, i)) for i in range(lib.fv_view_node_count(view))]
            named = {name: Node(self, at) for name in names if (at := lib.fv_match_node(match, string(name)))}
            tensors = {name: Tensor(self, at) for name in names if (at := lib.fv_match_tensor(match, string(name)))}
            matches.append(Match(nodes, named, tensors))
            return 0

        visitor = _library.callback(ffi.typeof(lib.fv_graph_match).args[3], visit, lib.FV_ERROR_CANCELLED)
        with self._lock:
            check(lib.fv_graph_match(self._c, encoded, NULL, visitor, NULL))
        return matches

    # ---- Building ----

    def input(self, name: str, shape: Sequence[int | None] | None, dtype: DTypeLike = np.float32) -> Tensor:
        """Adds an input. An extent of None is known only when it runs, and a shape of None takes any rank."""
        dims = NULL if shape is None else _arrays.new_shape(shape)
        with self._build() as graph:
            return self._built(lib.fv_input(graph, string(name), _arrays.dtype_code(dtype), dims))

    def output(self, name: str, tensor: Tensor) -> Tensor:
        """Makes `tensor` an output, and returns it."""
        with self._build() as graph:
            return self._built(lib.fv_output(graph, string(name), self._own_tensor(tensor)))

    def constant(self, values: ArrayLike, name: str | None = None) -> Tensor:
        """Adds weights that hold a copy of `values`."""
        array = _arrays.new_array(values)
        with self._build() as graph:
            return self._built(lib.fv_constant(graph, optional_string(name), array))

    def apply(
        self,
        type_name: str,
        /,
        *inputs: Tensor | ArrayLike | None,
        name: str | None = None,
        outputs: int | None = None,
        **keywords: Any,
    ) -> Tensor:
        """Adds a node and returns its first output; `result.node.outputs` has them all.

        Keywords are the operator's attributes, or the names of its input ports. An input that is not a Tensor becomes
        a constant, and None omits one. `outputs` is their number, for an operator such as Split.

        Raises NotFoundError for an unknown operator or keyword, and InvalidError for what the operator refuses.
        """
        kind = _attributes.find_type(type_name)
        given = _attributes.take_inputs(kind, inputs, keywords)
        model = _attributes.new_node(type_name, keywords)
        if outputs is not None:
            check(lib.fv_node_set_output_count(model, outputs))
        first = next((x for x in given if isinstance(x, Tensor) and x.graph is self), None)
        with self._build() as graph:
            tensors = [
                self._operand(value, lib.fv_operator_type_input(kind, i), first) for i, value in enumerate(given)
            ]
            pointers = [NULL if tensor is None else self._own_tensor(tensor) for tensor in tensors]
            return self._built(lib.fv_apply_like(graph, model, NULL, len(pointers), pointers), name)

    def _operand(self, value: Any, port: C, first: Tensor | None) -> Tensor | None:
        if value is None or isinstance(value, Tensor):
            return value
        like = None if first is None or isinstance(value, np.ndarray) else first.dtype
        return self.constant(_arrays.as_array(value, _attributes.literal_dtype(port, like, value)))

    def call(self, block: Graph, *inputs: Tensor) -> list[Tensor]:
        """Copies in the nodes of another graph, sharing its weights, and returns what stands for its outputs."""
        copy = self._snapshot(block)
        if len(inputs) != lib.fv_graph_input_count(copy):
            raise InvalidError(f"the block takes {lib.fv_graph_input_count(copy)} inputs, not {len(inputs)}")
        results = ffi.new("fv_tensor *[]", lib.fv_graph_output_count(copy))
        with self._build() as graph:
            check(lib.fv_apply_graph(graph, copy, [self._own_tensor(x) for x in inputs], results))
            return [Tensor(self, result) for result in results]

    def fill(self, seed: int = 0) -> None:
        """Gives values to all weights that have none: He's for filters and matrices, 1 for scales, 0 for the rest."""
        with self._edit() as graph:
            check(lib.fv_graph_fill(graph, seed))

    # ---- Editing ----

    def remove_output(self, name: str) -> None:
        """Stops a tensor from being an output. Its node stays. Raises NotFoundError."""
        with self._edit() as graph:
            names = list(self.outputs)
            if name not in names:
                raise NotFoundError(f"the graph has no output {name!r}; it has {', '.join(names) or 'none'}")
            lib.fv_graph_remove_output(graph, names.index(name))

    def _view(self, nodes: list[Node]) -> C:
        return create("view", lib.fv_view_create, len(nodes), [self._own(node, Node) for node in nodes])

    def extract(self, nodes: Iterable[Node]) -> Graph:
        """A copy of some nodes as a graph, whose inputs and outputs are the tensors that cross their boundary."""
        chosen = list(nodes)
        with self._lock:
            return Graph._made_by(lib.fv_view_create_block, self._view(chosen))

    def replace(self, nodes: Iterable[Node], block: Graph) -> None:
        """Puts another graph in place of some nodes. If it does not fit, InvalidError leaves this one as it was."""
        chosen, copy = list(nodes), self._snapshot(block)
        with self._edit():
            check(lib.fv_view_replace(self._view(chosen), copy))

    def group(self, nodes: Iterable[Node], type_name: str) -> None:
        """Makes one meta-operator of some nodes."""
        chosen = list(nodes)
        with self._edit():
            check(lib.fv_view_group(self._view(chosen), string(type_name)))

    # ---- The whole ----

    def clone(self, *, copy_weights: bool = False) -> Graph:
        """A copy. It shares the weights' memory, but setting those of one leaves the other's alone.

        With `copy_weights` it has its own, and no longer needs the file from which a large model's are mapped.
        """
        with self._lock:
            return Graph._made_by(
                lib.fv_graph_clone, self._c, lib.FV_COPY_WEIGHTS if copy_weights else lib.FV_SHARE_WEIGHTS
            )

    def save(self, path: FilePath) -> None:
        """Writes an ONNX model, whole or not at all. Raises FileError, or InvalidError for weights that are unset."""
        encoded = path_string(path)
        with self._lock:
            check(lib.fv_graph_sort(self._c))
            check(lib.fv_onnx_save(self._c, encoded))

    def compile(self, backend: str = "cpu", **options: Unpack[Options]) -> Plan:
        """A plan of the graph as it is now, for "NAME[:DEVICE][,NAME...]". `Options` lists the keywords.

        Raises NotFoundError for an unknown backend or device, DeviceError for a missing driver, UnsupportedError for a
        node that no listed backend runs, and InvalidError for weights that are unset.
        """
        return Plan(self, backend, **options)

    def tiled(self, backend: str = "cpu", **options: Unpack[Options]) -> Graph:
        """The graph, at its declared shapes, cut into the tiles that such a plan would run. Raises as it would."""
        return Graph._made_by(lib.fv_graph_create_tiled, self._snapshot(self), new_options(backend, **options))

    def __copy__(self) -> Graph:
        return self.clone()

    def __deepcopy__(self, _memo: object) -> Graph:
        return self.clone()

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock, tempfile.TemporaryDirectory() as folder:
            self.save(Path(folder, _MODEL))
            files = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
            return _restore, (files, {node.name: node.backend for node in self.nodes if node.backend})

    def __repr__(self) -> str:
        with self._lock:
            count = lib.fv_graph_node_count(self._c)
            return f"<Graph ({', '.join(self.inputs)}) -> ({', '.join(self.outputs)}), {count} nodes>"
