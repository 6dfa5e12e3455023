"""Builders that also add their weights, as NAME.weight, NAME.bias and so on, sized from their input.

Other keywords are the operator's attributes. Set the weights through `Graph.weights`, or with `Graph.fill`.
Each locks and raises as `Graph.apply` does.
"""

from collections.abc import Mapping
from typing import Any

from ._attributes import new_node
from ._library import C, lib
from ._nodes import Tensor

__all__ = [
    "batch_norm",
    "conv",
    "conv_depthwise",
    "conv_transpose",
    "fc",
    "group_norm",
    "gru",
    "instance_norm",
    "layer_norm",
    "lstm",
    "rms_norm",
    "rnn",
]


def _layer(builder: C, x: Tensor, name: str | None, *arguments: object) -> Tensor:
    if not isinstance(x, Tensor):
        raise TypeError(f"a layer's input must be a Tensor, not {type(x).__name__}")
    with x.graph._build() as graph:
        return x.graph._built(builder(graph, x._find(), *arguments), name)


def _with_attributes(
    builder: C, type_name: str, x: Tensor, name: str | None, attributes: Mapping[str, Any], *sizes: int
) -> Tensor:
    model = new_node(type_name, attributes)
    return _layer(builder, x, name, *sizes, lib.fv_node_attrs(model))


def fc(x: Tensor, features: int, *, bias: bool = True, name: str | None = None) -> Tensor:
    """A Gemm from all axes after the first to `features`."""
    return _layer(lib.fv_fc, x, name, features, lib.FV_FC_BIAS if bias else lib.FV_FC_NO_BIAS)


def conv(x: Tensor, channels: int, *, name: str | None = None, **attributes: Any) -> Tensor:
    """A Conv to `channels`. It needs `kernel_shape`."""
    return _with_attributes(lib.fv_conv, "Conv", x, name, attributes, channels)


def conv_transpose(x: Tensor, channels: int, *, name: str | None = None, **attributes: Any) -> Tensor:
    """A ConvTranspose to `channels`. It needs `kernel_shape`."""
    return _with_attributes(lib.fv_conv_transpose, "ConvTranspose", x, name, attributes, channels)


def conv_depthwise(x: Tensor, *, name: str | None = None, **attributes: Any) -> Tensor:
    """A convolution of each channel on its own. It needs `kernel_shape`."""
    return _with_attributes(lib.fv_conv_depthwise, "ConvDepthWise", x, name, attributes)


def batch_norm(x: Tensor, *, name: str | None = None, **attributes: Any) -> Tensor:
    """A BatchNormalization, which also has NAME.input_mean and NAME.input_var."""
    return _with_attributes(lib.fv_batch_norm, "BatchNormalization", x, name, attributes)


def instance_norm(x: Tensor, *, name: str | None = None, **attributes: Any) -> Tensor:
    """An InstanceNormalization."""
    return _with_attributes(lib.fv_instance_norm, "InstanceNormalization", x, name, attributes)


def group_norm(x: Tensor, *, name: str | None = None, **attributes: Any) -> Tensor:
    """A GroupNormalization. It needs `num_groups`."""
    return _with_attributes(lib.fv_group_norm, "GroupNormalization", x, name, attributes)


def layer_norm(x: Tensor, *, name: str | None = None, **attributes: Any) -> Tensor:
    """A LayerNormalization."""
    return _with_attributes(lib.fv_layer_norm, "LayerNormalization", x, name, attributes)


def rms_norm(x: Tensor, *, name: str | None = None, **attributes: Any) -> Tensor:
    """An RMSNormalization, which has no bias."""
    return _with_attributes(lib.fv_rms_norm, "RMSNormalization", x, name, attributes)


def lstm(x: Tensor, *, name: str | None = None, **attributes: Any) -> Tensor:
    """An LSTM of `hidden_size`, with NAME.W, NAME.R and NAME.B."""
    return _with_attributes(lib.fv_lstm, "LSTM", x, name, attributes)


def gru(x: Tensor, *, name: str | None = None, **attributes: Any) -> Tensor:
    """A GRU of `hidden_size`, with NAME.W, NAME.R and NAME.B."""
    return _with_attributes(lib.fv_gru, "GRU", x, name, attributes)


def rnn(x: Tensor, *, name: str | None = None, **attributes: Any) -> Tensor:
    """An RNN of `hidden_size`, with NAME.W, NAME.R and NAME.B."""
    return _with_attributes(lib.fv_rnn, "RNN", x, name, attributes)
