"""The tiles of a plan one at a time, over <fovea/tiles.h>."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ._arrays import DTYPES, Array, Box, box_shape, dense, new_array, read_box
from ._errors import InvalidError
from ._library import NULL, check, ffi, lib, optional_text
from ._plan import Plan
from ._reports import Spec


@dataclass(frozen=True)
class Part:
    """A box of a tensor that a tile reads or writes."""

    tensor: int
    name: str | None
    dtype: np.dtype[Any]
    box: Box
    merge: int
    weight: float


class Tile(NamedTuple):
    reads: list[Part]
    writes: list[Part]


def prepare(plan: Plan, inputs: Mapping[str, Spec]) -> None:
    plan._alone(plan._prepare, inputs, lib.fv_plan_prepare_tiles)


def _describe(plan: Plan, stage: int, index: int) -> Tile:
    count = ffi.new("int *")
    check(lib.fv_plan_tile_parts(plan._c, stage, index, 0, NULL, count))
    parts, tile = ffi.new("fv_part[]", count[0]), Tile([], [])
    check(lib.fv_plan_tile_parts(plan._c, stage, index, count[0], parts, count))
    for part in parts:
        name, dtype = optional_text(part.name), DTYPES[part.dtype]
        tile[part.written].append(Part(part.tensor, name, dtype, read_box(part.box), part.merge, part.weight))
    return tile


def describe(plan: Plan, stage: int, index: int) -> Tile:
    return plan._alone(_describe, plan, stage, index)


def _run(plan: Plan, stage: int, index: int, sources: list[Array]) -> list[Array]:
    tile = _describe(plan, stage, index)
    expected, given = [(p.dtype, box_shape(p.box)) for p in tile.reads], [(x.dtype, x.shape) for x in sources]
    if given != expected:
        raise InvalidError(f"a tile reads {expected}, not {given}")
    results = [np.empty(box_shape(part.box), part.dtype) for part in tile.writes]
    check(lib.fv_plan_run_tile(plan._c, stage, index, [ffi.from_buffer(array) for array in sources + results]))
    return results


def run(plan: Plan, stage: int, index: int, sources: Sequence[Array]) -> list[Array]:
    return plan._alone(_run, plan, stage, index, [dense(source) for source in sources])


def merge(how: int, weights: Sequence[float], *partials: Sequence[Array]) -> Array:
    """Merges the results of some tiles. Floats stay in double precision, for the merges further up a tree."""
    stacked = np.array(partials, np.float64 if partials[0][0].dtype.kind == "f" else None, order="C")
    check(lib.fv_merge_tiles(how, new_array(stacked.reshape(len(weights), len(partials[0]), -1)), list(weights)))
    return np.array(stacked[0])
