"""Where an output waits while an input that it may overlap is still being read."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ._arrays import Array, Box, Shape, box_shape, dense, dtype_code, new_region, new_shape
from ._library import C, check, ffi, lib, path_string


class Spool:
    """An array in a temporary file, which has no name."""

    def __init__(self, folder: str, dtype: np.dtype[Any], shape: Shape) -> None:
        self.dtype, self.shape = dtype.newbyteorder("="), shape
        file = ffi.new("fv_npy **")
        check(lib.fv_npy_create(path_string(Path(folder, "output.npy")), dtype_code(dtype), new_shape(shape), file))
        self._file: C = ffi.gc(file[0], lib.fv_npy_close)

    def __setitem__(self, box: Box, part: Array) -> None:
        check(lib.fv_npy_write(self._file, new_region(box, self.shape), ffi.from_buffer(dense(part))))

    def __getitem__(self, box: Box) -> Array:
        part = np.empty(box_shape(box), self.dtype)
        check(lib.fv_npy_read(self._file, new_region(box, self.shape), ffi.from_buffer(part)))
        return part


def slabs(shape: Shape, most: int) -> Iterator[Box]:
    """Boxes of at most so many elements, in the order of memory."""
    if math.prod(shape) <= most:
        yield tuple(slice(0, extent) for extent in shape)
        return
    rows = max(most // math.prod(shape[1:]), 1)
    for begin in range(0, shape[0], rows):
        for rest in slabs(shape[1:], most):
            yield (slice(begin, min(begin + rows, shape[0])), *rest)
