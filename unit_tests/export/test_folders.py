"""What is written, what is refused, and who may bring kernels."""

import os
import re
from pathlib import Path

import fovea
import numpy as np
import pytest
from exporting import FOVEA, STRICT, Net, classifier, execute, export, refusal, self_test

FILES = ["CMakeLists.txt", "{}.c", "{}.h", "{}_kernels.c", "{}_kernels.h", "{}_weights.h", "self_test.c"]


def files():
    return sorted(path.name for path in Path("c").iterdir())


def perceptron(name=None, input_name="x"):
    net = Net()
    hidden = net.op("Relu", net.dense(net.input(2, 6, name=input_name), 6, 5))
    net.op("Gemm", hidden, np.float32(np.arange(15).reshape(3, 5) + 0.25), transB=1, name=name)
    net.save(net.nodes[-1].output[0])


def test_only_the_kernels_used_are_written_and_the_self_test_can_fail():
    perceptron()
    assert export()["weight_bytes"] == 4 * (30 + 5 + 15)
    assert files() == sorted(name.format("model") for name in FILES)
    defined = re.findall(r"^\w+ (model_\w+)\(", Path("c/model_kernels.c").read_text(), re.MULTILINE)
    assert sorted(defined) == ["model_clip", "model_conv"]
    weights = Path("c/model_weights.h")
    weights.write_text(weights.read_text().replace(".25f", ".75f"))
    assert self_test(code=1)[2] == 6


def test_names_stay_text_and_two_models_link_together():
    name = '*/\n#error no\n/* \\\n??/\n" %s%n $x0 \x01\x02 model_run é'
    perceptron(name, input_name=name + "\\")
    export("--name", "model_a")
    assert "add_library(model_a STATIC model_a.c model_a_kernels.c)" in Path("c/CMakeLists.txt").read_text()
    export("--name", "Second_2")
    assert {name.format("Second_2") for name in FILES} < set(files())
    assert "SECOND_2_ARENA_BYTES" in Path("c/Second_2.h").read_text()
    assert r"%s%n $x0 \x01\x02 model_run \xc3\xa9'" in Path("c/model_a.c").read_text()
    execute("cc", *STRICT, "-trigraphs", *Path("c").glob("*.c"), "-o", "both")
    execute("./both")


def test_a_vendors_kernel_takes_the_nodes_that_it_accepts():
    perceptron()
    export(env=os.environ | {"FOVEA_PLUGIN_PATH": os.environ["VENDOR_PLUGINS"]})
    assert re.findall(r"^ +(model_\w+)", Path("c/model.c").read_text(), re.MULTILINE) == [
        "model_conv",
        "model_vendor_dense",
    ]
    assert self_test()[2] == 0


def test_a_node_without_a_kernel_is_refused():
    net = Net()
    net.save(net.op("Atanh", net.input(4), name="odd one"))
    assert re.search("Atanh 'odd one'.* no kernel", refusal())


def test_open_shapes_are_refused():
    net = Net()
    net.save(net.conv(net.input("n", 3, "h", 8, name="image"), 3, 2))
    assert "'image' is ?x3x?x8: give its shape with --shape" in refusal()
    assert "'image'" in refusal("--stream")
    with pytest.raises(fovea.InvalidError, match="fixed shapes, and input 'image'"):
        fovea.export(fovea.load("model.onnx"), "new")
    np.save("x.npy", np.full((1, 3, 5, 8), 0.375, np.float32))
    export("-i", "x.npy")
    assert Path("c/self_test.c").read_text().count("0.375f") == 3 * 5 * 8
    net.save(net.op("NonZero", "image", name="where"))
    assert "'where" in refusal("--shape", "1x3x8x8")


def test_a_small_budget_and_what_cannot_stream_are_refused():
    classifier(np.int8)
    assert re.search(
        r"budget of 100 bytes is too small: the least that would do is \d+K .* '\w+'", refusal("--memory", "100")
    )
    assert re.search("GlobalAveragePool.* cannot be streamed", refusal("--stream"))
    assert "reads them twice" in refusal("--rows", "--axis", "3", "--memory", "6K")
    net = Net()
    net.save(net.conv(net.input(1, 3, "time"), 3, 4, (5,), strides=[4], name="wide"))
    assert "a multiple of 4, not of 6" in refusal("--stream", "--chunk", "6")
    assert "the stream needs" in refusal("--stream", "--memory", "10")


def test_bad_names_and_folders_are_refused():
    perceptron()
    for name in "2fast", "a-b", "../up", "math":
        assert f"the name '{name}'" in refusal("--name", name)
    assert "--chunk needs --stream" in refusal("--chunk", "2", code=2)
    Path("c/self_test.c").mkdir(parents=True)
    assert "c/self_test.c" in execute(FOVEA, "export", "model.onnx", "-o", "c", code=1).stderr
    assert files() == ["self_test.c"]


def test_python_records_a_sample_and_lists_no_other_backend():
    perceptron()
    graph, backends = fovea.load("model.onnx"), fovea.backends()
    report = fovea.export(graph, "c", memory="1K", name="tiny", sample=np.full((2, 6), 0.375, np.float32))
    assert f"TINY_ARENA_BYTES {report.arena_bytes}\n" in Path("c/tiny.h").read_text()
    assert Path("c/self_test.c").read_text().count("0.375f") == 12
    assert fovea.backends() == backends
    with pytest.raises(fovea.InvalidError, match="the sample of input 'x' is float32 1x6, not float32 2x6"):
        fovea.export(graph, "new", sample={"x": np.zeros((1, 6), np.float32)})
    assert not Path("new").exists()
