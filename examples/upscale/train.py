"""Trains the demo's 2x upscaler, and writes it with the other files that the demo reads.

Needs torch, onnx, pillow and scikit-image, whose public-domain and CC0 photographs are the data.
"""

import argparse
import itertools
import math
import time
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from PIL import Image
from skimage import data
from torch import Tensor, nn
from torch.nn import functional

TRAINING = "brick camera chelsea coffee coins grass gravel hubble_deep_field immunohistochemistry rocket text"
HELD_OUT = "astronaut"
WIDTHS = (3, 32, 32, 32, 32)
PATCH, BATCH, LEARNING_RATE = 64, 128, 3e-3


class Upscaler(nn.Module):
    """Each pixel gives four: a linear guess, and a correction from a few convolutions."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.ModuleList(nn.Conv2d(a, b, 3, padding=1) for a, b in itertools.pairwise(WIDTHS))
        self.activations = nn.ModuleList(nn.PReLU(width) for width in WIDTHS[1:])
        self.detail = nn.Conv2d(WIDTHS[-1], 12, 3, padding=1)
        self.skip = nn.Conv2d(3, 12, 1)
        with torch.no_grad():
            self.detail.weight *= 0.1
            self.skip.weight[:, :, 0, 0] = torch.eye(3).repeat_interleave(4, dim=0)
            self.skip.bias.zero_()

    def forward(self, image: Tensor) -> Tensor:
        features = image
        for convolution, activation in zip(self.hidden, self.activations, strict=True):
            features = activation(convolution(features))
        return functional.pixel_shuffle(self.detail(features) + self.skip(image), 2)


def photograph(name: str) -> Image.Image:
    return Image.fromarray(getattr(data, name)()).convert("RGB")


def shrunk(image: Image.Image, factor: float) -> Image.Image:
    return image.resize((round(image.width * factor), round(image.height * factor)), Image.Resampling.BICUBIC)


def as_tensor(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(image)).permute(2, 0, 1)[None] / 255


def cut_patches(stride: int) -> Tensor:
    """Patches of every training photograph at three sizes. Smaller ones are sharper, and lose JPEG's blocks."""
    patches = []
    for name, factor in itertools.product(TRAINING.split(), (1, 0.75, 0.5)):
        windows = as_tensor(shrunk(photograph(name), factor))[0].unfold(1, PATCH, stride).unfold(2, PATCH, stride)
        patches.append(windows.permute(1, 2, 0, 3, 4).flatten(0, 1))
    return torch.cat(patches)


def draw_batch(patches: Tensor, step: int) -> tuple[Tensor, Tensor]:
    """Small and large versions of random patches, turned, mirrored and recoloured."""
    large = patches[torch.randint(len(patches), (BATCH,), device=patches.device)].rot90(step % 4, (2, 3))
    large = (large.flip(3) if step // 4 % 2 else large).roll(step % 3, 1)
    small = functional.interpolate(large, scale_factor=0.5, mode="bicubic", antialias=True)
    return (small.clamp(0, 1) * 255).round() / 255, large


def train(model: Upscaler, patches: Tensor, seconds: float) -> None:
    optimiser = torch.optim.Adam(model.parameters(), betas=(0.9, 0.99), fused=True)
    start, step = time.monotonic(), 0
    while (done := (time.monotonic() - start) / seconds) < 1:
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(1, (step + 1) / 200) * math.cos(done * math.pi / 2) ** 2
        small, large = draw_batch(patches, step)
        optimiser.zero_grad()
        functional.l1_loss(model(small), large).backward()
        optimiser.step()
        step += 1
    print(f"{step} steps on {len(patches)} patches")


def save(path: Path, nodes: list[onnx.NodeProto], weights: dict[str, Tensor]) -> None:
    graph = helper.make_graph(
        nodes,
        path.stem,
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, "height", "width"])],
        [helper.make_tensor_value_info("upscaled", onnx.TensorProto.FLOAT, [1, 3, "new_height", "new_width"])],
        [numpy_helper.from_array(values.numpy(), name) for name, values in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, path)


def save_upscaler(path: Path, model: Upscaler) -> None:
    def convolution(name: str, source: str, padding: int) -> onnx.NodeProto:
        return helper.make_node("Conv", [source, f"{name}.weight", f"{name}.bias"], [name], name, pads=[padding] * 4)

    weights, nodes, features = model.state_dict(), [], "image"
    for index in range(len(model.hidden)):
        nodes.append(convolution(f"hidden.{index}", features, 1))
        features = f"activations.{index}"
        weights[f"{features}.weight"] = weights[f"{features}.weight"][:, None, None]
        nodes.append(helper.make_node("PRelu", [f"hidden.{index}", f"{features}.weight"], [features], features))
    nodes += [
        convolution("detail", features, 1),
        convolution("skip", "image", 0),
        helper.make_node("Add", ["detail", "skip"], ["sum"], "sum"),
        helper.make_node("DepthToSpace", ["sum"], ["upscaled"], "shuffle", blocksize=2, mode="CRD"),
    ]
    save(path, nodes, weights)


def psnr(image: Tensor, truth: Tensor) -> float:
    return -10 * math.log10(functional.mse_loss((image.clamp(0, 1) * 255).round() / 255, truth))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=45, help="of training")
    parser.add_argument("--stride", type=int, default=16, help="between training patches")
    parser.add_argument("--folder", type=Path, default=Path(__file__).parent, help="to write in")
    args = parser.parse_args()

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = Upscaler().to(device)
    train(model, cut_patches(args.stride).to(device), args.seconds)
    save_upscaler(args.folder / "upscaler.onnx", model.cpu())
    resize = helper.make_node("Resize", ["image", "", "scales"], ["upscaled"], "resize", mode="cubic")
    save(args.folder / "bicubic.onnx", [resize], {"scales": torch.tensor([1.0, 1, 2, 2])})

    large = photograph(HELD_OUT)
    small = shrunk(large, 0.5)
    large.save(args.folder / f"{HELD_OUT}.png", optimize=True)
    small.save(args.folder / f"{HELD_OUT}_half.png", optimize=True)
    bicubic = functional.interpolate(as_tensor(small), scale_factor=2, mode="bicubic")
    scores = [psnr(result, as_tensor(large)) for result in (model(as_tensor(small)).detach(), bicubic)]
    print(f"PSNR on {HELD_OUT}: {scores[0]:.2f} dB, bicubic {scores[1]:.2f} dB")


if __name__ == "__main__":
    main()
