"""The lightweight SwinIR for 2x: 24 layers of 60 channels, on windows of 8 that shift in every second one."""

import itertools

import torch
from torch import Tensor, nn

CHANNELS, HEADS, SIDE, GROUPS, DEPTH = 60, 6, 8, 4, 6
AREA = SIDE * SIDE


def partition(image: Tensor) -> Tensor:
    _, height, width, channels = image.shape
    grid = image.reshape(-1, height // SIDE, SIDE, width // SIDE, SIDE, channels)
    return grid.transpose(2, 3).reshape(-1, AREA, channels)


class Layer(nn.Module):
    def __init__(self, shift: int) -> None:
        super().__init__()
        self.shift = shift
        self.norm, self.qkv, self.back = (
            nn.LayerNorm(CHANNELS),
            nn.Linear(CHANNELS, 3 * CHANNELS),
            nn.Linear(CHANNELS, CHANNELS),
        )
        self.bias = nn.Parameter(torch.randn(HEADS, AREA, AREA))
        self.mlp = nn.Sequential(
            nn.LayerNorm(CHANNELS), nn.Linear(CHANNELS, 2 * CHANNELS), nn.GELU(), nn.Linear(2 * CHANNELS, CHANNELS)
        )

    def mask(self, height: int, width: int) -> Tensor:
        zones, parts = (
            torch.zeros(1, height, width, 1),
            (slice(-SIDE), slice(-SIDE, -self.shift), slice(-self.shift, None)),
        )
        for number, (rows, columns) in enumerate(itertools.product(parts, parts)):
            zones[:, rows, columns, :] = number
        zones = partition(zones)
        gaps = zones - zones.transpose(1, 2)
        return gaps.masked_fill(gaps != 0, -100)[:, None]

    def forward(self, x: Tensor, height: int, width: int) -> Tensor:
        y = self.norm(x).reshape(1, height, width, CHANNELS)
        y = y.roll((-self.shift, -self.shift), (1, 2)) if self.shift else y
        q, k, v = self.qkv(partition(y)).reshape(-1, AREA, 3, HEADS, CHANNELS // HEADS).permute(2, 0, 3, 1, 4)
        scores = q * (CHANNELS / HEADS) ** -0.5 @ k.transpose(2, 3) + self.bias
        scores = scores + self.mask(height, width) if self.shift else scores
        y = self.back((scores.softmax(-1) @ v).transpose(1, 2).reshape(-1, AREA, CHANNELS))
        y = (
            y.reshape(height // SIDE, width // SIDE, SIDE, SIDE, CHANNELS)
            .transpose(1, 2)
            .reshape(1, height, width, CHANNELS)
        )
        x = x + (y.roll((self.shift, self.shift), (1, 2)) if self.shift else y).flatten(1, 2)
        return x + self.mlp(x)


class Group(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(SIDE // 2 * (i % 2)) for i in range(DEPTH))
        self.last = nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1)

    def forward(self, image: Tensor) -> Tensor:
        x = image.flatten(2).transpose(1, 2)
        for layer in self.layers:
            x = layer(x, *image.shape[2:])
        return image + self.last(x.transpose(1, 2).reshape(image.shape))


class SwinUpscaler(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(3, CHANNELS, 3, padding=1)
        self.body = nn.Sequential(*(Group() for _ in range(GROUPS)), nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1))
        self.last = nn.Sequential(nn.Conv2d(CHANNELS, 12, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, x: Tensor) -> Tensor:
        features = self.first(x)
        return self.last(features + self.body(features))
