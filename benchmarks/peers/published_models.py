"""Writes one published model as FOLDER/model.onnx, with inputs that all differ: published_models.py NAME FOLDER.

The voices and MiniLM come from the Hugging Face hub. The detectors are torchvision's, with seeded weights but for the
ResNet-50. KOKORO_VOICE may name a voice file of your own, to take in place of the hub's `af_heart.bin`."""

import json
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download

Inputs = dict[str, np.ndarray]
INPUT_COUNT = 6
# As eSpeak NG has them. Despite its name, Piper's voice was trained on those of British English.
BRITISH = "ðə kwˈɪk bɹˈaʊn fˈɒks dʒˈʌmps ˌəʊvə ðə lˈeɪzi dˈɒɡ and ɹˈʌnz ɐwˈeɪ."  # noqa: RUF001
AMERICAN = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ ænd ɹˈʌnz ɐwˈeɪ."  # noqa: RUF001
NOISE_VALUES = 1 << 20
PIPER, PIPER_VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
RESNET = "timm/resnet50.a1_in1k"


def sentences(phonemes: str, shortest: int) -> Iterator[str]:
    return (phonemes[: shortest + 2 * i] for i in range(INPUT_COUNT))


def fix_noise(model: onnx.ModelProto) -> onnx.ModelProto:
    """Each random operator takes the start of a stored table instead, so that both engines draw the same."""
    random, graph, nodes = np.random.default_rng(0), model.graph, []
    for node in graph.node:
        if node.op_type not in ("RandomNormalLike", "RandomUniformLike"):
            nodes.append(node)
            continue
        draw = random.standard_normal if node.op_type == "RandomNormalLike" else random.random
        table, zero, shape, count, drawn = (f"{node.output[0]}/{part}" for part in range(5))
        graph.initializer.append(onnx.numpy_helper.from_array(draw(NOISE_VALUES, np.float32), table))
        graph.initializer.append(onnx.numpy_helper.from_array(np.zeros(1, np.int64), zero))
        nodes += [
            onnx.helper.make_node("Shape", node.input, [shape]),
            onnx.helper.make_node("ReduceProd", [shape], [count]),
            onnx.helper.make_node("Slice", [table, zero, count], [drawn]),
            onnx.helper.make_node("Reshape", [drawn, shape], node.output),
        ]
    graph.ClearField("node")
    graph.node.extend(nodes)
    return model


def piper_inputs(phonemes: str) -> Inputs:
    config = json.loads(Path(hf_hub_download(PIPER, f"{PIPER_VOICE}.json")).read_text())
    table = config["phoneme_id_map"]
    ids = [number for phoneme in f"^{phonemes}" for number in table[phoneme] + table["_"]] + table["$"]
    scales = np.array([config["inference"][key] for key in ("noise_scale", "length_scale", "noise_w")], np.float32)
    return {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales}


def piper(path: Path) -> Iterator[Inputs]:
    """Its vocoder magnifies the rounding errors of its input some thirty times. So that input is an output too, and
    the vocoder is also saved alone, for ONNX Runtime to go on from what Fovea gave its own."""
    model = fix_noise(onnx.load(hf_hub_download(PIPER, PIPER_VOICE)))
    latent = next(node for node in model.graph.node if node.name == "/dec/conv_pre/Conv").input[0]
    model.graph.output.append(onnx.helper.make_tensor_value_info(latent, onnx.TensorProto.FLOAT, [None] * 3))
    onnx.save(model, path)
    onnx.save(onnx.utils.Extractor(model).extract_model([latent], ["output"]), path.with_name("tail.onnx"))
    return map(piper_inputs, sentences(BRITISH, 52))


def pin_spectrum(model: onnx.ModelProto, join: onnx.NodeProto) -> onnx.ModelProto:
    """Kokoro's decoder reads the phases of a spectrum whose bins are mostly empty, so rounding decides them: ONNX
    Runtime's own results differ by 90% with and without its optimiser. Here the decoder takes that spectrum as an
    input. Of the one that the model computes, the real parts, which are stable, become an output."""
    graph = model.graph
    for node in graph.node:
        node.input[:] = ["spectrum" if name == join.output[0] else name for name in node.input]
    graph.node.append(onnx.helper.make_node("Cos", join.input[1:], ["cosines"]))
    graph.node.append(onnx.helper.make_node("Mul", [join.input[0], "cosines"], ["real_parts"]))
    graph.input.append(onnx.helper.make_tensor_value_info("spectrum", onnx.TensorProto.FLOAT, [1, "bins", "frames"]))
    graph.output.add(name="real_parts")
    return model


