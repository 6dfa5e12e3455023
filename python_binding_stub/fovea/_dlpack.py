"""Arrays of other libraries, through DLPack. Results need nothing here: they are NumPy arrays, which export it."""

from typing import Any

import numpy as np

from ._errors import InvalidError

_HOST_DEVICES = {1, 3, 11, 13}  # kDLCPU, and the pinned and managed memory of CUDA and ROCm


def viewed(value: Any, what: str) -> Any:
    """A NumPy array over the same memory, if `value` exports DLPack from the host. Anything else is left as it is."""
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        return value
    if value.__dlpack_device__()[0] not in _HOST_DEVICES:
        if hasattr(value, "__array__"):  # its library copies it, or says how to
            return value
        raise InvalidError(f"{what} is in the memory of a device: copy it to the host first")
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError) as error:
        raise InvalidError(f"{what} cannot be shared through DLPack: {error}") from error
