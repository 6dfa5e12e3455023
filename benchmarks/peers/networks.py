"""Architectures beyond those of models.py, each with its usual input, for gpu_defaults.py."""

from collections.abc import Callable

import torch
from models import PHOTOGRAPH
from torch import Tensor, nn
from torchvision import models


class Dense(nn.Module):
    """A block of ESRGAN, in which each layer reads all before it."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Conv2d(64 + 32 * i, 32, 3, padding=1) for i in range(4))
        self.last = nn.Conv2d(192, 64, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        seen = [x]
        for layer in self.layers:
            seen.append(nn.functional.leaky_relu(layer(torch.cat(seen, 1)), 0.2))
        return x + 0.2 * self.last(torch.cat(seen, 1))


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + 0.3 * super().forward(x)


def dense_upscaler() -> nn.Module:
    return nn.Sequential(nn.Conv2d(3, 64, 3, padding=1), *(Dense() for _ in range(6)), nn.Conv2d(64, 3, 3, padding=1))


def vae_decoder() -> nn.Module:
    def block(width: int) -> nn.Module:
        layers = ((nn.GroupNorm(32, width), nn.SiLU(), nn.Conv2d(width, width, 3, padding=1)) for _ in range(2))
        return Residual(*(layer for triple in layers for layer in triple))

    def level(width: int) -> nn.Module:
        return nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(2 * width, width, 3, padding=1), block(width))

    return nn.Sequential(
        nn.Conv2d(4, 256, 3, padding=1), block(256), level(128), level(64), nn.Conv2d(64, 3, 3, padding=1)
    )


def vocoder() -> nn.Module:
    def level(width: int, factor: int) -> nn.Module:
        windows = [(taps, gap) for taps in (3, 7, 11) for gap in (1, 5)]
        blocks = (Residual(nn.LeakyReLU(0.1), nn.Conv1d(width, width, k, 1, k // 2 * gap, gap)) for k, gap in windows)
        return nn.Sequential(nn.ConvTranspose1d(2 * width, width, 2 * factor, factor, factor // 2), *blocks)

    return nn.Sequential(
        nn.Conv1d(80, 256, 7, padding=3), level(128, 8), level(64, 8), level(32, 4), nn.Conv1d(32, 1, 7, padding=3)
    )


def volume() -> nn.Module:
    def block(given: int, made: int, stride: int = 1) -> nn.Module:
        return nn.Sequential(nn.Conv3d(given, made, 3, stride, 1), nn.InstanceNorm3d(made, affine=True), nn.LeakyReLU())

    down = [block(1, 32), block(32, 32), block(32, 64, 2), block(64, 64)]
    return nn.Sequential(*down, nn.ConvTranspose3d(64, 32, 2, 2), block(32, 32), nn.Conv3d(32, 3, 1))


class DeepLab(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.net = models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)

    def forward(self, x: Tensor) -> Tensor:
        return self.net(x)["out"]


def vit_small() -> nn.Module:
    model = models.VisionTransformer(224, 16, 12, 6, 384, 1536)
    nn.init.normal_(model.heads.head.weight)  # it starts as zeros
    return model


NETWORKS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "dense_upscaler": (dense_upscaler, (1, 3, 128, 128)),
    "vae_decoder": (vae_decoder, (1, 4, 48, 48)),
    "vocoder": (vocoder, (1, 80, 200)),
    "volume": (volume, (1, 1, 48, 64, 64)),
    "deeplab": (DeepLab, (1, 3, 513, 513)),
    "shufflenet": (models.shufflenet_v2_x1_0, PHOTOGRAPH),
    "resnet18_batch16": (models.resnet18, (16, 3, 224, 224)),
    "vit_small": (vit_small, PHOTOGRAPH),
    "swin_tiny": (models.swin_t, PHOTOGRAPH),
}
