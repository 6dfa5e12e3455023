"""Files as a plan's inputs and outputs, through the library that the command uses."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from ._arrays import DTYPES, Box, box_shape, new_region, read_shape
from ._fitting import warn
from ._library import NULL, C, callback, check, ffi, listed, load_part, path_string, string, text

Numbers = float | Sequence[float] | str


class Settings(TypedDict, total=False):
    """The keywords of `Plan.run` for files: the command's options, with _ for -. Each may also be its text."""

    series: int  #: which image of a file that has several, from 0
    level: int  #: of a pyramid; 0 is the finest
    bands: Sequence[int | str] | int | str  #: the file's channels for the model's, from 1 or by name
    at: Mapping[str, int] | str  #: one place along some of the axes T, Z and P
    axes: str  #: what the file's axes mean, as "ZCYX"
    model_axes: str  #: what the model's mean, as "NCXYZ"
    frame_size: Sequence[int] | str  #: the width and the height of raw frames
    pixel_format: str  #: of raw frames
    no_data: float | str  #: in place of the file's own, or "none"
    fill: float | str  #: what the model sees for no-data; by default the mean
    input_range: Numbers  #: the file's black and white, or "raw"
    percentiles: Numbers  #: a low and a high one, which give each channel's black and white
    range: Numbers  #: the model's black and white, or "raw"
    clip: bool  #: inputs at black and white
    z_score: bool  #: gives each channel a mean of 0 and a deviation of 1
    mean: Numbers  #: subtracted from each channel
    deviation: Numbers  #: then divides each channel
    bgr: bool  #: the model's colours are blue, green, red
    argmax: bool | int  #: writes the index of the largest channel, or along that axis
    output_type: Any  #: a NumPy type, or its name
    output_range: Numbers  #: black and white in outputs, or "raw"
    output_no_data: float | str  #: marks no-data and NaN in outputs, or "none"
    output_format: str  #: by default from the extension
    compression: str  #: of TIFF and Zarr
    quality: int  #: of JPEG and WebP, from 1 to 100
    sample_rate: int  #: of sound; by default the input's, scaled with the length
    no_metadata: bool  #: leaves Exif, XMP and comments out
    restart: bool  #: discards what a killed run left


def paths_in(value: Any, dtype: np.dtype[Any] | None = None) -> list[Any]:
    """The files that a value names; none for an array, or for text where the model takes text."""
    takes_text = dtype is not None and dtype.kind in "OSTU"
    items = value if isinstance(value, list | tuple) else [value]
    is_path = (isinstance(item, os.PathLike) or (isinstance(item, str) and not takes_text) for item in items)
    return list(items) if all(is_path) else []


def _spell(name: str, value: Any) -> str:
    if name == "output_type":
        return str(np.dtype(value).name)
    if isinstance(value, Mapping):
        return ",".join(f"{letter}={place}" for letter, place in value.items())
    return ",".join(map(str, value)) if np.ndim(value) else str(value)


def is_for_outputs(name: str) -> bool:
    rows = {text(row.name).replace("-", "_"): bool(row.is_for_outputs) for row in listed(load_part("io").fv_setting_at)}
    if name not in rows:
        raise TypeError(f"there is no setting {name!r}; there are {', '.join(rows)}")
    return rows[name]


def _new_settings(given: Mapping[str, Any], writes: bool) -> C:
    io = load_part("io")
    made = ffi.new("fv_settings **")
    check(io.fv_settings_create(made))
    settings = ffi.gc(made[0], io.fv_settings_destroy)
    for name, value in given.items():
        is_set = value is not None and value is not False
        if is_for_outputs(name) and is_set and not writes:
            raise TypeError(f"{name} is for outputs that are files")
        if not is_set:
            continue
        check(io.fv_settings_set(settings, string(name), NULL if value is True else string(_spell(name, value))))
    return settings


def _keep_notice(user: C, notice: C) -> None:
    ffi.from_handle(user)[text(notice)] = None


_NOTICE = callback("fv_notice_fn", _keep_notice, None)


@contextlib.contextmanager
def _files(inputs: Mapping[str, list[Any]], outputs: Mapping[str, Any], settings: Mapping[str, Any]) -> Iterator[C]:
    """An fv_files, whose notices become warnings at the end."""
    anchors: list[C] = []

    def kept(pointer: C) -> C:
        anchors.append(pointer)
        return pointer

    def new_list(pairs: list[tuple[str, Any]]) -> C:
        items = kept(ffi.new("fv_file[]", len(pairs)))
        for item, (port, path) in zip(items, pairs, strict=True):
            item.port = kept(ffi.new("char[]", string(port)))
            item.path = NULL if path is None else kept(ffi.new("char[]", path_string(path)))
        return {"count": len(pairs), "items": items}

    notices: dict[str, None] = {}
    fields = {
        "struct_size": ffi.sizeof("fv_files"),
        "inputs": new_list([(port, path) for port, paths in inputs.items() for path in paths]),
        "outputs": new_list(list(outputs.items())),
        "settings": kept(_new_settings(settings, bool(outputs))),
        "notice": _NOTICE,
        "user": kept(ffi.new_handle(notices)),
    }
    try:
        yield ffi.new("fv_files *", fields)
    finally:
        for notice in notices:
            warn(notice)


def run(
    plan: C, inputs: Mapping[str, list[Any]], outputs: Mapping[str, Any], box: C, settings: Mapping[str, Any]
) -> None:
    """An output whose path is None is discarded."""
    with _files(inputs, outputs, settings) as files:
        files.region = box
        check(load_part("io").fv_run_files(plan, files))


class _Input:
    """A file as the model takes it, which slices like an array."""

    def __init__(self, data: C) -> None:
        self._data, self.dtype, self.shape = data, DTYPES[data.dtype], read_shape(data.shape)

    def __getitem__(self, box: Box) -> Any:
        part = np.empty(box_shape(box), self.dtype)
        check(self._data.stream(self._data.user, new_region(box, self.shape), ffi.from_buffer(part)))
        return part


@contextlib.contextmanager
def opened(plan: C, inputs: Mapping[str, list[Any]], settings: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The inputs as arrays, for a run whose outputs are arrays."""
    io, job, data = load_part("io"), ffi.new("fv_job **"), ffi.new("fv_data **")
    with _files(inputs, {}, settings) as files:
        check(io.fv_job_open_for(plan, files, job))
        try:
            arrays = {}
            for name in inputs:
                check(io.fv_job_input(job[0], string(name), data))
                arrays[name] = _Input(data[0])
            yield arrays
        finally:
            io.fv_job_close(job[0])
