"""Applies a graph to Dask arrays, lazily. It needs the dask package.

result = fovea.dask.apply(graph, dask.array.from_zarr("image.zarr"))

The core plans the tiles as it would for one process. Here each tile becomes a task that depends on just the chunks
that it reads, and each statistic a tree of merges. Scheduling, retries and spilling are Dask's.
"""

from __future__ import annotations

import bisect
import functools
import itertools
import math
import operator
import os
import pickle
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef
from dask.tokenize import tokenize

from . import _tiles
from ._arrays import Array, Box, Shape, box_shape, unmasked
from ._errors import DeviceError, InvalidError
from ._fitting import Fitted, fit, warn_of_padding
from ._graph import Graph
from ._options import new_options
from ._plan import Plan, by_name
from ._reports import Spec
from ._tiles import Part, Tile

__all__ = ["apply", "apply_all"]

_WHOLE = 1 << 40  # a tile's extent on an axis that is not cut
_MOST_CHANNELS = 512
_MERGE_FAN_IN = 16
_WORTH_A_TASK = 256 << 10  # bytes that are spared a transfer
_PIECE = 4 << 20  # bytes of a model that may travel in a task graph
_PLANS_KEPT = 4  # in each process

# ---- On the workers ----


@dataclass(frozen=True)
class _Model:
    """A pickled graph. Dask cannot see its size, and so does not gather the tasks where it happens to be."""

    pickled: bytes = field(compare=False, repr=False)


def _join(*pieces: bytes) -> _Model:
    return _Model(b"".join(pieces))


@dataclass(frozen=True)
class _Job:
    """What else a process needs to make the plan."""

    token: str
    specs: dict[str, Spec] = field(compare=False)
    options: dict[str, Any] = field(compare=False)
    grids: list[tuple[Shape, Shape]] = field(compare=False)


def _grids(plan: Plan) -> list[tuple[Shape, Shape]]:
    return [(stage.shape, stage.tile) for stage in plan.stages]


def _prepare(model: bytes, specs: Mapping[str, Spec], options: Mapping[str, Any]) -> Plan:
    plan: Plan = pickle.loads(model).compile(**options)
    _tiles.prepare(plan, specs)
    return plan


def _worker_threads() -> int | None:
    """A worker's share of its machine; None outside one."""
    try:
        return int(sys.modules["distributed"].get_worker().state.nthreads)
    except (KeyError, ValueError):
        return None


_compiling = threading.Lock()
os.register_at_fork(after_in_child=lambda: globals().update(_compiling=threading.Lock()))


@functools.lru_cache(_PLANS_KEPT)
def _compile(model: _Model, job: _Job) -> Plan:
    plan = _prepare(model.pickled, job.specs, {**job.options, "threads": job.options["threads"] or _worker_threads()})
    if _grids(plan) != job.grids:
        raise DeviceError("this worker plans other tiles than the client: their devices or versions of Fovea differ")
    return plan


def _run_tile(model: _Model, job: _Job, stage: int, index: int, *sources: Array) -> Array | list[Array]:
    with _compiling:
        plan = _compile(model, job)
    results = _tiles.run(plan, stage, index, sources)
    return results if len(results) > 1 else results[0]


def _cut(chunk: Array, box: Box) -> Array:
    return np.array(unmasked(chunk[box], "an input"))  # a view would keep the whole chunk alive


def _assemble(shape: Shape, places: Sequence[Box], *pieces: Array) -> Array:
    whole = np.empty(shape, pieces[0].dtype)
    for place, piece in zip(places, pieces, strict=True):
        whole[place] = unmasked(piece, "an input")
    return whole


def _merge(how: int, weights: Sequence[float], *partials: Array | list[Array]) -> list[Array]:
    return list(_tiles.merge(how, weights, *(each if isinstance(each, list) else [each] for each in partials)))


def _round(results: list[Array], port: int, dtype: np.dtype[Any]) -> Array:
    return np.asarray(results[port], dtype)


# ---- The task graph ----


def _within(box: Box, outer: Box) -> Box:
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, outer, strict=True))


