"""The options of a plan. They go to the library as text, so that they are spelt as the command's are."""

from __future__ import annotations

import operator
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np

from ._library import C, FilePath, check, ffi, lib, string

if TYPE_CHECKING:
    from typing_extensions import Unpack

_USUAL_OVERLAP = 0.25


class Options(TypedDict, total=False):
    """The keywords of `Graph.compile`. Numbers and tiles may also be text, as the command takes it."""

    threads: int | str | None  #: by default, as many as the CPU affinity allows
    precision: str  #: "fp32", "fp16" or "bf16", of arithmetic on float32 tensors
    tile: int | Sequence[int] | str | None  #: the largest, on every spatial axis of the first output or its last axes
    memory: int | str | None  #: a bound on working memory, in bytes or as "64M"; K, M, G and T are powers of 1024
    device_memory: int | str | None  #: the same on each device, and not on the host
    weight_memory: int | str | None  #: a bound on resident weights, on the host and each device; the rest are streamed
    spill: FilePath | Literal[False] | None  #: the folder for temporary files, or False for none; by default "."
    profile: bool  #: time each step, for `Plan.steps`
    window: int | Sequence[int] | str | None  #: run on patches of the input of this size, and blend the results
    overlap: float | str | None  #: the fraction of a window that the next one shares; by default 0.25
    blend: str | None  #: "constant", the default, or "gaussian": the weights in a window
    layout: str | None  #: "nchw" or "nhwc": where the input has its channels; by default from its shape
    pad: bool  #: False refuses an input that the model takes only when it is padded to a multiple


def _spell(name: str, value: Any) -> str | None:
    """None leaves the default."""
    if name == "spill":
        return os.fsdecode(value) if value else None
    if name in ("tile", "window") and np.ndim(value):
        return "x".join(str(operator.index(extent)) for extent in value) or None
    return value if value is None or name == "backend" else str(value)


def _switch(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{name} is True or False, not {value!r}")
    return value


def new_options(backend: str, **given: Unpack[Options]) -> C:
    """An fv_options that keeps its strings alive."""
    for name in given.keys() - Options.__annotations__.keys():
        raise TypeError(f"there is no option {name!r}; there are backend, {', '.join(Options.__annotations__)}")
    options = ffi.new("fv_options *", {"struct_size": ffi.sizeof("fv_options")})
    options.flags = lib.FV_PROFILE * bool(given.pop("profile", False)) | lib.FV_NO_SPILL * (given.get("spill") is False)
    options.flags |= lib.FV_EXACT_SIZES * (not _switch("pad", given.pop("pad", True)))
    strings = []
    for name, value in {"backend": backend, **given}.items():
        if (spelling := _spell(name, value)) is not None:
            strings.append(ffi.new("char[]", string(spelling)))
            check(lib.fv_options_set(options, string(name), strings[-1]))
    if options.window.rank and given.get("overlap") is None:
        options.overlap = _USUAL_OVERLAP
    return ffi.gc(options, lambda _: strings)
