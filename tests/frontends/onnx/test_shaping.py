import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from support.onnx_models import Const, assert_matches_onnxruntime, run_tosmith, single

import tosmith

X = np.arange(30, dtype=np.float32).reshape(2, 1, 3, 5)
IMAGE = np.arange(2 * 8 * 4 * 6, dtype=np.float32).reshape(2, 8, 4, 6)
LARGEST = 2**63 - 1


def ints(*numbers):
    return Const(np.int64(numbers))


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("Reshape", [X, ints(0, -1, 0)], {}),
        ("Reshape", [X[:1, :, :1, :1], ints()], {}),
        ("Reshape", [X[:0], ints(3, 0)], {"allowzero": 1}),
        *(("Flatten", [X], {"axis": axis}) for axis in (None, 0, -1, -4, 4)),
        ("Squeeze", [X[:1]], {}),
        ("Squeeze", [X[:1], ints()], {}),
        ("Squeeze", [X[:1], ints(-3)], {}),
        ("Squeeze", [X[:1]], {"opset": 11, "axes": [0]}),
        ("Unsqueeze", [X, ints(-1, 1)], {}),
        ("Unsqueeze", [X], {"opset": 7, "axes": [4, 0]}),
        ("Transpose", [X], {}),
        ("Transpose", [np.float32(1)], {}),
        ("Transpose", [X], {"perm": [2, 0, 3, 1]}),
        ("Concat", [X, X[..., :0], Const(X[..., :2])], {"axis": -1}),
        ("Concat", [X], {"axis": 0}),
        ("Split", [X], {"opset": 11, "outputs": 3, "axis": -2}),
        ("Split", [X], {"opset": 7, "outputs": 2, "axis": 3, "split": [1, 4]}),
        ("Split", [X], {"outputs": 2}),
        ("Split", [X, ints(2, 0, 3)], {"outputs": 3, "axis": 3}),
        ("Split", [X], {"opset": 18, "outputs": 3, "axis": 3, "num_outputs": 3}),
        ("Expand", [X, ints(2, 1, 4, 1, 5)], {}),
        ("Expand", [X, ints(1)], {}),
        ("Tile", [X, ints(1, 2, 3, 1)], {}),
        ("Tile", [X, ints(1, 0, 1, 1)], {}),
        ("DepthToSpace", [IMAGE], {"blocksize": 2}),
        ("DepthToSpace", [IMAGE], {"blocksize": 2, "mode": "CRD"}),
        ("SpaceToDepth", [IMAGE], {"blocksize": 2}),
        ("Slice", [X], {"opset": 9, "starts": [1, 0], "ends": [9, -1], "axes": [3, 2]}),
        ("Slice", [X], {"opset": 9, "starts": [1], "ends": [2]}),
        ("Slice", [IMAGE, ints(1, 1), ints(2, 8), None, ints(1, 3)], {}),
        ("Gather", [X, np.int64([[-1, 0], [2, 2]])], {"axis": -2}),
        ("Gather", [X, Const(np.int32(-1))], {}),
    ],
)
def test_elements_move_as_in_onnx_runtime(op, inputs, attrs):
    assert_matches_onnxruntime(*single(op, *inputs, **attrs), rtol=0, atol=0)


@pytest.mark.parametrize("step", [1, 2, 7, -1, -2, -LARGEST])
def test_slice_clamps_its_bounds_in_either_direction(step):
    for start in (-9, -2, 0, 3, LARGEST):
        for end in (-LARGEST - 1, -1, 2, 5, LARGEST):
            assert_matches_onnxruntime(*single("Slice", X, ints(start), ints(end), ints(-1), ints(step)))


def test_space_to_depth_in_column_row_depth_order():
    model, feeds = single("SpaceToDepth", IMAGE, opset=28, blocksize=2, mode="CRD")
    np.testing.assert_array_equal(
        run_tosmith(model, feeds)["y0"], ReferenceEvaluator(model).run(None, feeds)[0]
    )


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "reason"),
    [
        ("Reshape", [X, ints(7, -1)], {}, "does not hold its 30 elements"),
        ("Reshape", [X, ints(-1, -1)], {}, "does not hold its 30 elements"),
        ("Reshape", [X, ints(1, 1, 1, 30, 0)], {}, "copies a dimension"),
        ("Reshape", [X, np.int64([30])], {}, "shape comes from input 'x1', and must be a constant"),
        ("Flatten", [X], {"axis": 5}, "axis 5 is outside rank 4"),
        ("Squeeze", [X, ints(0)], {}, "are not all 1"),
        ("Transpose", [X], {"perm": [1, 0]}, "is no order of its axes"),
        ("Split", [X], {"outputs": 2, "axis": 3}, "does not split into 2 equal parts"),
        ("Split", [X, ints(6, -1)], {"outputs": 2, "axis": 3}, "split must be 2 sizes"),
        ("Split", [X], {"opset": 18, "outputs": 4, "axis": 3, "num_outputs": 4}, "too short"),
        ("Expand", [X, ints(4)], {}, "do not broadcast"),
        ("Expand", [X, ints(2**40, 1, 1)], {}, "2 GiB"),
        ("Tile", [X, ints(2)], {}, "must be 4 numbers"),
        ("DepthToSpace", [IMAGE], {"blocksize": 3}, "8 channels must be a multiple"),
        ("DepthToSpace", [IMAGE], {"blocksize": 2, "mode": "RDC"}, "is 'RDC'"),
        ("SpaceToDepth", [IMAGE], {"blocksize": 4}, "multiples of blocksize 4"),
        ("Slice", [X, ints(0), ints(1), ints(0), ints(0)], {}, "step must not be 0"),
        ("Slice", [X, ints(0, 0), ints(1)], {}, "must be of one length"),
        ("NonZero", [X], {}, "its output size depends on the data"),
    ],
)
def test_invalid_layers_are_refused_by_name(op, inputs, attrs, reason):
    with pytest.raises(tosmith.ConversionError, match=f"{op} 'layer': .*{reason}"):
        tosmith.load(single(op, *inputs, **attrs)[0])
