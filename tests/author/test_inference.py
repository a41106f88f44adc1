import inspect
import traceback

import numpy as np
import pytest
from support.authoring import run, tensor

from tosmith import author
from tosmith.errors import TosmithError

op = author.opset(17)
ml = author.opset(3, "ai.onnx.ml")


def test_types_print_their_dimensions():
    assert str(author.Tensor(np.float32, (None,))) == "float32[?]"
    assert str(author.Tensor(np.int64, ("K", 2))) == "int64[K][2]"
    assert str(author.Tensor(str)) == "str[...]"
    assert str(author.Optional(author.Sequence(author.Tensor(bool, ())))) == "[bool]?"


def test_repr_shows_operator_type_and_value():
    total, line = op.add(op.const([1, 2]), op.constant(value_int=3)), inspect.currentframe().f_lineno
    assert repr(total) == f"<Var from Add@test_inference.py:{line} of int64[2] = [4 5]>"


def test_a_constant_keeps_the_value_that_it_was_given():
    array = np.zeros(2)
    constant = op.const(array)
    array[0] = 1
    assert constant.value.tolist() == [0, 0]


def test_large_results_are_not_computed():
    large = op.constant_of_shape(op.const([10**6, 10**6]))
    assert (large.shape, large.value) == ((10**6, 10**6), None)


def test_a_reshape_to_a_computed_shape_keeps_named_dimensions():
    x = tensor("N", 3, 4)
    batch = op.unsqueeze(op.gather(op.shape(x), op.const(0)), op.const([0]))
    flat = op.reshape(x, op.concat([batch, op.const([-1])], axis=0))
    ones = op.expand(op.const(1.0), op.mul(op.shape(flat), op.const([1, 2])))
    assert (str(flat.type), str(ones.type)) == ("float32[N][12]", "float64[N][24]")
    results = run(author.build({"x": x}, {"flat": flat, "ones": ones}), x=np.zeros((5, 3, 4), np.float32))
    assert [result.shape for result in results] == [(5, 12), (5, 24)]


TREE = {
    "nodes_treeids": [0],
    "nodes_nodeids": [0],
    "nodes_featureids": [0],
    "nodes_modes": ["LEAF"],
    "nodes_values": [0],
    "nodes_truenodeids": [0],
    "nodes_falsenodeids": [0],
}
CLASSES = {"class_treeids": [0], "class_nodeids": [0], "class_ids": [0], "class_weights": [1]}
TARGETS = {"target_treeids": [0], "target_nodeids": [0], "target_ids": [0], "target_weights": [1]}
WEAK_IN_ONNX = [
    (lambda x: op.compress(x, op.const([True, False]), axis=1), "float32[N][?]"),
    (lambda x: op.one_hot(op.cast(x, to=np.int64), op.const(5), op.const([0, 1])), "int64[N][3][5]"),
    (lambda x: author.opset(12).less_or_equal(x, x), "bool[N][3]"),
    (lambda x: op.mean_variance_normalization(x, axes=[0]), "float32[N][3]"),
    (lambda x: ml.array_feature_extractor(x, op.const([0, 2])), "float32[N][2]"),
    (lambda x: ml.feature_vectorizer([x, x], inputdimensions=[3, 3]), "float32[N][6]"),
    (lambda x: ml.imputer(x, imputed_value_floats=[0]), "float32[N][3]"),
    (lambda x: ml.linear_regressor(x, coefficients=[1] * 6, targets=2), "float32[N][2]"),
    (lambda x: ml.normalizer(op.cast(x, to=np.int64)), "float32[N][3]"),
    (lambda x: ml.scaler(x, offset=[1], scale=[2]), "float32[N][3]"),
    (lambda x: ml.tree_ensemble_regressor(x, **TREE, **TARGETS, n_targets=2), "float32[N][2]"),
    (lambda x: ml.tree_ensemble_classifier(x, **TREE, **CLASSES, classlabels_strings=[*"abc"])[0], "str[N]"),
]


@pytest.mark.parametrize(("make", "expected"), WEAK_IN_ONNX)
def test_types_that_onnx_does_not_infer_match_onnx_runtime(make, expected):
    x = tensor("N", 3)
    y = make(x)
    assert str(y.type) == expected
    (actual,) = run(author.build({"x": x}, {"y": y}), x=np.ones((7, 3), np.float32))
    assert all(
        dim in (None, size, size == 7 and "N") for dim, size in zip(y.shape, actual.shape, strict=True)
    )


MISTAKES = [
    (lambda: op.add(op.const("a"), op.const([1, 2])), "A cannot be str"),
    (lambda: op.add(tensor(2), tensor(3)), r"lengths 2 and 3(.|\n)*A: float32\[2\](.|\n)*B: float32\[3\]"),
    (lambda: op.add(tensor(2), op.const(1)), "one element type, but have float32 and int64"),
    (lambda: op.add(tensor(2), 1), "B must be a Var, but got int"),
    (lambda: op.add(tensor(2)), "missing a required argument: 'B'"),
    (lambda: op.matmul(tensor(2, 3), tensor(4, 2)), "length 3, but B's columns have length 4"),
    (lambda: op.reshape(tensor(2, 3), op.const([4, 2])), "6 elements cannot take"),
    (lambda: op.conv(tensor(1, 3, 8, 8), tensor(4, 2, 3, 3)), "X has 3 channels"),
    (lambda: op.conv(tensor(1, 3, 8, 8), tensor(4, 3, 3, 3), stride=2), "did you mean strides"),
    (lambda: op.conv(tensor(1, 3, 8, 8), tensor(4, 3, 3, 3), strides=2), "must be a list of integers"),
    (lambda: op.conv(tensor(1, 3, 8, 8), tensor(4, 3, 3, 3), strides=[2]), "must have 2 values"),
    (lambda: op.concat(tensor(2), axis=0), "must be a list of Vars"),
    (lambda: op.conv(tensor(1, 3, 2, 2), tensor(4, 3, 5, 5)), "axis 2 of its result would have length -2"),
    (lambda: op.resize(tensor(2), None, tensor(1), mode="bilinear"), "one of nearest, linear, cubic"),
    (lambda: op.concat([], axis=0), "1 or more inputs"),
    (lambda: op.softmax(tensor(2), axis=1), "no axis 1"),
    (lambda: op.cast(tensor(2), to="real"), "must be a NumPy type"),
    (lambda: op.split(tensor(4)), "give outputs_count"),
    (lambda: op.det(tensor(2)), "do not fit together"),
    (lambda: op.const([[1], [1, 2]]), "not an array"),
    (lambda: author.Tensor(np.float32, (-1, 2)), "None if unknown"),
    (lambda: author.opset(3), "has opsets 11 to"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES)
def test_a_mistake_fails_at_its_line(mistake, message):
    with pytest.raises(author.InferenceError, match=message) as caught:
        mistake()
    last = traceback.extract_tb(caught.value.__traceback__)[-1]
    assert (last.filename, last.lineno) == (__file__, mistake.__code__.co_firstlineno)
    assert isinstance(caught.value, TosmithError)
    assert "Error]" not in str(caught.value)


@pytest.mark.parametrize("version", [11, 12])
def test_a_computed_shape_is_followed_through_an_old_unsqueeze(version):
    old, x = author.opset(version), tensor("N", 4, 6)
    rows = old.unsqueeze(old.shape(x)[0], axes=[0])
    assert old.reshape(x, old.concat([rows, old.const([-1])], axis=0)).shape == ("N", 24)
