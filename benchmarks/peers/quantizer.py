"""How often a quantised classifier gives the float one's top class: Fovea's quantiser beside ONNX Runtime's.

The networks are timm's pretrained ones, from Hugging Face. The images are seeded crops of the photographs that come
with scikit-image and scikit-learn, or of those in --photographs; no photograph serves both to calibrate and to test.
Every model runs in ONNX Runtime, with exact 8-bit sums. Needs torch, timm, scikit-image and scikit-learn.
"""

import argparse
import logging
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fovea
import numpy as np
import onnxruntime as ort
import skimage.data
import sklearn.datasets
import timm
import torch
from numpy.typing import NDArray
from onnxruntime import quantization
from PIL import Image

NETWORKS = ["resnet18.a1_in1k", "mobilenetv2_100.ra_in1k"]
SKIMAGE = """astronaut.png brick.png camera.png chelsea.png coffee.png coins.png grass.png gravel.png
hubble_deep_field.jpg ihc.png moon.png motorcycle_left.png retina.jpg rocket.jpg clock_motion.png"""
MEAN, DEVIATION, SIDE = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225], 224
Floats = NDArray[np.float32]


def photographs(folder: Path | None) -> list[Image.Image]:
    if folder:
        return [Image.open(path).convert("RGB") for path in sorted(folder.iterdir())]
    own = [Image.open(Path(skimage.data.data_dir, name)).convert("RGB") for name in SKIMAGE.split()]
    return own + [Image.fromarray(pixels) for pixels in sklearn.datasets.load_sample_images().images]


def crops(images: list[Image.Image], count: int) -> Iterator[Floats]:
    random = np.random.default_rng(0)
    for index in range(count):
        image = images[index % len(images)]
        side = int(min(image.size) * random.uniform(0.4, 1))
        left, top = (int(random.integers(extent - side + 1)) for extent in image.size)
        pixels = np.asarray(image.resize((SIDE, SIDE), box=(left, top, left + side, top + side))) / 255
        yield ((pixels[:, :: random.choice([1, -1])] - MEAN) / DEVIATION).transpose(2, 0, 1).astype(np.float32)


def export(name: str, path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        model, x = timm.create_model(name, pretrained=True).eval(), torch.zeros(1, 3, SIDE, SIDE)
        torch.onnx.export(model, (x,), path, input_names=["x"], dynamo=False, opset_version=17)


def logits(path: Path, images: Floats, threads: int) -> Floats:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = ort.InferenceSession(path, options)
    return np.concatenate([session.run(None, {"x": x[None]})[0] for x in images])


def quantize_with_peer(model: Path, samples: Floats, target: Path, method: str) -> None:
    """Its defaults, which are QDQ and int8, with a scale for each channel."""
    feeds = iter({"x": x[None]} for x in samples)
    reader = type("Reader", (quantization.CalibrationDataReader,), {"get_next": lambda _: next(feeds, None)})()
    quantization.quantize_static(
        model, target, reader, per_channel=True, calibrate_method=quantization.CalibrationMethod[method]
    )


def compare(name: str, samples: Floats, images: Floats, args: argparse.Namespace, folder: Path) -> bool:
    model, target = folder / "float.onnx", folder / "int8.onnx"
    export(name, model)
    want = logits(model, images, args.threads)

    def score(label: str) -> float:
        got = logits(target, images, args.threads)
        agreement, error = np.mean(got.argmax(1) == want.argmax(1)), np.linalg.norm(got - want) / np.linalg.norm(want)
        print(f"| {name} | {label} | {agreement:.1%} | {error:.1%} |", flush=True)
        return float(agreement)

    ours: dict[str, dict[str, Any]] = {"Fovea": {}}
    theirs = {"ONNX Runtime": "MinMax"}
    if args.all:
        ours |= {
            "`--calibration minmax`": {"calibration": "minmax"},
            "`--calibration percentile`": {"calibration": "percentile"},
            "`--no-equalization`": {"equalization": False},
            "`--no-bias-correction`": {"bias_correction": False},
            "`--float-worst 3`": {"float_worst": 3},
        }
        theirs["ONNX Runtime, by percentile"] = "Percentile"
    scores = {}
    for label, keywords in ours.items():
        fovea.quantize(fovea.load(model), samples, threads=args.threads, **keywords).graph.save(target)
        scores[label] = score(label)
    for label, method in theirs.items():
        quantize_with_peer(model, samples, target, method)
        scores[label] = score(label)
    return scores["Fovea"] >= max(scores[label] for label in theirs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=NETWORKS, help="timm's names")
    parser.add_argument("--photographs", type=Path, help="a folder")
    parser.add_argument("--samples", type=int, default=32, help="crops to calibrate on")
    parser.add_argument("--images", type=int, default=400, help="crops to test on")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--all", action="store_true", help="also other settings of both quantisers")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    ort.set_default_logger_severity(3)
    images = photographs(args.photographs)
    samples, tests = np.stack([*crops(images[::2], args.samples)]), np.stack([*crops(images[1::2], args.images)])
    print("| Network | Quantiser | Same top class | Error of the logits |\n|---|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        level = [compare(name, samples, tests, args, Path(folder)) for name in args.networks]
    return int(not all(level))


if __name__ == "__main__":
    raise SystemExit(main())
