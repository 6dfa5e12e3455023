"""The shortest way through a run on arrays like those of the last, for models that take microseconds."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ._arrays import is_dense, is_text
from ._bindings import InputPort, Port
from ._library import C, check, ffi, lib


def has_static_inputs(graph: C) -> bool:
    """Whether the values of some input give an operator its shapes."""
    port = ffi.new("int *")
    for tensor in (lib.fv_graph_input(graph, index) for index in range(lib.fv_graph_input_count(graph))):
        for index in range(lib.fv_tensor_consumer_count(tensor)):
            reader = lib.fv_node_type(lib.fv_tensor_consumer(tensor, index, port))
            described = lib.fv_operator_type_input(reader, port[0])
            if described.flags & lib.FV_PORT_STATIC:
                return True
    return False


def is_plain(value: Any) -> bool:
    return type(value) is np.ndarray and is_dense(value) and not is_text(value.dtype)


def _unpacked(port: Port) -> tuple[Any, ...]:
    return port.name, port.c_name, port.data, *(port.described or ())


class Repeat:
    """Holds while the ports describe what they did in that run, whose outputs followed from its inputs' shapes."""

    def __init__(self, plan: C, inputs: Collection[InputPort], outputs: Collection[Port]) -> None:
        self._plan = plan
        self._inputs, self._outputs = list(map(_unpacked, inputs)), list(map(_unpacked, outputs))

    def run(self, inputs: Any) -> dict[str, Any] | None:
        """None if the inputs are not alike."""
        plan, named = self._plan, type(inputs) is dict
        if len(self._inputs) != (len(inputs) if named else 1):
            return None
        anchors = []
        for name, c_name, data, dtype, shape in self._inputs:
            x = inputs.get(name) if named else inputs
            if type(x) is not np.ndarray or x.dtype != dtype or x.shape != shape:
                return None
            flags = x.flags
            if not (flags.c_contiguous and flags.aligned):
                return None
            data.data = anchor = ffi.from_buffer(x)
            anchors.append(anchor)
            if status := lib.fv_plan_bind_input(plan, c_name, data):
                check(status)
        outputs = {}
        for name, c_name, data, dtype, shape in self._outputs:
            outputs[name] = y = np.empty(shape, dtype)
            data.data = ffi.from_buffer(y)
            if status := lib.fv_plan_bind_output(plan, c_name, data):
                check(status)
        if status := lib.fv_plan_run(plan):
            check(status)
        return outputs
