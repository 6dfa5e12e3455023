"""Plans: a graph compiled for backends and options, and run on arrays."""

from __future__ import annotations

import operator
import os
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from . import _files, _forks
from ._arrays import CONTAINERS, DTYPES, INDIRECT, Index, Shape, new_region, new_shape, read_shape
from ._bindings import InputPort, Port, check_target, new_data
from ._dlpack import viewed
from ._errors import Error, InvalidError, NotFoundError
from ._files import Settings
from ._fitting import warn_of_padding
from ._library import NULL, C, callback, check, ffi, lib, listed, optional_text
from ._options import Options, new_options
from ._repeat import Repeat, has_static_inputs, is_plain
from ._reports import Member, Report, Spec, Stage, Step, read_record
from ._spool import Spool, slabs
from ._stream import OpenStreams, Stream
from ._values import declared_types, read_value

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._graph import Graph

Result = TypeVar("Result")
_SLAB = 64 << 20  # bytes that are copied at a time


class _ProgressBar(Protocol):
    """The part of tqdm that a run uses."""

    total: Any

    def update(self, n: int, /) -> object: ...


def _follow(bar: _ProgressBar) -> Callable[[float], None]:
    bar.total = bar.total or 100
    shown = 0

    def advance(done: float) -> None:
        nonlocal shown
        step = max(round(done * bar.total) - shown, 0)
        shown += step
        bar.update(step)

    return advance


class _Activity:
    """What the plan is doing. C holds this and not the plan, which would make a cycle."""

    busy = False
    progress: Callable[[float], object] | None = None


def _report_progress(user: C, done: float) -> bool:
    """Set on every plan: entering Python is also what lets Ctrl-C raise."""
    progress = ffi.from_handle(user).progress
    if progress is not None:
        progress(done)
    return True


_PROGRESS = callback("fv_progress_fn", _report_progress, False)
# Preparing runs nothing, so any address says that an output will be in the caller's memory.
_IN_MEMORY = new_data(data=ffi.cast("void *", 64))


