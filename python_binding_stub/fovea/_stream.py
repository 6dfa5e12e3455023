"""Live streams, over <fovea/stream.h>."""

from collections.abc import Callable, Iterable
from typing import Any

from ._arrays import Array, Shape, copy_out, new_array, read_shape
from ._bindings import InputPort, Port
from ._errors import Error, InvalidError
from ._library import C, check, ffi, lib


class OpenStreams:
    """Those of one plan. They must end before it, and under its lock, which a finaliser may not take."""

    def __init__(self) -> None:
        self.open: set[C] = set()
        self.dropped: list[C] = []

    def destroy_dropped(self) -> None:
        while self.dropped:
            if (stream := self.dropped.pop()) in self.open:
                self.open.remove(stream)
                lib.fv_stream_destroy(stream)

    def destroy_with(self, plan: C) -> None:
        self.dropped += self.open
        self.destroy_dropped()
        lib.fv_plan_destroy(plan)


class Stream:
    """A run on an input that arrives in chunks, which only `Plan.stream` makes. It takes turns with its plan's runs.

    What the calls return, joined along `axes`, is the result of one run on the whole input.
    """

    _c: C = None

    def __init__(
        self,
        alone: Callable[..., Any],
        create: Callable[[Shape], C],
        streams: OpenStreams,
        port: InputPort,
        axis: int,
        outputs: Iterable[Port],
    ) -> None:
        self._alone, self._create, self._streams = alone, create, streams
        self._port, self._axis, self._outputs = port, axis, list(outputs)
        self._across: Shape | None = None
        self._timing: dict[str, tuple[int, int]] = {}
        self._started = self._finished = False
        declared = [1 if extent is None and at == 0 else extent for at, extent in enumerate(port.shape or ())]
        if declared and None not in self._but_the_axis(declared):
            alone(self._open, tuple(1 if extent is None else extent for extent in declared))

    def _but_the_axis(self, shape: Any) -> Shape:
        if not -len(shape) <= self._axis < len(shape):
            raise InvalidError(f"input {self._port.name!r} has {len(shape)} axes, and so no axis {self._axis}")
        return tuple(extent for at, extent in enumerate(shape) if at != self._axis % len(shape))

    def _drop(self) -> None:
        if self._c is not None:
            self._streams.dropped.append(self._c)
            self._c = None

    __del__ = _drop

    def _open(self, shape: Shape) -> None:
        stream = self._create(shape)
        self._streams.open.add(stream)
        self._drop()
        self._c, self._across = stream, self._but_the_axis(shape)
        self._timing = {name: (result.axis, result.latency) for name, result in self._results().items()}

    def _results(self) -> dict[str, C]:
        found, results = ffi.new("fv_stream_output **"), {}
        for port in self._outputs:
            check(lib.fv_stream_result(self._c, port.c_name, found))
            results[port.name] = found[0]
        return results

    def _advance(self, function: Callable[..., int], *arguments: C) -> dict[str, Array]:
        if self._finished:
            raise InvalidError("the stream has finished")
        self._known_timing()
        if self._c not in self._streams.open:
            raise Error("another thread was using the stream's plan when this process was forked")
        check(function(self._c, *arguments))
        arrays = {name: result.array for name, result in self._results().items()}
        return {name: copy_out(array.dtype, read_shape(array.shape), array.data) for name, array in arrays.items()}

    def _push(self, chunk: Any) -> dict[str, Array]:
        array = self._port.take_whole(chunk)
        if not (self._started or self._finished) and self._but_the_axis(array.shape) != self._across:
            self._open(array.shape)
        outputs = self._advance(lib.fv_stream_push, new_array(array))
        self._started = True
        return outputs

    def _finish(self) -> dict[str, Array]:
        outputs = self._advance(lib.fv_stream_finish)
        self._finished = True
        self._drop()
        self._streams.destroy_dropped()
        return outputs

    def _known_timing(self) -> dict[str, tuple[int, int]]:
        if not self._timing:
            raise InvalidError(f"the shape of input {self._port.name!r} is not known until a chunk has been pushed")
        return self._timing

    def push(self, chunk: Any) -> dict[str, Array]:
        """Takes any length of input, and returns what became final of each output, which may have a length of 0.

        The first chunk sets the extents of the other axes. Chunks are converted as `Plan.run` does. One that does not
        fit raises InvalidError, and the stream can go on; any other failure of `Plan.run` ends it.
        """
        outputs: dict[str, Array] = self._alone(self._push, chunk)
        return outputs

    def finish(self) -> dict[str, Array]:
        """Ends the input, and returns the rest. Raises InvalidError if the input was too short for the model."""
        outputs: dict[str, Array] = self._alone(self._finish)
        return outputs

    @property
    def latency(self) -> int:
        """The elements of input by which the slowest output lags.

        Where the model leaves the extent of another axis than the first open, this raises InvalidError until a push.
        """
        return max(latency for _, latency in self._known_timing().values())

    @property
    def axes(self) -> dict[str, int]:
        """For each output, the axis along which its parts join. Raises as `latency` does."""
        return {name: axis for name, (axis, _) in self._known_timing().items()}