def _spans(box: Box) -> tuple[tuple[int, int], ...]:
    return tuple((span.start, span.stop) for span in box)


class _Chunked:
    """A tensor whose chunks are the keys (name, i, j, ...)."""

    def __init__(self, name: str, chunks: Sequence[Sequence[int]], dtype: np.dtype[Any]) -> None:
        self.name, self.chunks, self.dtype = name, tuple(map(tuple, chunks)), dtype
        self._edges = [[0, *itertools.accumulate(sizes)] for sizes in chunks]

    @staticmethod
    def of_boxes(name: str, parts: Sequence[Part]) -> _Chunked:
        axes = zip(*(_spans(part.box) for part in parts), strict=True)
        return _Chunked(name, [[end - begin for begin, end in sorted(set(axis))] for axis in axes], parts[0].dtype)

    def key(self, box: Box) -> Any:
        return (self.name, *(bisect.bisect_left(e, span.start) for e, span in zip(self._edges, box, strict=True)))

    def _overlaps(self, box: Box) -> Iterator[tuple[Any, Box, Box]]:
        """The key and the box of each chunk that `box` meets, and what the two have in common."""
        axes = [
            [
                (i, slice(edges[i], edges[i + 1]), slice(max(edges[i], span.start), min(edges[i + 1], span.stop)))
                for i in range(bisect.bisect_right(edges, span.start) - 1, bisect.bisect_left(edges, span.stop))
            ]
            for edges, span in zip(self._edges, box, strict=True)
        ]
        for each in itertools.product(*axes):
            yield (self.name, *(axis[0] for axis in each)), tuple(a[1] for a in each), tuple(a[2] for a in each)

    def read(self, box: Box, tasks: dict[Any, Any], token: str) -> Any:
        """An expression for one box. A thin halo is cut by a task of its own, so that only it travels."""
        places, pieces = [], []
        for key, chunk, common in self._overlaps(box):
            piece: Any = TaskRef(key)
            unread = math.prod(box_shape(chunk)) - math.prod(box_shape(common))
            if unread > max(math.prod(box_shape(common)), _WORTH_A_TASK // self.dtype.itemsize):
                halo = (f"halo-{token}", *key, *itertools.chain(*_spans(common)))
                tasks[halo] = Task(halo, _cut, piece, _within(common, chunk))
                piece = TaskRef(halo)
            elif common != chunk:
                piece = Task(None, operator.getitem, piece, _within(common, chunk))
            places.append(_within(common, box))
            pieces.append(piece)
        return pieces[0] if len(pieces) == 1 else Task(None, _assemble, box_shape(box), places, *pieces)


def _current_client() -> Any:
    """The distributed client that compute() would use, or None."""
    owner = getattr(get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "submit") else None


class _Builder:
    """Turns the stages of a plan into tasks."""

    def __init__(self, model: bytes, job: _Job, inputs: Mapping[str, da.Array]) -> None:
        self.token, self.job_key = job.token, f"job-{job.token}"
        self.tasks: dict[Any, Any] = {self.job_key: DataNode(self.job_key, job)}
        self.model = self._add_model(model)
        self.inputs = {name: _Chunked(x.name, x.chunks, x.dtype) for name, x in inputs.items()}
        self.kept: dict[int, _Chunked] = {}
        self.outputs: dict[str, _Chunked] = {}

    def _add(self, key: Any, function: Any, *arguments: Any) -> TaskRef:
        self.tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def _add_model(self, model: bytes) -> Any:
        """A large model goes to the cluster now, and the graph only names it.

        It goes as tasks, which unlike scattered data outlive their workers, and lasts while anything refers to it.
        """
        key, client = f"model-{tokenize(model)}", _current_client()
        if client is None or len(model) <= _PIECE:
            self.tasks[key] = DataNode(key, _Model(model))
            return TaskRef(key)
        starts = range(0, len(model), _PIECE) if key not in client.futures else ()
        pieces = [client.submit(bytes, model[at : at + _PIECE], key=(f"piece-{key}", at)) for at in starts]
        return client.submit(_join, *pieces, key=key)

    def _add_tile(self, key: Any, stage: int, index: int, tile: Tile) -> TaskRef:
        sources = [
            (self.kept[part.tensor] if part.name is None else self.inputs[part.name]).read(
                part.box, self.tasks, self.token
            )
            for part in tile.reads
        ]
        return self._add(key, _run_tile, self.model, TaskRef(self.job_key), stage, index, *sources)

    def _add_merges(self, prefix: tuple[Any, ...], how: int, level: list[tuple[float, TaskRef]]) -> TaskRef:
        for depth in itertools.count():
            groups = [level[start : start + _MERGE_FAN_IN] for start in range(0, len(level), _MERGE_FAN_IN)]
            level = []
            for index, group in enumerate(groups):
                weights, partials = zip(*group, strict=True)
                level.append((sum(weights), self._add((*prefix, depth, index), _merge, how, weights, *partials)))
            if len(level) == 1:
                break
        return level[0][1]

    def add_stage(self, stage: int, tiles: Sequence[Tile]) -> None:
        first, results = tiles[0].writes, []
        for port, part in enumerate(first):
            result = _Chunked.of_boxes(f"fovea-{part.tensor}-{self.token}", [tile.writes[port] for tile in tiles])
            results.append(result)
            self.kept[part.tensor] = result
            if part.name is not None:
                self.outputs[part.name] = result

        partials = defaultdict(list)
        for index, tile in enumerate(tiles):
            keys = tuple(result.key(part.box) for result, part in zip(results, tile.writes, strict=True))
            is_chunk = len(keys) == 1 and not first[0].merge
            task = self._add_tile(keys[0] if is_chunk else (f"tile-{self.token}", stage, index), stage, index, tile)
            if not is_chunk:
                partials[keys].append((tile.writes[0].weight, task))
        for group, (keys, level) in enumerate(partials.items()):
            prefix = (f"merge-{self.token}", stage, group)
            task = self._add_merges(prefix, first[0].merge, level) if first[0].merge else level[0][1]
            for port, key in enumerate(keys):
                self._add(key, _round, task, port, first[port].dtype)


# ---- Planning ----


def _as_input(graph: Graph, name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray | list | tuple):
        value = unmasked(value, f"input {name!r}")
    array, declared = da.asanyarray(value), graph.inputs[name]  # asarray() would drop the masks of chunks
    fitted = fit(name, array, declared.dtype, declared.shape)
    return fitted.convert(array) if isinstance(fitted, Fitted) else array


def _with_outputs(graph: Graph, outputs: Sequence[str], leading: str | None) -> Graph:
    """A tile is measured on the first output, so a leading input there makes it follow that input's chunks."""
    tensors = graph.outputs
    for each in tensors:
        graph.remove_output(each)
    if leading is not None:
        graph.output("chunks of " + " ".join(tensors), graph.inputs[leading])
    for each in outputs:
        graph.output(each, tensors[each])
    return graph


def _mixed_axes(plan: Plan, leading: da.Array) -> set[int]:
    """Short axes that some tile needs whole although it is cut on them, as a convolution does its channels."""
    mixed = set()
    for index, stage in enumerate(plan.stages):
        first, last = _tiles.describe(plan, index, 0), _tiles.describe(plan, index, stage.tiles - 1)
        far = {part.tensor: part.box for part in last.reads}
        for part in first.reads:
            if part.tensor in far and len(part.box) == len(stage.shape) == leading.ndim:
                for axis, span in enumerate(part.box):
                    if stage.tile[axis] < stage.shape[axis] and span == far[part.tensor][axis] and span.stop > 1:
                        mixed.add(axis)
    return {axis for axis in mixed if leading.shape[axis] <= _MOST_CHANNELS}


def apply_all(
    graph: Graph,
    inputs: Any,
    outputs: Sequence[str] | None = None,
    *,
    backend: str = "cpu",
    threads: int | None = None,
    precision: Literal["fp32", "fp16"] = "fp32",
    window: int | Sequence[int] | str | None = None,
    overlap: float | None = None,
    blend: str | None = None,
    layout: str | None = None,
) -> dict[str, da.Array]:
    """Lazy arrays for the named outputs, by default all. Computing them together shares their work.

    Args:
        graph: The model, as it is now. Its shapes must not depend on values.
        inputs: Dask arrays by name, or just the array if the model has one input. The chunks of the one that has most
            set the tiles, and so the memory that a task takes; the outputs are chunked to match.
        outputs: The names of the outputs.
        backend: As for `Graph.compile`. The client needs it too.
        threads: For each process. By default a Dask worker's threads, and outside a cluster all cores.
        precision: As for `Graph.compile`.
        window: As for `Graph.compile`. The chunks are then rounded to whole steps of it.
        overlap: As for `Graph.compile`.
        blend: As for `Graph.compile`.
        layout: As for `Graph.compile`.

    It raises at once as `Graph.compile` and `Plan.prepare` do, and UnsupportedError for shapes that depend on values.
    The tasks of one process share a plan, and take turns.
    """
    graph = graph.clone()
    names = list(graph.outputs if outputs is None else by_name(dict.fromkeys(outputs), graph.outputs, "output"))
    arrays = {name: _as_input(graph, name, x) for name, x in by_name(inputs, graph.inputs, "input").items()}
    if any(np.isnan(x.size) for x in arrays.values()):
        raise InvalidError("the sizes of the chunks must be known: call compute_chunk_sizes()")
    if not arrays:
        raise InvalidError(f"no input is given; the model takes {', '.join(map(repr, graph.inputs)) or 'none'}")
    specs = {name: Spec(x.shape, x.dtype) for name, x in arrays.items()}
    name, leading = max(arrays.items(), key=lambda item: (item[1].npartitions, item[1].ndim, item[1].size))
    options: dict[str, Any] = {"backend": backend, "threads": threads, "precision": precision, "layout": layout}
    options |= {"window": window, "overlap": overlap, "blend": blend}
    parsed = new_options(**options)
    slides = bool(parsed.window.rank)
    if not slides and (padded := graph._fit({name: x.shape for name, x in arrays.items()}, parsed.layout)):
        warn_of_padding(padded)
    model = pickle.dumps(_with_outputs(graph, names, None if slides else name))

    tile = [max(*sizes, 1) if len(sizes) > 1 else _WHOLE for sizes in leading.chunks] or [_WHOLE]
    options["tile"] = tile
    plan = _prepare(model, specs, options)
    if not slides and (mixed := _mixed_axes(plan, leading)):
        options["tile"] = [_WHOLE if axis in mixed else extent for axis, extent in enumerate(tile)]
        plan = _prepare(model, specs, options)

    token = tokenize(model, options, {name: x.name for name, x in arrays.items()})
    builder = _Builder(model, _Job(token, specs, options, _grids(plan)), arrays)
    for index, stage in enumerate(plan.stages):
        builder.add_stage(index, [_tiles.describe(plan, index, tile) for tile in range(stage.tiles)])

    results = {}
    for name in names:
        result = builder.outputs[name]
        tasks = HighLevelGraph.from_collections(result.name, builder.tasks, list(arrays.values()))
        results[name] = da.Array(
            tasks, result.name, result.chunks, meta=np.empty((0,) * len(result.chunks), result.dtype)
        )
    return results


def apply(
    graph: Graph,
    inputs: Any,
    output: str | None = None,
    *,
    backend: str = "cpu",
    threads: int | None = None,
    precision: Literal["fp32", "fp16"] = "fp32",
    window: int | Sequence[int] | str | None = None,
    overlap: float | None = None,
    blend: str | None = None,
    layout: str | None = None,
) -> da.Array:
    """A lazy array for one output, which needs no name if it is the only one. The rest is as for `apply_all`."""
    (name,) = by_name(None if output is None else {output: None}, graph.outputs, "output")
    options: dict[str, Any] = {"window": window, "overlap": overlap, "blend": blend, "layout": layout}
    return apply_all(graph, inputs, [name], backend=backend, threads=threads, precision=precision, **options)[name]
