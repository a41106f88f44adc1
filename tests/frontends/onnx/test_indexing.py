import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from support.onnx_models import Const, assert_matches_onnxruntime, run_tosmith, single

import tosmith

X = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
either_way = pytest.mark.parametrize("given", [np.asarray, Const])


@either_way
@pytest.mark.parametrize("x", [X, X % 3 == 0, X.astype(np.int64)])
@pytest.mark.parametrize(("shape", "axis"), [((7, 4, 5), 0), ((2, 6, 3), 1), ((3, 2, 1), -1)])
def test_gather_elements(rng, x, shape, axis, given):
    assert_matches_onnxruntime(*single("GatherElements", x, given(rng.integers(-3, 3, shape)), axis=axis))


@either_way
@pytest.mark.parametrize(
    ("shape", "batch_dims"), [((3,), 0), ((2, 4, 2), 0), ((3, 2, 1), 1), ((3, 4, 1), 2), ((0, 2), 0)]
)
def test_gather_nd(rng, shape, batch_dims, given):
    assert_matches_onnxruntime(
        *single("GatherND", X, given(rng.integers(-3, 3, shape)), batch_dims=batch_dims)
    )


@either_way
@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max", "min"])
@pytest.mark.parametrize(("shape", "axis", "dtype"), [((2, 9, 3), 1, np.float32), ((3, 4, 40), -1, np.int64)])
def test_scatter_elements_with_repeats(rng, shape, axis, dtype, reduction, given):
    indices, updates = given(rng.integers(-4, 4, shape)), rng.integers(-2, 3, shape).astype(dtype)
    assert_matches_onnxruntime(
        *single(
            "ScatterElements", X.astype(dtype), indices, updates, axis=axis, reduction=reduction, opset=18
        )
    )


@either_way
@pytest.mark.parametrize("indices", [[[1]], [[2], [0]], [[1, 2], [1, 3], [2, 2], [2, 3]], [[0, -1, 2]]])
def test_scatter_nd(indices, given):
    indices = np.int64(indices)
    updates = -X[tuple(indices.T)]
    assert_matches_onnxruntime(*single("ScatterND", X, given(indices), updates))


@either_way
@pytest.mark.parametrize(("mode", "starts"), [("linear", [0, 3, 1]), ("circular", [4, 9, 0])])
def test_tensor_scatter(mode, starts, given):
    model, feeds = single(
        "TensorScatter", X, -X[..., :2], given(np.int64(starts)), axis=2, mode=mode, opset=24
    )
    np.testing.assert_array_equal(
        run_tosmith(model, feeds)["y0"], ReferenceEvaluator(model).run(None, feeds)[0]
    )


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_one_hot_counts_from_the_end_and_ignores_strays(axis):
    indices = np.int64([[0, 3, 4], [-1, -4, -5]])
    assert_matches_onnxruntime(*single("OneHot", indices, Const(np.int64(4)), np.float32([2, 7]), axis=axis))


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_top_k(rng, dtype, largest):
    x = rng.integers(-9, 9, (2, 70, 3)).astype(dtype)
    assert_matches_onnxruntime(*single("TopK", x, Const(np.int64([6])), axis=1, largest=largest, outputs=2))


@pytest.mark.parametrize("reverse", [0, 1])
@pytest.mark.parametrize("exclusive", [0, 1])
@pytest.mark.parametrize("x", [X, X[..., :1].astype(np.int64)])
def test_cumulative_sum(x, exclusive, reverse):
    assert_matches_onnxruntime(
        *single("CumSum", x, Const(np.int64(-1)), exclusive=exclusive, reverse=reverse)
    )


@either_way
@pytest.mark.parametrize(("batch_axis", "lengths"), [(0, [4, 1, 2]), (1, [3, 1, 2, 2])])
def test_reverse_sequence(batch_axis, lengths, given):
    assert_matches_onnxruntime(
        *single(
            "ReverseSequence", X, given(np.int64(lengths)), batch_axis=batch_axis, time_axis=1 - batch_axis
        )
    )


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "reason"),
    [
        ("GatherND", [X, Const(np.int64([0, 4]))], {}, "index 4 is outside an axis of size 4"),
        ("GatherElements", [X, np.zeros((1, 5, 1), np.int64)], {}, "must fit in"),
        ("ScatterND", [X, np.int64([[0]]), X], {}, r"the updates must be float32\[1,4,5\]"),
        ("ScatterND", [X, np.int64([[0]]), X[:1]], {"reduction": "xor"}, "the reduction must be one of"),
        ("TopK", [X, np.int64([1])], {}, "k comes from input 'x1', and must be a constant"),
        ("ReverseSequence", [X, Const(np.int64([1, 1, 4, 1]))], {}, "must be from 0 to 3"),
    ],
)
def test_refusals(op, inputs, attrs, reason):
    with pytest.raises(tosmith.ConversionError, match=reason):
        tosmith.load(single(op, *inputs, **attrs)[0])
