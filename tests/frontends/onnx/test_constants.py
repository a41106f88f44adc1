import numpy as np
import pytest
from onnx import helper, numpy_helper
from support.onnx_models import Const, assert_matches_onnxruntime, make_model, single

import tosmith

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def scalars(dtype, *numbers):
    return [Const(dtype(number)) for number in numbers]


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("Constant", [], {"value": numpy_helper.from_array(X)}),
        ("Constant", [], {"value_float": 1.5}),
        ("Constant", [], {"value_floats": [1.5, -2.0]}),
        ("Constant", [], {"value_int": 7}),
        ("Constant", [], {"value_ints": [7, -8]}),
        ("ConstantOfShape", [Const(np.int64([2, 3]))], {}),
        ("ConstantOfShape", [Const(np.int64([]))], {"value": numpy_helper.from_array(np.int32([7]))}),
        ("ConstantOfShape", [Const(np.int64([2, 0]))], {"value": numpy_helper.from_array(np.array([True]))}),
        *(
            ("Shape", [X], attrs)
            for attrs in ({}, {"start": -2}, {"start": -9, "end": -1}, {"start": 2, "end": 1})
        ),
        ("Size", [X], {}),
        ("Range", scalars(np.float32, 1, 2.1, 0.25), {}),
        ("Range", scalars(np.int64, 10, 3, -3), {}),
        ("Range", scalars(np.int32, 3, 3, 1), {}),
        ("Identity", [X], {}),
        ("Dropout", [X], {"opset": 7, "ratio": 0.9}),
        ("Dropout", [X, np.float32(0.9), Const(False)], {"outputs": 2, "seed": 1}),
        ("Dropout", [X, Const(np.float32(0)), Const(True)], {"outputs": 2}),
    ],
)
def test_values_known_at_conversion_time(op, inputs, attrs):
    assert_matches_onnxruntime(*single(op, *inputs, **attrs))


def test_shape_arithmetic_folds_into_a_static_reshape():
    nodes = [
        helper.make_node("Shape", ["x"], ["shape"]),
        helper.make_node("Gather", ["shape", "last"], ["width"]),
        helper.make_node("Div", ["width", "two"], ["half"]),
        helper.make_node("Unsqueeze", ["half", "axes"], ["tail"]),
        helper.make_node("Concat", ["rest", "tail"], ["dims"], axis=0),
        helper.make_node("Reshape", ["x", "dims"], ["y"]),
    ]
    constants = {"last": -1, "two": 2, "axes": [0], "rest": [-1]}
    assert_matches_onnxruntime(make_model(nodes, {"x": X}, ["y"], constants), {"x": X})


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "reason"),
    [
        ("Constant", [], {"value_string": "a"}, "no type that can carry strings"),
        ("Constant", [], {}, "it must have one value"),
        ("Constant", [], {"worth": 1}, "attribute 'worth' is not supported"),
        ("ConstantOfShape", [Const(np.int64([-1]))], {}, "negative dimension"),
        ("ConstantOfShape", [Const(np.int64([2**20, 2**20]))], {}, "2 GiB"),
        ("Range", scalars(np.int64, 0, 2**40, 1), {}, "2 GiB"),
        ("Range", scalars(np.float32, 0, 1, 0), {}, "cannot go from 0.0 to 1.0 in steps of 0.0"),
        ("Dropout", [X, None, Const(True)], {}, "export the model for inference"),
        ("RandomUniformLike", [X], {}, "its output is random"),
    ],
)
def test_refusals_give_their_reason(op, inputs, attrs, reason):
    with pytest.raises(tosmith.ConversionError, match=f"{op} 'layer': .*{reason}"):
        tosmith.load(single(op, *inputs, **attrs)[0])
