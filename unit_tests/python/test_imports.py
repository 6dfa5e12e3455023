"""The package's modules import one another in one direction."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import fovea

#: Nodes and plans name the class that makes them, in annotations only.
ANNOTATIONS = {("_nodes", "_graph"), ("_plan", "_graph")}


def imports(node, running=True):
    """Each module of the package that is imported, and whether that happens when the code runs."""
    if isinstance(node, ast.ImportFrom) and node.level:
        yield from ((name, running) for name in ([node.module] if node.module else [a.name for a in node.names]))
    running &= not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING")
    for child in ast.iter_child_nodes(node):
        yield from imports(child, running)


def test_there_is_no_cycle():
    paths = Path(fovea.__file__).parent.glob("*.py")
    needs = {
        path.stem: {
            name
            for name, running in imports(ast.parse(path.read_text()))
            if running or (path.stem, name) not in ANNOTATIONS
        }
        for path in paths
    }
    order = list(TopologicalSorter(needs).static_order())
    assert order.index("_library") < order.index("_nodes") < order.index("_graph")
