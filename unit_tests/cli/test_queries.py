"""The commands that describe, time and rewrite models."""

import subprocess
from xml.etree import ElementTree

import onnx
from driver import assert_close, call, convolutions, expected, node, noise, report, save_model, saved
from onnx import helper

SHAPE = [1, 3, 20, 30]


def test_info_lists_nodes():
    result = report("info", convolutions(SHAPE))
    first, _, last = result["nodes"]
    assert (first["op"], first["shape"], first["parameters"]) == ("Conv", [1, 8, 20, 30], 216)
    assert first["arithmetic"] == 2 * 216 * 20 * 30
    assert (first["attributes"]["pads"], first["attributes"]["auto_pad"]) == ([1, 1, 1, 1], "NOTSET")
    assert (first["field"], last["field"]) == ([3, 3], [5, 5])
    assert result["parameters"] == 216 + 360
    assert "receptive field 5x5" in call("info", "model.onnx").stdout


def test_info_assumes_dynamic_extents_and_says_so():
    done = call("info", convolutions())
    assert "1x5x256x256" in done.stdout
    assert "--shape" in done.stderr
    assert "1x5x9x9" in call("info", "model.onnx", "--shape", "x=1x3x9x9").stdout


def test_info_lists_unknown_operators():
    model = save_model([node("Relu", "x", "a"), node("Foo", "a", "y", level=3)], {"x": SHAPE})
    relu, foo = report("info", model)["nodes"]
    assert (relu["shape"], foo["shape"], foo["known"]) == (SHAPE, None, False)
    assert foo["attributes"] == {"level": 3}
    assert "no backend" in call("info", model, "--dot").stdout


def test_info_shows_the_plan_that_run_follows():
    options = [convolutions(), "-i", saved(noise(1, 3, 200, 300)), "--memory", "256K"]
    told, ran = report("info", *options), report("run", *options, "-o", "y.npy")
    plan = told["plan"]
    assert plan["tiles"] == ran["tiles"] == sum(stage["tiles"] for stage in told["stages"]) > 1
    assert plan["peak_bytes"] == ran["peak_bytes"] <= 256 << 10
    assert "Goes to" in call("info", *options).stdout


def test_a_long_name_is_whole_in_json_and_cut_between_characters_elsewhere():
    name = "a" + "é" * 20000
    model = save_model([helper.make_node("Relu", ["x"], ["y"], name)], {"x": SHAPE})
    assert report("info", model)["nodes"][0]["name"] == name
    assert "éé... " in call("info", model).stdout
    graph = call("info", model, "--dot").stdout
    picture = subprocess.run(["dot", "-Tsvg"], input=graph.encode(), capture_output=True, check=True).stdout
    assert {name[:254] + "...", "field 1x1"} <= set(ElementTree.fromstring(picture).itertext())


def test_field_backward_and_forward():
    model = convolutions(SHAPE)
    assert report("field", model, "--region", "0:1,0:1,0:2,10:12")["inputs"] == {"x": [[0, 1], [0, 3], [0, 4], [8, 14]]}
    assert call("field", model, "--output", "relu", "--region", "0:1,0:1,5:6,5:6").stdout == "x: 0:1,0:3,4:7,4:7\n"
    forward = report("field", model, "--from-input", "x", "--region", "0:1,0:1,19:20,10:11")
    assert forward["outputs"] == {"y": [[0, 1], [0, 5], [17, 20], [8, 13]]}


def test_field_of_an_input_that_is_not_read():
    model = save_model([node("Concat", "a b", "y", axis=0)], {"a": [2], "b": [3]})
    assert report("field", model, "--region", "3:5")["inputs"] == {"a": None, "b": [[1, 3]]}


def test_field_summary():
    rows = report("field", convolutions())["axes"]["x"][2]
    assert (rows["size"], rows["stride"], rows["offset"], rows["halo"], rows["alignment"]) == (5, 1, -2, [2, 2], 1)
    model = save_model([node("GlobalAveragePool", "x", "squeeze"), node("Mul", "x squeeze", "y")], {"x": SHAPE})
    assert report("field", model)["axes"]["x"][3]["made_global_by"] == "squeeze"
    assert "GlobalAveragePool 'squeeze'" in call("field", model).stdout


def test_bench():
    result = report("bench", convolutions(SHAPE), "--runs", "3", "--profile")
    assert min(result[key] for key in ("median_ms", "resident_ms", "load_ms")) > 0
    assert len(result["steps"]) == result["placement"]["cpu"]
    assert "Median" in call("bench", "model.onnx", "-i", saved(noise(*SHAPE)), "--tile", "8x8", "--profile").stdout


def test_backends():
    devices = {backend["name"]: backend["devices"] for backend in report("backends")["backends"]}
    assert len(devices["cpu"]) == 1


def test_tile_writes_an_equal_model():
    model, x = convolutions(), noise(*SHAPE)
    call("tile", model, "--shape", "1x3x20x30", "--tile", "10x10", "-o", "tiled.onnx")
    onnx.checker.check_model("tiled.onnx")
    assert sum(entry.op_type == "Conv" for entry in onnx.load("tiled.onnx").graph.node) >= 12
    assert_close(expected("tiled.onnx", x), expected(model, x))


def test_optimize_folds_batch_norm_in_place_and_keeps_dynamic_shapes():
    nodes = [node("Conv", "x w", "a"), node("BatchNormalization", "a p p p p", "b"), node("Identity", "b", "y")]
    model = save_model(nodes, {"x": [1, 3, "h", "w"]}, weights={"w": noise(4, 3, 3, 3), "p": abs(noise(4))})
    want = expected(model, noise(*SHAPE))
    assert report("optimize", model, "-o", model) == {"nodes_before": 3, "nodes_after": 1}
    assert_close(expected(model, noise(*SHAPE)), want)


def test_optimize_folds_shapes_only_when_given_one():
    model = save_model(
        [node("Shape", "x", "s"), node("Expand", "one s", "a"), node("Add", "x a", "y")],
        {"x": ["n"]},
        weights={"one": noise(1)},
    )
    assert report("optimize", model, "-o", "any.onnx")["nodes_after"] == 3
    assert report("optimize", model, "-o", "four.onnx", "--shape", "4")["nodes_after"] == 1
    assert_close(expected("four.onnx", noise(4)), expected("any.onnx", noise(4)))