def kokoro_inputs(phonemes: str) -> Inputs:
    """A voice has a style for each number of phonemes."""
    table = json.loads(Path(hf_hub_download(KOKORO, "tokenizer.json")).read_text())["model"]["vocab"]
    voice = np.fromfile(os.environ.get("KOKORO_VOICE") or hf_hub_download(KOKORO, "voices/af_heart.bin"), np.float32)
    return {
        "input_ids": np.array([[0, *(table[phoneme] for phoneme in phonemes), 0]]),
        "style": voice.reshape(-1, 1, 256)[len(phonemes) - 1],
        "speed": np.ones(1, np.float32),
    }


def kokoro(path: Path) -> Iterator[Inputs]:
    model = fix_noise(onnx.load(hf_hub_download(KOKORO, "onnx/model.onnx")))
    join = next(node for node in model.graph.node if node.name.endswith("generator/Concat_3"))
    model.graph.output.add(name=join.output[0])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    model.graph.output.pop()
    onnx.save(pin_spectrum(model, join), path)
    for inputs in map(kokoro_inputs, sentences(AMERICAN, 22)):
        yield inputs | {"spectrum": session.run(join.output[:], inputs)[0]}


def photographs() -> Iterator[np.ndarray]:
    from skimage import data, transform

    for image in (data.astronaut(), data.chelsea(), data.coffee(), data.rocket()):
        planes = transform.resize(image, (480, 640)).transpose(2, 0, 1).astype(np.float32)
        yield from (planes, planes[:, :, ::-1].copy())


def train_a_little(network: Any, images: list[Any], head: Any, spread: float) -> None:
    """Untrained, a detector's activations fade and all its scores tie. So new norms take the statistics of the images,
    and its last layers are scaled until the logits have that spread, with background the likeliest class."""
    import torch

    def standardise(layer: Any, _: Any, logits: Any) -> None:
        layer.weight *= spread / logits.std()
        layer.bias.view(-1, 91)[:, 0] = 3.5 * spread

    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d) and not layer.num_batches_tracked:
            layer.train().momentum = None
    hooks = [layer.register_forward_hook(standardise) for layer in head]
    with torch.no_grad():
        network(images)
    for hook in hooks:
        hook.remove()


def detector(name: str, path: Path) -> Iterator[Inputs]:
    import torch
    import torchvision
    from safetensors.torch import load_file

    torch.manual_seed(0)
    network = torchvision.models.get_model(name, weights=None, weights_backbone=None).eval()
    if "resnet" in name:  # seeded, each of its four stages would triple the rounding errors
        weights = load_file(hf_hub_download(RESNET, "model.safetensors"))
        network.backbone.body.load_state_dict({key: weights[key] for key in network.backbone.body.state_dict()})
    images = [torch.from_numpy(image) for image in photographs()]
    if name.startswith("ssd"):
        head = [branch[-1] for branch in network.head.classification_head.module_list]
    else:
        head = [network.roi_heads.box_predictor.cls_score]
    train_a_little(network, images[:: 4 if "resnet" in name else 1], head, spread=2)
    outputs = ["boxes", "scores", "labels"] if name.startswith("ssd") else ["boxes", "labels", "scores"]
    torch.onnx.export(network.eval(), (images[:1],), path, input_names=["image"], output_names=outputs, dynamo=False)
    return ({"image": image.numpy()} for image in images[:INPUT_COUNT])


def optimise(model: Path, path: Path) -> None:
    from onnxruntime.transformers import optimizer

    optimizer.optimize_model(str(model), "bert", num_heads=12, hidden_size=384).save_model_to_file(str(path))


def quantise(model: Path, path: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantiser = MatMulNBitsQuantizer(onnx.load(model), block_size=32, is_symmetric=True)
    quantiser.process()
    onnx.save(quantiser.model.model, path)


def minilm(convert: Callable[[Path, Path], None], path: Path) -> Iterator[Inputs]:
    convert(Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")), path)
    for length in range(128, 102, -1):  # runs this short need more for a steady median
        ids = np.random.default_rng(length).integers(1000, 30000, (1, length))
        yield {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


MODELS: dict[str, Callable[[Path], Iterator[Inputs]]] = {
    "piper": piper,
    "kokoro": kokoro,
    "ssdlite": partial(detector, "ssdlite320_mobilenet_v3_large"),
    "faster_rcnn_mobilenet": partial(detector, "fasterrcnn_mobilenet_v3_large_320_fpn"),
    "faster_rcnn_resnet50": partial(detector, "fasterrcnn_resnet50_fpn"),
    "minilm_optimised": partial(minilm, optimise),
    "minilm_4bit": partial(minilm, quantise),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    for number, inputs in enumerate(MODELS[sys.argv[1]](folder / "model.onnx")):
        np.savez(folder / f"inputs{number}.npz", allow_pickle=False, **inputs)
