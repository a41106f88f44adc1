import inspect

import numpy as np
import pytest
from support.tensorflow_cases import f32, i32, matching, normal
from support.tensorflow_models import assert_matches_tensorflow, graph_def, tf

import tosmith
from tosmith.errors import ConversionError

pytestmark = pytest.mark.frameworks

EDGES = f32(-np.inf, -30, -2.5, -1, -0.5, -1e-4, 0, 1e-4, 0.5, 1, 1.5, 2.5, 7, 30, np.inf, np.nan)
FINITE = f32(-7, -2.5, -1, -0.3, 0.1, 0.5, 1, 2, 3, 6)
WHOLE = i32(-41, -7, -3, -1, 1, 2, 3, 7, 32, 41)


def raw(op, *operands):
    names = list(inspect.signature(getattr(tf.raw_ops, op)).parameters)
    return getattr(tf.raw_ops, op)(**dict(zip(names, operands, strict=False)))


def words(text):
    return pytest.mark.parametrize("op", text.split())


@words(
    "Abs Neg Sign Square Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Exp Expm1 Floor IsFinite IsInf IsNan "
    "Log Log1p Inv Reciprocal Rsqrt Sin Sinh Sqrt Tan Round Rint Elu Erf Erfc Relu Relu6 Selu Sigmoid "
    "Softplus Softsign Tanh LeakyRelu ZerosLike OnesLike"
)
def test_functions_of_one_float(op):
    assert_matches_tensorflow(lambda x: raw(op, x), EDGES)


@words(
    "Add AddV2 Sub Mul Div RealDiv DivNoNan MulNoNan Xdivy Xlogy Xlog1py Maximum Minimum Atan2 Equal "
    "NotEqual Less LessEqual Greater GreaterEqual SquaredDifference ApproximateEqual Pow"
)
def test_functions_of_two_floats(op):
    assert_matches_tensorflow(lambda a, b: raw(op, a, b), *np.meshgrid(EDGES, EDGES))


@words("FloorDiv FloorMod Mod TruncateDiv TruncateMod")
@pytest.mark.parametrize("numbers", [FINITE, WHOLE, np.arange(1, 60, dtype=np.float32)])
def test_whole_quotients_and_remainders(op, numbers):
    assert_matches_tensorflow(lambda a, b: raw(op, a, b), numbers[:, None], numbers)


@words("Div BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift Maximum Mul")
@pytest.mark.parametrize("dtype", [np.int32, np.int8, np.uint8])
def test_functions_of_two_integers(op, dtype):
    assert_matches_tensorflow(lambda a, b: raw(op, a, b), WHOLE.astype(dtype)[:, None], WHOLE.astype(dtype))


test_other_operators = matching(
    {
        "logic": (lambda a, b: [a & b, a | b, ~a, a ^ b], normal(9) > 0, normal(2, 9) > 0),
        "invert": (lambda x: [tf.bitwise.invert(x), tf.raw_ops.Round(x=x)], WHOLE),
        "add_n": (lambda a, b: tf.add_n([a, b, a]), normal(3), normal(3, seed=1)),
        "select rows": (lambda c, a: tf.compat.v1.where(c, a, -a), normal(3) > 0, normal(3, 3)),
        "select broadcast": (lambda c, a: tf.where(c, a, 2.0), normal(3) > 0, normal(3, 3)),
        "crossed clip": (
            lambda x: tf.raw_ops.ClipByValue(t=x, clip_value_min=3.0, clip_value_max=1.0),
            EDGES,
        ),
        "unequal shapes": (
            lambda a, b: tf.raw_ops.NotEqual(x=a, y=b, incompatible_shape_error=False),
            WHOLE,
            i32(1, 2),
        ),
        "casts": (lambda x: [tf.cast(x, t) for t in (tf.int32, tf.int64, tf.bool, tf.half, tf.int8)], FINITE),
        "truncating casts": (
            lambda x: [tf.raw_ops.Cast(x=x, DstT=t, Truncate=True) for t in (tf.half, tf.bfloat16)],
            normal(40),
        ),
        "bits": (lambda x: [tf.bitcast(x, tf.int32), tf.bitcast(x, tf.uint8)], FINITE),
        "softmaxes": (
            lambda x: [tf.nn.softmax(x), tf.nn.log_softmax(x), tf.nn.softmax(x, 0)],
            normal(2, 3, 5),
        ),
        "composed": (lambda x: [tf.nn.silu(x), tf.nn.gelu(x, True), tf.nn.l2_normalize(x, 1)], normal(2, 5)),
        "cross entropy": (
            lambda x, y: raw("SoftmaxCrossEntropyWithLogits", x, y),
            normal(2, 3),
            f32([0, 1, 0], [0.5, 0, 0.5]),
        ),
        "sparse cross entropy": (
            lambda x, y: raw("SparseSoftmaxCrossEntropyWithLogits", x, y),
            normal(2, 3),
            i32(2, 0),
        ),
    }
)


def test_the_tail_of_erfc_keeps_its_digits():
    assert_matches_tensorflow(lambda x: tf.math.erfc(x), np.linspace(-3, 9, 50, dtype=np.float32), atol=0)


def test_gelu_is_one_error_function(tmp_path):
    model = assert_matches_tensorflow(lambda x: tf.nn.gelu(x), normal(4, 9) * 3)
    model.save(tmp_path / "gelu.mlir")
    assert "tosa.erf" in (tmp_path / "gelu.mlir").read_text()


def test_a_cast_to_strings_names_the_reason():
    with pytest.raises(ConversionError, match="works on strings"):
        tosmith.load(graph_def(lambda x: tf.strings.length(tf.as_string(x)), WHOLE))
