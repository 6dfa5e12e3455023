"""What a file says is still there after Fovea has read and written it, as the onnx package sees it."""

import os
import subprocess

import fovea
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper


def remark(message, name):
    message.doc_string = f'About {name}: é\0"\n'
    if "metadata_props" in message.DESCRIPTOR.fields_by_name:
        message.metadata_props.add(key="names", value=f"{{0: '{name}'}}")
        message.metadata_props.add(key="empty", value="")
    return message


def value(name, shape, dtype=TensorProto.FLOAT):
    info = remark(helper.make_tensor_value_info(name, dtype, shape), name)
    info.type.denotation = "IMAGE"
    for axis, extent in enumerate(info.type.tensor_type.shape.dim):
        extent.denotation = f"AXIS_{axis}"
    return info


def node(kind, inputs, output, **attributes):
    made = remark(helper.make_node(kind, inputs, [output], f"makes {output}", **attributes), output)
    for attribute in made.attribute:
        remark(attribute, attribute.name)
    return made


def weights(name, array):
    return remark(numpy_helper.from_array(np.float32(array), name), name)


def branch(kind):
    return remark(helper.make_graph([node(kind, ["b"], kind)], f"{kind} branch", [], [value(kind, IMAGE)]), kind)


IMAGE = ["batch", 2, None, 8]


@pytest.fixture
def model():
    nodes = [
        node("Conv", ["x", "w"], "a", group=2),
        node("LeakyRelu", ["a"], "b", alpha=0.5),
        node("If", ["flag"], "y", then_branch=branch("Abs"), else_branch=branch("Neg")),
        node("NonZero", ["b"], "places"),
    ]
    inputs = [value("x", IMAGE), value("flag", [], TensorProto.BOOL)]
    outputs = [value("y", IMAGE), value("places", [4, "found"], TensorProto.INT64)]
    known = [value("a", IMAGE), value("b", IMAGE), value("w", [2, 1, 1, 1])]
    graph = helper.make_graph(nodes, "pets", inputs, outputs, [weights("w", np.full((2, 1, 1, 1), 3))], None, known)
    graph.quantization_annotation.add(tensor_name="a").quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="w")
    made = helper.make_model(remark(graph, "graph"), opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    made.producer_name, made.producer_version, made.domain, made.model_version = "trainer", "7.1", "org.pets", 12
    return remark(made, "model")


def in_order(model):
    """Without what carries no meaning: the order of lists, and an empty domain."""

    def tidy(graph):
        graph.value_info.sort(key=lambda info: info.name)
        graph.node.sort(key=lambda each: each.name)
        for each in graph.node:
            each.ClearField("domain")
            each.attribute.sort(key=lambda attribute: attribute.name)
            for attribute in each.attribute:
                if attribute.HasField("g"):
                    tidy(attribute.g)

    tidy(model.graph)
    return model


def command(*arguments):
    return subprocess.run([os.environ["FOVEA"], *arguments], capture_output=True, text=True)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def optimized(*options):
    done = command("optimize", "in.onnx", "-o", "out.onnx", *options)
    assert done.returncode == 0, done.stderr
    onnx.checker.check_model("out.onnx", full_check=True)
    return onnx.load("out.onnx")


def test_saving_and_optimizing_keep_everything(model):
    onnx.save(model, "in.onnx")
    fovea.load("in.onnx").save("saved.onnx")
    assert str(in_order(onnx.load("saved.onnx"))) == str(in_order(model))
    assert str(in_order(optimized())) == str(model)


def test_new_input_shapes_leave_no_stale_ones(model):
    for info in [*model.graph.input[:1], *model.graph.value_info[:2]]:
        info.type.tensor_type.shape.dim[0].dim_value = 1
    onnx.save(model, "in.onnx")
    again = optimized("--shape", "x=3x2x5x6")
    extents = again.graph.input[0].type.tensor_type.shape.dim
    assert [(extent.dim_value, extent.denotation) for extent in extents] == [
        (n, f"AXIS_{i}") for i, n in enumerate([3, 2, 5, 6])
    ]
    assert {info.doc_string for info in again.graph.value_info} == {info.doc_string for info in model.graph.value_info}
    feeds = {"x": np.ones((3, 2, 5, 6), np.float32), "flag": np.array(True)}
    assert onnxruntime.InferenceSession("out.onnx").run(["y"], feeds)[0].shape == (3, 2, 5, 6)


def test_an_edit_leaves_no_stale_shapes(model):
    for info in [model.graph.input[0], model.graph.value_info[0]]:
        info.type.tensor_type.shape.dim[2].dim_param = "height"
    model.graph.node[0].attribute.append(helper.make_attribute("strides", [2, 1]))  # as an edit would
    onnx.save(model, "in.onnx")
    shaped = {info.name for info in optimized().graph.value_info if info.type.tensor_type.HasField("shape")}
    assert shaped == {"b", "w"}


def test_weights_over_2_gib_replace_their_file_through_a_link(tmp_path):
    size = (1 << 31) + 4096
    model, link, data = (tmp_path / name for name in ["model.onnx", "link.onnx", "model.onnx.data"])
    with data.open("wb") as file:
        file.seek(size - 1)
        file.write(b"\7")
    table = TensorProto(name="table", data_type=TensorProto.UINT8, dims=[size], data_location=TensorProto.EXTERNAL)
    table.external_data.add(key="location", value="model.onnx.data")
    ports = [value("i", [], TensorProto.INT64)], [value("y", [], TensorProto.UINT8)]
    graph = helper.make_graph([node("Gather", ["table", "i"], "y")], "large", *ports, [table])
    model.write_bytes(helper.make_model(graph).SerializeToString())
    link.symlink_to(model.name)
    before = data.stat().st_ino
    fovea.load(link).save(link)
    assert set(tmp_path.iterdir()) == {model, link, data}
    assert link.is_symlink()
    assert data.stat().st_ino != before
    assert fovea.load(link).compile().run({"i": np.array(size - 1)})["y"] == 7
    data.unlink()


def test_a_tiled_file_keeps_the_models_remarks(model):
    del model.graph.node[2:], model.graph.input[1:], model.graph.output[:]
    model.graph.output.append(value("b", IMAGE))
    onnx.save(model, "in.onnx")
    assert command("tile", "in.onnx", "--shape", "x=1x2x8x8", "--tile", "4x4", "-o", "out.onnx").returncode == 0
    again = onnx.load("out.onnx")
    assert again.metadata_props == model.metadata_props
    assert again.graph.output[0].doc_string == model.graph.output[0].doc_string


def test_a_later_opset_is_refused_by_number(model):
    model.opset_import[0].version = 40
    onnx.save(model, "in.onnx")
    with pytest.raises(fovea.Error, match="opset 40"):
        fovea.load("in.onnx")
    done = command("info", "in.onnx")
    assert done.returncode
    assert "opset 40" in done.stderr
