"""Post-training quantisation."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ._bindings import InputPort
from ._errors import InvalidError
from ._graph import Graph
from ._library import C, callback, ffi, lib, string, text
from ._options import Options, new_options
from ._plan import by_name
from ._values import declared_types

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class Layer:
    """A line of the quantiser's report."""

    name: str
    op: str
    quantized: bool
    error: float  #: from rounding its input and weights, as a fraction of its result; NaN if it cannot be quantised


@dataclass(frozen=True)
class Quantized:
    """A model in 8 bits, and how far it is from the float one on the samples."""

    graph: Graph
    layers: list[Layer]
    errors: dict[str, float]  #: of each output, as a fraction of it; NaN for one that is not of real numbers


class _Calibration:
    """The samples, as the library asks for them, and what it reports."""

    def __init__(self, graph: Graph, samples: Any) -> None:
        self.stacked = isinstance(samples, Mapping) or hasattr(samples, "shape")
        self.items: Sequence[Any] = (
            [samples] if self.stacked else samples if hasattr(samples, "__getitem__") else list(samples)
        )
        # In a stack the first axis counts samples, so no batch axis is missing.
        self.ports = {
            name: InputPort(name, x.dtype, None if self.stacked else x.shape, declared_types(x._find()))
            for name, x in graph.inputs.items()
        }
        self.anchors: dict[int, C] = {}
        self.last: tuple[int, Mapping[str, Any]] = (-1, {})
        self.layers: list[Layer] = []
        self.errors: dict[str, float] = {}

    def give(self, _user: C, item: int, index: int, data: C) -> int:
        if self.last[0] != item:
            self.last = item, by_name(self.items[item], self.ports, "input")
        port = list(self.ports.values())[index]
        if port.name not in self.last[1]:
            raise InvalidError(f"no samples are given for input {port.name!r}")
        self.anchors[index] = port.point_at(port.take(self.last[1][port.name]))
        data[0] = port.data[0]
        return 0

    def note(self, _user: C, line: C) -> None:
        if line.kind == lib.FV_MODEL_OUTPUT:
            self.errors[text(line.name)] = line.error
        else:
            self.layers.append(Layer(text(line.name), text(line.op), line.kind == lib.FV_QUANTIZED_LAYER, line.error))


def quantize(
    graph: Graph,
    samples: Any,
    *,
    calibration: str | None = None,
    percentile: float | None = None,
    equalization: bool = True,
    bias_correction: bool = True,
    float_worst: int = 0,
    float_layers: Iterable[str] = (),
    unsigned: bool = False,
    power_of_two: bool = False,
    progress: Callable[[float], object] | None = None,
    backend: str = "cpu",
    **options: Unpack[Options],
) -> Quantized:
    """Makes a model in 8 bits of a float32 one, which is left as it is.

    Args:
        samples: An array whose first axis counts samples, or such arrays by input name; one that only slices like an
            array is read a part at a time. Or a sequence of what `Plan.run` takes, whose items may differ in size.
        calibration: "mse", the default, "minmax" or "percentile": how the range of a tensor is chosen.
        percentile: Of the values that each end of a range takes in; by default 99.99.
        equalization: Whether to even out the ranges of a tensor's channels.
        bias_correction: Whether to take each layer's mean error off its bias.
        float_worst: So many layers, those with the largest errors, stay in float.
        float_layers: And so do those of these names.
        unsigned: Activations are uint8, and not int8.
        power_of_two: Every scale is one, and convolutions of two axes become FixedPointConv.
        progress: A function of the fraction that is done. Raising from it stops the work.
        backend, options: Of the runs on the samples, as for `Graph.compile`; `memory` bounds them.

    Raises InvalidError for samples that are empty, constant or not finite, and for a model with no float32 layer;
    NotFoundError for a name that is no layer's or input's; and otherwise as `Plan.run` does.
    """

    def tell(_user: C, done: float) -> bool:
        if progress is not None:
            progress(done)
        return True

    own = graph.clone()
    work = _Calibration(own, samples)
    run = new_options(backend, **options)
    run.progress = telling = callback("fv_progress_fn", tell, False)
    kept = [float_layers] if isinstance(float_layers, str) else float_layers
    names = [ffi.new("char[]", string(name)) for name in kept]
    fields = {
        "struct_size": ffi.sizeof("fv_quantizer"),
        "items": len(work.items),
        "samples": callback("fv_samples_fn", work.give, lib.FV_ERROR_CANCELLED),
        "report": ffi.callback("fv_error_fn", work.note),
        "calibration": ffi.NULL if calibration is None else ffi.new("char[]", string(calibration)),
        "percentile": percentile or 0,
        "flags": lib.FV_NO_EQUALIZATION * (not equalization)
        | lib.FV_NO_BIAS_CORRECTION * (not bias_correction)
        | lib.FV_UNSIGNED_ACTIVATIONS * bool(unsigned)
        | lib.FV_POWER_OF_TWO * bool(power_of_two),
        "float_worst": float_worst,
        "float_names": (len(names), ffi.new("char *[]", names)),
        "run": run,
    }
    quantized = Graph._made_by(lib.fv_quantize, own._c, ffi.new("fv_quantizer *", fields))
    del telling
    return Quantized(quantized, work.layers, work.errors)
