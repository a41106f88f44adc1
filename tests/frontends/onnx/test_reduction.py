import numpy as np
import pytest
from support.onnx_models import Const, assert_matches_onnxruntime, run_tosmith, single

OPS = [
    f"Reduce{name}"
    for name in ("Sum", "Mean", "Prod", "Max", "Min", "SumSquare", "L1", "L2", "LogSum", "LogSumExp")
]


@pytest.mark.parametrize(("axes", "keepdims"), [(None, 1), (None, 0), ([-1, 0], 0), ([1], 1)])
@pytest.mark.parametrize("op", OPS)
def test_axes_are_an_attribute_and_later_an_input(rng, op, axes, keepdims):
    x = rng.uniform(0 if op == "ReduceLogSum" else -2, 2, (2, 3, 4)).astype(np.float32)
    assert_matches_onnxruntime(*single(op, x, opset=12, axes=axes, keepdims=keepdims))
    assert_matches_onnxruntime(*single(op, x, axes and Const(np.int64(axes)), opset=18, keepdims=keepdims))


@pytest.mark.parametrize("op", OPS)
def test_reducing_no_axes_still_applies_the_other_steps(op):
    x = np.float32([[0.5, 2], [3, 4]])
    assert_matches_onnxruntime(*single(op, x, Const(np.int64([])), opset=18, noop_with_empty_axes=1))


@pytest.mark.parametrize("op", [op for op in OPS if op != "ReduceMean"])
def test_an_empty_axis_gives_the_neutral_element(op):
    assert_matches_onnxruntime(*single(op, np.zeros((2, 0), np.float32), Const(np.int64([1])), opset=18))


@pytest.mark.parametrize("op", [op for op in OPS if "Log" not in op])
def test_integer_reductions_truncate(op):
    x = np.int32([[3, 4, 0], [-7, 2, 1], [2, 3, 6]])
    assert_matches_onnxruntime(*single(op, x, Const(np.int64([1])), opset=18))


@pytest.mark.parametrize("op", ["ReduceMax", "ReduceMin"])
def test_booleans_reduce(op):
    x = np.array([[False, False], [False, True], [True, True]])
    assert_matches_onnxruntime(*single(op, x, Const(np.int64([1])), opset=20))


def test_log_sum_exp_survives_huge_and_infinite_inputs():
    x = np.float32([[1000, 1001], [-1000, -1001], [-np.inf, -np.inf], [np.inf, 0], [-np.inf, 2]])
    got = run_tosmith(*single("ReduceLogSumExp", x, axes=[1], keepdims=0))["y0"]
    np.testing.assert_allclose(got, np.logaddexp(*x.T), rtol=1e-6)


def test_a_half_precision_norm_does_not_overflow_in_its_squares():
    assert run_tosmith(*single("ReduceL2", np.float16([3000, 4000]), keepdims=0))["y0"] == 5000


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("attrs", [{}, {"axis": -1, "keepdims": 0}, {"axis": 1, "select_last_index": 1}])
@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
def test_ties_go_to_the_first_index_or_the_last(rng, op, attrs, dtype):
    assert_matches_onnxruntime(*single(op, rng.integers(-1, 2, (3, 5, 4)).astype(dtype), **attrs))
