"""Functions of one element."""

import math
from collections.abc import Callable

from tosmith import ops
from tosmith.frontends.pytorch.promotion import converted, orderable, widened
from tosmith.frontends.pytorch.registry import aten
from tosmith.ir import DType, Value, constant, tosa
from tosmith.ops.bits import binary_exponent, times_power_of_two

Unary = Callable[[Value], Value]


def _logarithm(base: float) -> Unary:
    """A whole power of the base gives a whole number, as a floor or a ceiling after it needs."""

    @ops.in_float32
    def logarithm(x: Value) -> Value:
        estimate = tosa.LOG(x) * (1 / math.log(base))
        lowest, highest = math.ceil(math.log(2.0**-149, base)), math.floor(math.log(2.0**128 * 0.99, base))
        nearest = ops.clamp(tosa.CAST(estimate, dtype=DType.INT32), lowest, highest)
        powers = constant([float(base) ** k for k in range(lowest, highest + 1)], x.dtype)
        exact = ops.gather(powers, nearest - lowest, 0, negative=False)
        return ops.where(ops.equal(x, exact), ops.cast(nearest, x.dtype), estimate)

    return logarithm


_OF_FLOATS: dict[str, Unary] = {
    "acos": ops.acos, "acosh": ops.acosh, "asin": ops.asin, "asinh": ops.asinh, "atan": ops.atan,
    "atanh": ops.atanh, "cos": tosa.COS, "cosh": ops.cosh, "digamma": ops.digamma, "erf": tosa.ERF,
    "erfc": ops.erfc, "erfinv": ops.erfinv, "exp": tosa.EXP, "exp2": lambda x: ops.power(2, x),
    "expm1": ops.expm1, "lgamma": ops.lgamma, "log": tosa.LOG, "log10": _logarithm(10), "log1p": ops.log1p,
    "log2": _logarithm(2), "reciprocal": lambda x: ops.divide(1, x), "rsqrt": tosa.RSQRT,
    "sigmoid": tosa.SIGMOID, "sin": tosa.SIN, "sinh": ops.sinh, "special_erfcx": ops.erfcx,
    "special_ndtri": ops.normal_quantile, "sqrt": ops.sqrt, "tan": ops.tan, "tanh": tosa.TANH,
    "special_ndtr": ops.in_float32(lambda x: ops.erfc(x * -math.sqrt(0.5)) * 0.5),
    "angle": lambda x: ops.where(ops.less(x, 0), math.pi, ops.where(ops.is_nan(x), x, 0)),
}  # fmt: skip
_ROUNDINGS: dict[str, Unary] = {
    "ceil": tosa.CEIL, "floor": tosa.FLOOR, "round": ops.round_half_even, "trunc": ops.truncate,
}  # fmt: skip


def _register(name: str, function: Unary) -> None:
    @aten(name)
    def convert(x: Value, *, dtype: DType) -> Value:
        return function(converted(x, dtype)) if dtype.is_float else x


for _name, _function in (_OF_FLOATS | _ROUNDINGS).items():
    _register(_name, _function)


@aten("round.decimals")
def round_to_decimals(x: Value, *, decimals: int, dtype: DType) -> Value:
    x, unit = widened(x, dtype), 10.0 ** abs(decimals)
    if not dtype.is_float:
        return x
    if decimals < 0:
        return ops.round_half_even(ops.divide(x, unit)) * unit
    return ops.divide(ops.round_half_even(x * unit), unit)


@aten("abs")
def absolute(x: Value, *, dtype: DType) -> Value:
    return ops.absolute(x if dtype.is_float else widened(x, dtype))


@aten("neg", "_neg_view")
def negate(x: Value, *, dtype: DType) -> Value:
    return -(x if dtype.is_float else widened(x, dtype))


@aten("sign")
def sign(x: Value) -> Value:
    """That of NaN is 0."""
    x = orderable(x)
    return ops.cast(ops.greater(x, 0), x.dtype) - ops.cast(ops.less(x, 0), x.dtype)


@aten("signbit")
def sign_bit(x: Value) -> Value:
    return ops.has_minus(x) if x.dtype.is_float else ops.less(orderable(x), 0)


@aten("isnan")
def is_nan(x: Value) -> Value:
    return ops.is_nan(x) if x.dtype.is_float else ops.full(x.shape, False, DType.BOOL)


@aten("isinf")
def is_infinite(x: Value) -> Value:
    return ops.equal(ops.absolute(x), math.inf) if x.dtype.is_float else ops.full(x.shape, False, DType.BOOL)


@aten("frexp.Tensor")
def split_exponent(x: Value) -> list[Value]:
    x = ops.widened(x)
    is_regular = ops.all_of(ops.not_equal(x, 0), ops.less(ops.absolute(x), math.inf))
    exponent = binary_exponent(ops.where(is_regular, ops.absolute(x), 0.5)) + 1
    return [times_power_of_two(x, -exponent), exponent]


@aten("special_log_ndtr")
def log_normal_probability(x: Value, *, dtype: DType) -> Value:
    t = widened(x, dtype) * math.sqrt(0.5)
    return ops.where(ops.less(t, -1), tosa.LOG(ops.erfcx(-t) * 0.5) - t * t, ops.log1p(ops.erfc(t) * -0.5))
