"""Writes one benchmark model, with seeded weights, an input and the expected output: models.py NAME FOLDER."""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from engines import load_onnxruntime
from onnxruntime import quantization
from torch import Tensor, nn
from torchvision import models


def upscaler() -> nn.Module:
    """Seventeen 3x3 convolutions to 64 channels and a 4x pixel shuffle, as in the compact Real-ESRGAN."""
    network, channels = nn.Sequential(), 3
    for _ in range(17):
        network.extend([nn.Conv2d(channels, 64, 3, padding=1), nn.PReLU(64)])
        channels = 64
    return network.extend([nn.Conv2d(64, 3 * 4 * 4, 3, padding=1), nn.PixelShuffle(4)])


def convolve_twice(axes: int, inputs: int, outputs: int) -> nn.Module:
    conv = getattr(nn, f"Conv{axes}d")
    return nn.Sequential(
        conv(inputs, outputs, 3, padding=1), nn.ReLU(), conv(outputs, outputs, 3, padding=1), nn.ReLU()
    )


class Level(nn.Module):
    """One level of a U-Net, with all those below it."""

    def __init__(self, axes: int, inputs: int, width: int, below: int) -> None:
        super().__init__()
        self.encode = convolve_twice(axes, inputs, width)
        self.descend = nn.Sequential(
            getattr(nn, f"MaxPool{axes}d")(2),
            Level(axes, width, 2 * width, below - 1) if below > 1 else convolve_twice(axes, width, 2 * width),
            getattr(nn, f"ConvTranspose{axes}d")(2 * width, width, 2, stride=2),
        )
        self.decode = convolve_twice(axes, 2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        skip = self.encode(x)
        result: Tensor = self.decode(torch.cat([skip, self.descend(skip)], dim=1))
        return result


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.LSTM(256, 256, num_layers=2, bidirectional=True)

    def forward(self, x: Tensor) -> Tensor:
        sequence: Tensor = self.layers(x)[0]
        return sequence


def encoder() -> nn.Module:
    """Six transformer layers with the sizes of MiniLM."""
    layers = (nn.TransformerEncoderLayer(384, 12, 4 * 384, activation="gelu", batch_first=True) for _ in range(6))
    return nn.Sequential(*layers)


PHOTOGRAPH = (1, 3, 224, 224)
MODELS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "upscaler": (upscaler, (1, 3, 270, 480)),
    "unet": (lambda: nn.Sequential(Level(2, 3, 32, 3), nn.Conv2d(32, 2, 1)), (1, 3, 512, 512)),
    "unet_3d": (lambda: nn.Sequential(Level(3, 1, 16, 3), nn.Conv3d(16, 2, 1)), (1, 1, 64, 64, 64)),
    "resnet50": (models.resnet50, PHOTOGRAPH),
    "resnet50_int8": (models.resnet50, PHOTOGRAPH),
    "mobilenet_v2": (models.mobilenet_v2, PHOTOGRAPH),
    "mobilenet_v2_int8": (models.mobilenet_v2, PHOTOGRAPH),
    "resnext50": (models.resnext50_32x4d, PHOTOGRAPH),
    "regnet_y_400mf": (models.regnet_y_400mf, PHOTOGRAPH),
    "densenet121": (models.densenet121, PHOTOGRAPH),
    "efficientnet_b0": (models.efficientnet_b0, PHOTOGRAPH),
    "convnext_tiny": (lambda: models.convnext_tiny(layer_scale=0.5), PHOTOGRAPH),
    "encoder": (encoder, (1, 128, 384)),
    "lstm": (Lstm, (200, 1, 256)),
    "gemm": (lambda: nn.Linear(2048, 2048), (2048, 2048)),
}


def keep_signal(layer: nn.Module) -> None:
    """With the default weights the input fades out of a deep network, and a wrong result would pass the check."""
    if isinstance(layer, nn.Conv2d | nn.Conv3d):
        nn.init.kaiming_normal_(layer.weight)
    elif isinstance(layer, nn.BatchNorm2d):
        nn.init.uniform_(layer.weight, 0.5, 1)
        nn.init.uniform_(layer.bias, -0.2, 0.2)


def quantize(path: Path, x: np.ndarray) -> None:
    """To quantise and dequantise pairs, with unsigned activations and signed weights scaled by channel."""
    batches = iter([{"x": x}])

    class Calibration:
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(batches, None)

    quantization.quantize_static(
        path, path, Calibration(), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )


def export(model: nn.Module, x: Tensor, path: Path, dynamic_axes: dict[str, dict[int, str]] | None = None) -> None:
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model, (x,), path, input_names=["x"], dynamic_axes=dynamic_axes, opset_version=17, dynamo=False
        )


def write(name: str, folder: Path) -> None:
    torch.manual_seed(1)
    make, shape = MODELS[name]
    model, x, path = make().apply(keep_signal).eval(), torch.randn(shape), folder / "model.onnx"
    export(model, x, path)
    if name.endswith("int8"):
        quantize(path, x.numpy())
    np.save(folder / "input.npy", x.numpy())
    np.save(folder / "expected.npy", load_onnxruntime(folder, 0)()(x.numpy()))


if __name__ == "__main__":
    write(sys.argv[1], Path(sys.argv[2]))