class Plan:
    """A compiled graph, which only `Graph.compile` makes. It takes inputs of any extents, and can be pickled.

    Threads that share a plan take turns, and different plans run in parallel. Using a plan from inside its own run, as
    from a progress function, raises Error. A forked child can use a plan on the cpu, even one that was running.
    """

    def __init__(self, graph: Graph, backend: str = "cpu", **options: Unpack[Options]) -> None:
        self._graph = graph.clone()
        self._settings = {"backend": backend, **options}
        self._options = new_options(backend, **options)
        self._lock = threading.RLock()
        self._compile()
        _forks.watch(self)

    def _compile(self) -> None:
        self._inputs = {
            name: InputPort(name, x.dtype, x.shape, declared_types(lib.fv_graph_input(self._graph._c, index)))
            for index, (name, x) in enumerate(self._graph.inputs.items())
        }
        self._outputs = {name: Port(name) for name in self._graph.outputs}
        self._result: C = ffi.new("fv_array *")
        self._selected = False
        self._has_new_shapes = False  # that have not been checked for padding
        self._repeat: Repeat | None = None
        self._may_repeat = not (has_static_inputs(self._graph._c) or any(x.is_container for x in self._inputs.values()))
        self._activity = _Activity()
        self._options.progress = _PROGRESS
        self._options.progress_user = self._handle = ffi.new_handle(self._activity)
        self._streams = OpenStreams()
        plan = ffi.new("fv_plan **")
        check(lib.fv_compile(self._graph._c, self._options, plan))
        self._c: C = ffi.gc(plan[0], self._streams.destroy_with)

    def _abandon(self) -> None:
        """The next use compiles again."""
        if self._c is not None:
            ffi.gc(self._c, None)
        self._streams.open.clear()
        self._lock, self._c, self._repeat = threading.RLock(), None, None

    def _alone(self, function: Callable[..., Result], *arguments: Any) -> Result:
        with self._lock:
            if self._c is None:
                self._compile()
            activity = self._activity
            if activity.busy:
                raise Error("a plan cannot be used from inside its own run")
            try:
                activity.busy, self._repeat = True, None
                if self._streams.dropped:
                    self._streams.destroy_dropped()
                return function(*arguments)
            finally:
                activity.busy, activity.progress = False, None

    @property
    def inputs(self) -> list[str]:
        """The names of the inputs."""
        return list(self._inputs)

    @property
    def outputs(self) -> list[str]:
        """The names of the outputs."""
        return list(self._outputs)

    def run(
        self,
        inputs: Any,
        out: Any = None,
        *,
        progress: Callable[[float], object] | _ProgressBar | None = None,
        region: Index | None = None,
        output: str | None = None,
        **settings: Unpack[Settings],
    ) -> dict[str, Any]:
        """Computes the outputs, and returns them by name.

        Args:
            inputs: Arrays by name, or just the array if the model has one input. A dense NumPy array is not copied.
                Anything else with a shape, a dtype and slicing, such as a Zarr or HDF5 array, is read tile by tile.
                With a ConversionWarning, reals change precision, integers widen, a missing batch axis is added, and
                a size is padded to a multiple that the model needs. A path is a file, read by the command's rules.
                A sequence is a list, a map is a dict, and an empty optional is None or left out; outputs come in the
                same forms, and strings as object arrays.
            out: Where outputs go, given in the same way. The others go to new NumPy arrays. If they are paths, the
                others are discarded, the paths are returned, and an input may be a folder, a pattern, a list of paths
                or a video, for a path with {name} or {frame} in it.
            progress: A tqdm bar, or a function of the fraction that is done. Raising from it stops the run.
            region: Computes only these slices of one output, reading only their receptive field.
            output: The name of that output, if there are several.
            settings: How files become tensors and the reverse, such as `percentiles=(1, 99)` or `argmax=True`.

        Raises:
            NotFoundError: A name is not the model's.
            InvalidError: An input is missing, does not fit or has masked elements, or an array in `out` does not fit
                or overlaps another.
            OutOfMemoryError: The budget is too small; the message gives the least that would do.
            UnsupportedError: No listed backend has a kernel for a node at these shapes.
            FileError: A file cannot be read or written, temporary ones included.
            DeviceError: The device failed.

        What `progress` or an array's slicing raises passes through. After a failure, an array in `out` may be partly
        written; a file is not.
        """
        if out is None and progress is None and region is None and output is None and not settings:
            with self._lock:
                repeat, activity = self._repeat, self._activity
                if repeat is not None and not activity.busy and not self._streams.dropped:
                    try:
                        activity.busy = True
                        if outputs := repeat.run(inputs):
                            return outputs
                    finally:
                        activity.busy = False
        if type(inputs) is np.ndarray and out is None and not settings:
            return self._alone(self._run, inputs, out, progress, region, output)
        return self._alone(self._run_any, inputs, out, progress, region, output, settings)

    def prepare(self, inputs: Any) -> dict[str, Spec | None]:
        """Plans a run without making it, so that `report` can be read and a budget that is too small is refused.

        Inputs are as for run(), or tuples that give just their shapes. Returns the shape and type of each output, or
        None where only a run can tell. Raises as run() does.
        """
        return self._alone(self._prepare, inputs, lib.fv_plan_prepare)

    def stream(self, axis: int, inputs: Mapping[str, Any] | None = None) -> Stream:
        """Starts a run on an input that will arrive in chunks along `axis`. `inputs` gives all the others, by name.

        Raises InvalidError, naming the node, for a model that needs the whole axis, and otherwise as run() does.
        """
        given = by_name(dict(inputs or {}), self._inputs, "input")
        others = {name: self._inputs[name].take_whole(value).copy() for name, value in given.items()}
        streamed = [port for name, port in self._inputs.items() if name not in others]
        if len(streamed) != 1:
            names = ", ".join(map(repr, self._inputs)) or "none"
            raise InvalidError(f"give every input but the one to stream: the model takes {names}")

        def create(shape: Shape) -> C:
            anchors = [self._bind_input(self._inputs[name], array) for name, array in others.items()]
            stream = ffi.new("fv_stream **")
            check(lib.fv_stream_create(self._c, streamed[0].c_name, axis, new_shape(shape), stream))
            del anchors
            return stream[0]

        streams = self._alone(lambda: self._streams)
        return Stream(self._alone, create, streams, streamed[0], operator.index(axis), self._outputs.values())

    def _bind_input(self, port: InputPort, array: Any) -> C:
        described = port.described
        anchor = port.point_at(array)
        self._has_new_shapes |= port.described is not described
        check(lib.fv_plan_bind_input(self._c, port.c_name, port.data))
        return anchor

    def _mention_padding(self) -> None:
        self._has_new_shapes = False
        report = lib.fv_plan_report(self._c)
        if report.fitted.rank and not report.windows:
            warn_of_padding(read_shape(report.fitted))

    def _bind_inputs(self, inputs: Mapping[str, Any], anchors: list[C], names: list[str] | None = None) -> list[Any]:
        arrays = []
        for name in self._inputs if names is None else names:
            port = self._inputs[name]
            if name not in inputs and not port.is_optional:
                raise InvalidError(f"input {name!r} is not given; the model takes {', '.join(map(repr, self._inputs))}")
            array = port.take(inputs.get(name))
            arrays.append(array)
            anchors.append(self._bind_input(port, array))
        return arrays

    def _box_of(self, output: str, region: Index | None, arrays: Mapping[str, Any]) -> C:
        """The inputs are bound. Only the plan knows the shape of what a sliding window gives."""
        if self._options.window.rank:
            check(lib.fv_plan_select(self._c, NULL, NULL))
            for port in self._outputs.values():
                check(lib.fv_plan_bind_output(self._c, port.c_name, NULL))
            check(lib.fv_plan_prepare(self._c))
            check(lib.fv_plan_output(self._c, self._outputs[output].c_name, self._result))
            shape = read_shape(self._result.shape)
        else:
            graph = self._graph.clone()
            graph._fit({name: x.shape for name, x in arrays.items()}, self._options.layout)
            shape = graph.outputs[output]._fixed_shape()
        return new_region(... if region is None else region, shape)

    def _select(self, region: Index | None, output: str | None, arrays: list[Any]) -> dict[str, Port]:
        """The outputs that a run will compute."""
        if region is None and output is None:
            if self._selected:
                check(lib.fv_plan_select(self._c, NULL, NULL))
                self._selected = False
            return self._outputs
        (name,) = by_name(None if output is None else {output: None}, self._outputs, "output")
        box = self._box_of(name, region, dict(zip(self._inputs, arrays, strict=True)))
        self._selected = True
        check(lib.fv_plan_select(self._c, self._outputs[name].c_name, box))
        return {name: self._outputs[name]}

    def _prepare(self, inputs: Any, prepare: Callable[[C], int]) -> dict[str, Spec | None]:
        given = dict(by_name(inputs, self._inputs, "input"))
        for name, value in given.items():
            if isinstance(value, tuple) and not self._inputs[name].is_container:
                given[name] = Spec(value, self._inputs[name].dtype or np.dtype(np.float32))
        anchors: list[C] = []
        self._select(None, None, self._bind_inputs(given, anchors))
        for port in self._outputs.values():
            check(lib.fv_plan_bind_output(self._c, port.c_name, NULL))
        check(prepare(self._c))
        self._mention_padding()
        result = self._result
        return {
            name: Spec(read_shape(result.shape), DTYPES[result.dtype])
            if self._find_result(port) and result.dtype not in CONTAINERS
            else None
            for name, port in self._outputs.items()
        }

    def _find_result(self, port: Port) -> bool:
        return not lib.fv_plan_output(self._c, port.c_name, self._result)

    def _bind_output(self, port: Port, target: Any, anchors: list[C]) -> Any:
        anchors.append(port.point_at(target))
        check(lib.fv_plan_bind_output(self._c, port.c_name, port.data))
        return target

    def _bind_new_outputs(self, ports: list[Port], outputs: dict[str, Any], anchors: list[C]) -> list[Port]:
        """Makes arrays for the ports, and returns those whose values must be read after the run."""
        plan, result = self._c, self._result
        for port in ports:
            check(lib.fv_plan_bind_output(plan, port.c_name, _IN_MEMORY))
        check(lib.fv_plan_prepare(plan))
        late = []
        for port in ports:
            if self._find_result(port) and result.dtype not in INDIRECT:
                array = np.empty(read_shape(result.shape), DTYPES[result.dtype])
                outputs[port.name] = self._bind_output(port, array, anchors)
            else:
                check(lib.fv_plan_bind_output(plan, port.c_name, NULL))
                late.append(port)
        return late

    def _stand_in(self, name: str, target: Any) -> Any:
        """Takes the results for an array that an input may be reading."""
        if type(target) is np.ndarray and not self._options.memory:
            return np.empty_like(target)
        if self._options.flags & lib.FV_NO_SPILL:
            raise InvalidError(f"the array for output {name!r} may overlap an input, which takes a temporary file")
        return Spool(optional_text(self._options.spill_folder) or ".", target.dtype, tuple(target.shape))

    def _watch(self, progress: Any) -> None:
        if progress is not None:
            self._activity.progress = _follow(progress) if hasattr(progress, "update") else progress

    def _run_any(
        self,
        inputs: Any,
        out: Any,
        progress: Any,
        region: Index | None,
        output: str | None,
        settings: Mapping[str, Any],
    ) -> dict[str, Any]:
        given = by_name(inputs, self._inputs, "input")
        tensors = (port for name, port in self._inputs.items() if name in given and not port.is_container)
        files = {port.name: paths for port in tensors if (paths := _files.paths_in(given[port.name], port.dtype))}
        if any(map(_files.paths_in, out.values() if isinstance(out, Mapping) else [out])):
            self._watch(progress)
            targets = by_name(
                out, self._outputs if output is None else by_name({output: None}, self._outputs, "output"), "output"
            )
            return self._run_to_files(given, files, targets, region, settings)
        if not files:
            if settings:
                raise TypeError(f"{next(iter(settings))} is no argument of a run on arrays")
            return self._run(given, out, progress, region, output)
        with _files.opened(self._c, files, settings) as arrays:
            return self._run({**given, **arrays}, out, progress, region, output)

    def _run_to_files(
        self,
        given: Mapping[str, Any],
        files: Mapping[str, list[Any]],
        targets: Mapping[str, Any],
        region: Index | None,
        settings: Mapping[str, Any],
    ) -> dict[str, Any]:
        if not all(isinstance(target, str | os.PathLike) for target in targets.values()):
            raise TypeError("if one output is a file, each must be one path")
        anchors: list[C] = []
        others = [name for name in self._inputs if name not in files]
        arrays = dict(zip(others, self._bind_inputs(given, anchors, others), strict=True))
        box = NULL
        if region is not None:
            for_inputs = {name: value for name, value in settings.items() if not _files.is_for_outputs(name)}
            with _files.opened(self._c, files, for_inputs) as opened:
                self._bind_inputs(opened, anchors, list(opened))
                box = self._box_of(next(iter(targets)), region, arrays | opened)
        self._selected = False
        _files.run(self._c, files, targets if box else dict.fromkeys(self._outputs) | dict(targets), box, settings)
        self._mention_padding()
        return dict(targets)

    def _run(self, inputs: Any, out: Any, progress: Any, region: Index | None, output: str | None) -> dict[str, Any]:
        plan, result = self._c, self._result
        anchors: list[C] = []
        arrays = self._bind_inputs(by_name(inputs, self._inputs, "input"), anchors)
        wanted = self._select(region, output, arrays)
        outputs: dict[str, Any] = dict.fromkeys(wanted)
        waiting = []
        if out is not None:
            targets: list[Any] = []
            for name, given_target in by_name(out, wanted, "output").items():
                target = viewed(given_target, f"output {name!r}")
                stand_in = self._stand_in(name, target) if check_target(name, target, arrays, targets) else target
                self._bind_output(wanted[name], stand_in, anchors)
                outputs[name] = given_target
                targets.append(target)
                waiting += [(stand_in, target)] * (stand_in is not target)
        new = [port for name, port in wanted.items() if outputs[name] is None]
        late = self._bind_new_outputs(new, outputs, anchors) if new else new
        self._watch(progress)
        check(lib.fv_plan_run(plan))
        for stand_in, target in waiting:
            for box in slabs(stand_in.shape, min(self._options.memory or _SLAB, _SLAB) // stand_in.dtype.itemsize or 1):
                target[box] = stand_in[box]
        for port in late:
            check(lib.fv_plan_output(plan, port.c_name, result))
            outputs[port.name] = read_value(result)
        if self._has_new_shapes:
            self._mention_padding()
        if self._may_repeat and out is None and not late and not self._selected and all(map(is_plain, arrays)):
            self._repeat = Repeat(plan, self._inputs.values(), self._outputs.values())
        return outputs

    @property
    def report(self) -> Report:
        """Tiles, memory and recomputation of the last run, or of the last prepared one."""
        return self._alone(lambda: read_record(Report, lib.fv_plan_report(self._c)))

    @property
    def stages(self) -> list[Stage]:
        """The passes over tiles of that same run, in order."""
        return self._alone(lambda: [read_record(Stage, stage) for stage in listed(lib.fv_plan_stage, self._c)])

    @property
    def steps(self) -> list[Step]:
        """The kernel calls of that same run; if it is tiled, those of a middle tile of each stage."""
        return self._alone(lambda: [read_record(Step, step) for step in listed(lib.fv_plan_step, self._c)])

    @property
    def members(self) -> list[Member]:
        """Those of a team, such as "cpu+vulkan", if it shared that same run."""
        return self._alone(lambda: [read_record(Member, each) for each in listed(lib.fv_plan_member, self._c)])

    def __reduce__(self) -> tuple[Any, ...]:
        return _compile_again, (self._graph, self._settings)

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self._settings.items())
        return f"<Plan ({', '.join(self._inputs)}) -> ({', '.join(self._outputs)}), {settings}>"


def _compile_again(graph: Graph, settings: dict[str, Any]) -> Plan:
    return Plan(graph, **settings)


def by_name(given: Any, ports: Mapping[str, object], side: str) -> Mapping[str, Any]:
    """A mapping whose names have been checked, from one or from the value for the only port."""
    if type(given) is dict or (type(given) is not np.ndarray and isinstance(given, Mapping)):
        for name in given:
            if name not in ports:
                raise NotFoundError(f"the model has no {side} {name!r}; it has {', '.join(map(repr, ports)) or 'none'}")
        return given
    if len(ports) != 1:
        raise InvalidError(f"give {side}s by name: the model has {', '.join(map(repr, ports)) or 'none'}")
    return dict.fromkeys(ports, given)
