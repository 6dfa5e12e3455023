"""Inputs as users have them: in another precision, without the batch axis, or of an awkward size."""

import inspect
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._arrays import Box, Shape, kind_of, unmasked
from ._errors import ConversionWarning


@dataclass(frozen=True)
class Fitted:
    """An array as the model takes it. Each slice is converted when it is read, so the array may be of any size."""

    name: str
    source: Any
    dtype: np.dtype[Any]
    axes: tuple[int, ...]  #: the source's, in the model's order
    adds_batch: bool

    @property
    def shape(self) -> Shape:
        return (1,) * self.adds_batch + tuple(self.source.shape[axis] for axis in self.axes)

    def convert(self, array: Any) -> Any:
        """The source, or a part of it, if that is a NumPy or a Dask array."""
        converted = array.transpose(self.axes).astype(self.dtype)
        return converted[None] if self.adds_batch else converted

    def __getitem__(self, box: Box) -> Any:
        spans = box[self.adds_batch :]
        part = self.source[tuple(spans[axis] for axis in np.argsort(self.axes))]
        return self.convert(unmasked(part, f"input {self.name!r}"))


def _converts(given: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    """Integers do not become reals, since pixels would also need a scale."""
    return kind_of(given) == kind_of(wanted) == "f" or (
        given.kind in "iu" and wanted.kind in "iu" and np.can_cast(given, wanted)
    )


def warn(message: str) -> None:
    """Points at the line that called into the package."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, ConversionWarning, stacklevel=level)


def warn_of_padding(padded: Shape) -> None:
    warn(f"the model needs a multiple, so padding the input to {padded} and cropping the outputs back")


def fit(name: str, array: Any, dtype: np.dtype[Any] | None, declared: tuple[int | None, ...] | None) -> Any:
    """The array, or else a Fitted, with a warning. The core refuses what is left."""
    shape, given = tuple(array.shape), array.dtype.newbyteorder("=")
    wanted = dtype if dtype is not None and _converts(given, dtype) else given
    axes, adds_batch = tuple(range(len(shape))), False
    if declared and len(shape) == len(declared) - 1 and declared[0] in (1, None):
        adds_batch = True
        if len(shape) >= 3 and shape[0] != declared[1] == shape[-1]:
            axes = axes[-1:] + axes[:-1]
    if wanted == given and not adds_batch:
        return array
    fitted = Fitted(name, array, wanted, axes, adds_batch)
    warn(f"input {name!r}: taking {given} {shape} as {wanted} {fitted.shape}")
    return fitted
