"""The onnx.backend interface. It needs the onnx package.

outputs = fovea.backend.prepare(model).run([array])

Keywords go to `Graph.compile`, so backend="vulkan" chooses a GPU. The only ONNX device is "CPU", where the data is.
Calls raise as `fovea.load`, `Graph.compile` and `Plan.run` do, and threads that share a prepared model take turns.
"""

from collections.abc import Mapping
from typing import Any

import onnx
from onnx.backend import base

from ._arrays import unmasked
from ._errors import InvalidError, UnsupportedError
from ._graph import load
from ._options import Options
from ._plan import Plan

__all__ = ["Backend", "Representation", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class Representation(base.BackendRep):
    """A prepared model."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._outputs = base.namedtupledict("Outputs", plan.outputs)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes inputs in order or by name, and returns outputs that can be read either way."""
        if isinstance(inputs, list | tuple):
            if len(inputs) != len(self._plan.inputs):
                raise InvalidError(f"the model takes the inputs {self._plan.inputs}, but {len(inputs)} are given")
            inputs = dict(zip(self._plan.inputs, inputs, strict=True))
        return self._outputs(*self._plan.run(inputs, **kwargs).values())


class Backend(base.Backend):
    """Fovea as an ONNX backend."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except UnsupportedError:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> Representation:
        if not cls.supports_device(device):
            raise UnsupportedError(f"the device is 'CPU', not {device!r}; choose a GPU with the keyword `backend`")
        # The interface passes every backend the same keywords, such as a test's tolerances.
        options = {name: value for name, value in kwargs.items() if name in {"backend", *Options.__annotations__}}
        return Representation(load(model.SerializeToString()).compile(**options))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        names = [name for name in node.input if name]
        given = inputs.items() if isinstance(inputs, Mapping) else zip(names, inputs, strict=True)
        arrays = {name: unmasked(value, f"input {name!r}") for name, value in given}
        declared = [
            onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        ]
        results = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = onnx.helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        model = onnx.helper.make_model(onnx.helper.make_graph([node], "node", declared, results), opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(arrays)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
