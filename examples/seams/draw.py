"""Tiles a network that has instance normalisation in two ways, and draws the results side by side.

The usual way runs the model on each tile with a guessed overlap, and crops the overlap off. Both ways are compared with
an untiled run in ONNX Runtime. Needs fovea, onnxruntime and pillow.
"""

import argparse
import itertools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import fovea
import numpy as np
import onnxruntime
from fovea import layers, ops
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

Planes: TypeAlias = NDArray[np.float32]  # 1 x channels x height x width, with white at 1

PHOTOGRAPH = Path(__file__).resolve().parents[1] / "upscale/astronaut.png"
TILE, OVERLAP = 128, 32  # the convolutions reach only 2 pixels
CHANNELS = 48
PANEL, CAPTION, GAP = 400, 52, 10


def build_network(image: Planes) -> fovea.Graph:
    """Two seeded, normalised convolutions, and a third that is fitted by least squares to give the image back."""
    graph = fovea.Graph()
    x = graph.input("image", [1, 3, None, None])
    for _ in range(2):
        x = ops.Relu(layers.instance_norm(layers.conv(x, CHANNELS, kernel_shape=[3, 3], pads=[1] * 4)))
    graph.output("features", x)
    graph.fill(seed=1)

    features = graph.compile().run(image)["features"][0, :, ::3, ::3].reshape(CHANNELS, -1)
    terms = np.vstack([features, np.ones_like(features[:1])]).T.astype(np.float64)
    fitted = np.linalg.lstsq(terms, image[0, :, ::3, ::3].reshape(3, -1).T, rcond=None)[0].astype(np.float32)
    graph.remove_output("features")
    graph.output("result", ops.Conv(x, fitted[:-1].T[:, :, None, None], fitted[-1]))
    return graph


def in_onnx_runtime(graph: fovea.Graph) -> Callable[[Planes], Planes]:
    with tempfile.TemporaryDirectory() as folder:
        graph.save(Path(folder, "model.onnx"))
        session = onnxruntime.InferenceSession(Path(folder, "model.onnx"))
    return lambda image: session.run(None, {"image": image})[0]


def tile_by_guess(run: Callable[[Planes], Planes], image: Planes) -> Planes:
    result = np.empty_like(image)
    for top, left in itertools.product(*(range(0, extent, TILE) for extent in image.shape[2:])):
        above, before = min(top, OVERLAP), min(left, OVERLAP)
        tile = run(image[..., top - above : top + TILE + OVERLAP, left - before : left + TILE + OVERLAP])
        result[..., top : top + TILE, left : left + TILE] = tile[..., above : above + TILE, before : before + TILE]
    return result


def draw(panels: list[tuple[str, Planes]], path: Path) -> None:
    sheet = Image.new("RGB", (len(panels) * (PANEL + GAP) - GAP, PANEL + CAPTION), "white")
    for index, (caption, planes) in enumerate(panels):
        pixels = (planes[0].transpose(1, 2, 0).clip(0, 1) * 255).round().astype(np.uint8)
        left = index * (PANEL + GAP)
        sheet.paste(Image.fromarray(pixels).resize((PANEL, PANEL), Image.Resampling.LANCZOS), (left, 0))
        ImageDraw.Draw(sheet).text((left + 4, PANEL + 6), caption, "black", ImageFont.load_default(16))
    sheet.save(path, quality=80, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path, help="the file to write")
    picture = parser.parse_args().picture

    image = np.asarray(Image.open(PHOTOGRAPH), np.float32).transpose(2, 0, 1)[None].copy() / np.float32(255)
    graph = build_network(image)
    run = in_onnx_runtime(graph)
    untiled = run(image)
    results = {
        f"Tiles of {TILE} with a guessed overlap of {OVERLAP}": tile_by_guess(run, image),
        f"Fovea, in tiles of {TILE}": graph.compile(tile=(TILE, TILE)).run(image)["result"],
    }
    panels = []
    for title, result in results.items():
        error = np.abs(result - untiled).max()
        print(f"{title}: {error:.2g}")
        panels.append((f"{title}\nLargest error: {error:.2g}, where white is 1", result))
    draw(panels, picture)


if __name__ == "__main__":
    main()
