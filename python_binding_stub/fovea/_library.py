"""The C library, and how failures and strings cross to and from it. Every call into it releases the GIL."""

import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

from . import _errors

C: TypeAlias = Any  # a pointer or a struct of cffi's
FilePath: TypeAlias = str | os.PathLike[str]

NATIVE = Path(__file__).parent / "native"
ffi: Any = import_module("._declarations", __package__).ffi
lib: Any = ffi.dlopen(str(NATIVE / "libfovea.so.1"), ffi.RTLD_NOW | ffi.RTLD_NODELETE)
NULL: C = ffi.NULL

_ERRORS: dict[int, type[_errors.Error]] = {
    lib.FV_ERROR_INVALID: _errors.InvalidError,
    lib.FV_ERROR_UNSUPPORTED: _errors.UnsupportedError,
    lib.FV_ERROR_NOT_FOUND: _errors.NotFoundError,
    lib.FV_ERROR_MEMORY: _errors.OutOfMemoryError,
    lib.FV_ERROR_IO: _errors.FileError,
    lib.FV_ERROR_DEVICE: _errors.DeviceError,
}

_raised = threading.local()


@functools.cache
def load_part(name: str) -> Any:
    """A library that a build may leave out, loaded when it is first needed."""
    try:
        return ffi.dlopen(str(NATIVE / f"libfovea-{name}.so.1"), ffi.RTLD_NOW | ffi.RTLD_NODELETE)
    except OSError as error:
        raise _errors.UnsupportedError(f"this Fovea was built without libfovea-{name}: {error}") from None


def callback(kind: C, function: Callable[..., object], failure: int | None) -> C:
    """A C function that gives `failure` if `function` raises, or Ctrl-C does, and leaves the exception to check()."""

    def keep(_kind: object, exception: BaseException, traceback: Any) -> None:
        _raised.exception = exception.with_traceback(traceback)

    return ffi.callback(kind, function, error=failure, onerror=keep)


def check(status: int) -> None:
    if status:
        message = ffi.string(lib.fv_last_error()).decode(errors="replace")
        raise vars(_raised).pop("exception", None) or _ERRORS.get(status, _errors.Error)(message)


def create(kind: str, function: Callable[..., int], *arguments: object) -> C:
    """What `function` returns through its last argument: an fv_KIND, destroyed when it is collected."""
    result = ffi.new(f"fv_{kind} **")
    check(function(*arguments, result))
    return ffi.gc(result[0], getattr(lib, f"fv_{kind}_destroy"))


def string(value: str) -> bytes:
    if not isinstance(value, str):
        raise TypeError(f"expected a string, not {type(value).__name__}")
    if "\0" in value:
        raise _errors.InvalidError(f"{value!r} holds a null character")
    return value.encode(errors="surrogateescape")


def optional_string(value: str | None) -> C:
    return NULL if value is None else string(value)


def path_string(path: FilePath) -> bytes:
    return string(os.fsdecode(path))


def text(pointer: C) -> str:
    value: bytes = ffi.string(pointer)
    return value.decode(errors="surrogateescape")


def optional_text(pointer: C) -> str | None:
    return text(pointer) if pointer else None


def listed(function: Callable[..., C], *arguments: object) -> Iterator[C]:
    """The items of a list that gives NULL past its end."""
    return itertools.takewhile(bool, (function(*arguments, index) for index in itertools.count()))
