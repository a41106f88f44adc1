import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from support.onnx_models import Const, assert_matches_onnxruntime, make_model, run_tosmith, single

import tosmith

FINITE = np.float32([-30, -3, -2.5, -1.5, -1, -0.5, -0.1, 0, 1e-3, 0.5, 1, 1.5, 2.5, 3, 30])
SPECIAL = np.concatenate([FINITE, np.float32([np.inf, -np.inf, np.nan])])
WHOLE = np.int32([-7, -3, -1, 1, 2, 7, 100])


@pytest.mark.parametrize(
    "op",
    [
        "Abs", "Ceil", "Cos", "Erf", "Exp", "Floor", "IsInf", "IsNaN", "Log", "Neg", "Reciprocal", "Round",
        "Sigmoid", "Sign", "Sin", "Sqrt", "Tanh",
    ],
)  # fmt: skip
def test_unary_operators_match_on_special_values(op):
    assert_matches_onnxruntime(*single(op, SPECIAL))


@pytest.mark.parametrize("values", [SPECIAL, WHOLE], ids=["float", "int"])
@pytest.mark.parametrize(
    "op",
    ["Add", "Sub", "Mul", "Div", "Min", "Max", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"],
)
def test_binary_operators_match_on_every_pair(op, values):
    assert_matches_onnxruntime(*single(op, values[:, None], values))


@pytest.mark.parametrize("op", ["And", "Or", "Xor", "Equal"])
def test_truth_tables(op):
    flags = np.array([False, True])
    assert_matches_onnxruntime(*single(op, flags[:, None], flags))


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("op", ["Min", "Max", "Sum", "Mean"])
def test_variadic_operators_broadcast(rng, op, count):
    operands = [rng.standard_normal(shape, np.float32) for shape in [(2, 1, 3), (4, 1), ()][:count]]
    assert_matches_onnxruntime(*single(op, *operands))


def test_where_broadcasts_all_three_operands():
    assert_matches_onnxruntime(*single("Where", np.array([[[True]], [[False]]]), FINITE, FINITE[:3, None]))


@pytest.mark.parametrize(("negative", "positive"), [(0, 0), (0, 1), (1, 0)])
def test_is_inf_detects_the_chosen_signs(negative, positive):
    assert_matches_onnxruntime(*single("IsInf", SPECIAL, detect_negative=negative, detect_positive=positive))


@pytest.mark.parametrize(
    ("base", "exponent"),
    [
        (SPECIAL[:, None], SPECIAL),
        (FINITE[:, None], np.int32([-2, 0, 3])),
        (FINITE, Const(np.int64(3))),
        (WHOLE[:, None], np.int32([0, 1, 4])),
        (np.int32([[3], [4], [10]]), np.float32([0.5, 2, 9, -1])),
        (np.int32([46340, -5]), Const(np.float32(2))),
    ],
)
def test_pow_takes_an_exponent_of_any_type(base, exponent):
    assert_matches_onnxruntime(*single("Pow", base, exponent))


TYPES = [np.bool_, np.int8, np.uint8, np.int32, np.int64, np.float16, np.float32]


@pytest.mark.parametrize("target", TYPES)
@pytest.mark.parametrize("source", TYPES)
def test_cast_between_types(source, target):
    x = np.float32([0, 0.4, 0.9, 1, 2.5, 3.5, 100.7]).astype(source)
    assert_matches_onnxruntime(*single("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(target))))


def test_cast_truncates_floats_and_wraps_integers():
    assert_matches_onnxruntime(*single("Cast", FINITE, to=TensorProto.INT32))
    assert_matches_onnxruntime(*single("Cast", SPECIAL, to=TensorProto.BOOL))
    assert_matches_onnxruntime(*single("CastLike", np.int32([200, -129, 65537]), Const(np.int8(0))))


@pytest.mark.parametrize(("saturate", "overflow"), [(1, 448), (0, np.nan)])
def test_cast_to_float8_saturates_unless_told_not_to(saturate, overflow):
    nodes = [
        helper.make_node("Cast", ["x"], ["narrow"], to=TensorProto.FLOAT8E4M3FN, saturate=saturate),
        helper.make_node("Cast", ["narrow"], ["y"], to=TensorProto.FLOAT),
    ]
    feeds = {"x": np.float32([0.3, 1e4, -np.inf, np.nan])}
    got = run_tosmith(make_model(nodes, feeds, ["y"], opset=21), feeds)["y"]
    np.testing.assert_array_equal(got, [float(ml_dtypes.float8_e4m3fn(0.3)), overflow, -overflow, np.nan])


def test_cast_to_a_type_that_tosa_lacks_is_refused():
    with pytest.raises(tosmith.ConversionError, match="Cast 'layer': TOSA has no type that can carry string"):
        tosmith.load(single("Cast", FINITE, to=TensorProto.STRING)[0])


@pytest.mark.parametrize("form", ["attributes", "constants", "inputs"])
@pytest.mark.parametrize(("low", "high"), [(-1.0, 2.0), (0.0, None), (None, 0.5), (None, None)])
def test_clip_in_each_form(low, high, form):
    if form == "attributes":
        assert_matches_onnxruntime(*single("Clip", SPECIAL, opset=9, min=low, max=high))
    else:
        wrap = Const if form == "constants" else np.asarray
        bounds = [None if bound is None else wrap(np.float32(bound)) for bound in (low, high)]
        assert_matches_onnxruntime(*single("Clip", SPECIAL, *bounds))


@pytest.mark.parametrize("wrap", [Const, np.asarray])
@pytest.mark.parametrize("x", [FINITE, WHOLE], ids=["float", "int"])
def test_the_upper_bound_wins_when_the_bounds_cross(x, wrap):
    assert_matches_onnxruntime(*single("Clip", x, wrap(x.dtype.type(2)), wrap(x.dtype.type(1))))
