import numpy as np
import pytest
from onnx import TensorProto
from support.onnx_models import Const, assert_matches_onnxruntime, run_tosmith, single

import tosmith


def extremes(dtype):
    return np.array([np.iinfo(dtype).min, 1, 77, np.iinfo(dtype).max], dtype)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.uint16, np.int32, np.uint32])
def test_integer_operators_reach_the_extremes(dtype):
    x = extremes(dtype)
    for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "Mod"):
        assert_matches_onnxruntime(*single(op, x[:, None], x[1:], opset=18))
    assert_matches_onnxruntime(*single("BitwiseNot", x, opset=18))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.uint16, np.int32, np.uint32])
@pytest.mark.parametrize(("direction", "shift"), [("LEFT", np.left_shift), ("RIGHT", np.right_shift)])
def test_shifts_of_any_count_are_numpys(direction, shift, dtype):
    x, counts = extremes(dtype)[:, None], np.array([0, 1, 7, 8, 31, 32, 100, -1]).astype(dtype)
    got = run_tosmith(*single("BitShift", x, counts, direction=direction, opset=28))["y0"]
    np.testing.assert_array_equal(got, shift(x, counts), strict=True)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("BitwiseNot", [np.uint64([1])], {}),
        ("BitShift", [np.int64([1]), Const(np.int64([40]))], {"direction": "LEFT"}),
        ("BitCast", [np.int64([1])], {"to": TensorProto.DOUBLE}),
    ],
)
def test_results_that_need_all_64_bits_are_refused(op, inputs, attrs):
    with pytest.raises(tosmith.ConversionError, match="TOSA carries"):
        tosmith.load(single(op, *inputs, opset=28, **attrs)[0])
