"""Rewrites that change a graph in place and keep its outputs. `optimize` applies all that keep its inputs free.

Each holds the graph's lock, raises as `Graph.infer` does, and may remove any node but an input.
"""

from collections.abc import Callable

from ._graph import Graph
from ._library import check, lib

__all__ = [
    "cancel_transposes",
    "expand_meta_operators",
    "fold_batch_norm",
    "fold_constants",
    "fold_pad",
    "fold_shapes",
    "fuse_matmul_add",
    "merge_common_subexpressions",
    "merge_reshapes",
    "optimize",
    "recognize_gelu",
    "recognize_layer_norm",
    "remove_dead_nodes",
    "remove_identities",
    "remove_zip_maps",
]


def _recipe(name: str, doc: str) -> Callable[[Graph], None]:
    def rewrite(graph: Graph) -> None:
        with graph._edit() as pointer:
            graph._infer_once()
            check(getattr(lib, f"fv_{name}")(pointer))

    rewrite.__name__ = rewrite.__qualname__ = name
    rewrite.__doc__ = doc
    return rewrite


optimize = _recipe("optimize", "Applies every recipe but fold_shapes, merge_reshapes and remove_zip_maps.")
remove_dead_nodes = _recipe("remove_dead_nodes", "Drops nodes on which no output depends.")
remove_identities = _recipe("remove_identities", "Drops nodes that change nothing.")
fold_constants = _recipe("fold_constants", "Computes what depends on weights alone.")
fold_shapes = _recipe("fold_shapes", "Also counts shapes as constants, which ties the graph to its input shapes.")
fold_batch_norm = _recipe("fold_batch_norm", "Merges a BatchNormalization into the layer before it.")
fold_pad = _recipe("fold_pad", "Merges a Pad into the convolution or pool after it.")
fuse_matmul_add = _recipe("fuse_matmul_add", "Makes a Gemm of a MatMul and the Add after it.")
merge_common_subexpressions = _recipe("merge_common_subexpressions", "Keeps one of the nodes that compute the same.")
merge_reshapes = _recipe("merge_reshapes", "Shortens runs of views, which ties the graph to its input shapes.")
cancel_transposes = _recipe("cancel_transposes", "Brings Transposes together and merges them.")
expand_meta_operators = _recipe("expand_meta_operators", "Replaces each meta-operator by its body.")
recognize_layer_norm = _recipe("recognize_layer_norm", "Replaces spelled-out arithmetic by a LayerNormalization.")
recognize_gelu = _recipe("recognize_gelu", "Replaces spelled-out arithmetic by a Gelu.")
remove_zip_maps = _recipe(
    "remove_zip_maps", "Changes outputs: a classifier's list of maps becomes its matrix of scores."
)
