"""Operators on images and matrices, whole and in tiles, with more options than ONNX's cases have."""

import numpy as np
import pytest
from nodes import Fed, Node, noise

L = np.int64
WINDOW = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 2, 1]}

ROIS = np.float32([[1, 0, 0, 17, 13], [0, 3.2, 5, 9, 6.9], [1, -9, -4, 3, 30], [0, 40, 2, 50, 8], [0, 8, 8, 2, 2]])

CASES = [
    ("MaxRoiPool", [Fed(noise(2, 3, 7, 9)), Fed(ROIS)], {"pooled_shape": [3, 2], "spatial_scale": 0.5}, "2x2x2x1"),
    (
        "DeformConv",
        [Fed(noise(2, 6, 9, 8)), noise(4, 3, 3, 2), Fed(3 * noise(2, 36, 5, 7)), noise(4), Fed(noise(2, 18, 5, 7))],
        {**WINDOW, "group": 2, "offset_group": 3},
        "2x3",
    ),
    ("Col2Im", [Fed(noise(2, 18, 35)), L([9, 8]), L([3, 2])], WINDOW, "4x3"),
    ("Col2Im", [Fed(noise(1, 8, 9)), L([33]), L([8])], {"strides": [3]}, "1x1x5"),
    ("CenterCropPad", [Fed(noise(2, 3, 9, 4)), L([4, 9])], {"axes": [2, -1]}, "3x2"),
    ("Det", [Fed(noise(2, 3, 4, 5, 5))], {}, "1x2x3"),
    (
        "NegativeLogLikelihoodLoss",
        [Fed(noise(2, 3, 5)), Fed(L([[0, 1, 2, 7, 1]] * 2)), noise(3)],
        {"ignore_index": 7, "reduction": "none"},
        "1x2",
    ),
]


@pytest.mark.parametrize(("op", "inputs", "attributes", "tile"), CASES)
def test_whole_and_tiled(tmp_path, op, inputs, attributes, tile):
    node = Node(tmp_path, op, inputs, **attributes)
    node.assert_agrees()
    node.assert_gives(node.peer(), "--tile", tile)


def test_running_product(tmp_path):
    x = 1 + noise(3, 37) / 4
    Node(tmp_path, "CumProd", [Fed(x), L(1)], version=26).assert_gives([np.cumprod(x, 1)])


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "part"),
    [
        ("DeformConv", [Fed(noise(1, 2, 4, 4)), noise(1, 2, 3, 3), noise(1, 9, 2, 2)], {}, "must have shape 1x18x2x2"),
        ("Col2Im", [Fed(noise(1, 4, 5)), L([3, 3]), L([2, 2])], {}, "2x2 blocks of 2x2"),
        ("Col2Im", [Fed(noise(1, 4, 4)), L([3, 3]), L([2, 2])], {"strides": [1]}, "one stride"),
        ("MaxRoiPool", [Fed(noise(1, 3, 7, 9)), Fed(ROIS)], {"pooled_shape": [3, 2]}, "batch index 1 is out of range"),
        ("Det", [Fed(noise(2, 3))], {}, "square"),
        ("BitCast", [Fed(noise(2))], {"to": 7}, "differ in size"),
    ],
)
def test_refusals(tmp_path, op, inputs, attributes, part):
    Node(tmp_path, op, inputs, **attributes).assert_refused(part)
