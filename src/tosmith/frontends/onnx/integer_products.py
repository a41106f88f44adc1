"""Convolutions and matrix products whose results are exact sums of integers, scaled or not."""

from collections.abc import Callable

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.onnx.convolution import checked_kernel
from tosmith.frontends.onnx.quantization import dynamic_quantize_linear
from tosmith.frontends.onnx.registry import converts
from tosmith.frontends.onnx.spatial import Ints, channels_first, channels_last, geometry
from tosmith.ir import DType, Value, constant
from tosmith.passes.simplification import scalar

_I8, _I32 = DType.INT8, DType.INT32


def by_row(parameter: Value, a: Value) -> Value:
    """A scale or zero point of the left matrix, in a shape that broadcasts to it and to the product."""
    if parameter.size == 1:
        return ops.reshape(parameter, ())
    rows = ops.unsqueeze(parameter, [1]) if parameter.rank == 1 else parameter
    fits = a.rank > 1 and rows.shape[-1] == 1 and ops.broadcast_shapes(rows.shape, a.shape) == a.shape
    require(fits, f"{parameter.type} does not fit the rows of {a.type}")
    return rows


def by_column(parameter: Value, b: Value) -> Value:
    """The same for the right matrix."""
    if parameter.size == 1:
        return ops.reshape(parameter, ())
    fits = b.rank > 1 and parameter.shape[-2:-1] in ((), (1,))
    fits = fits and ops.broadcast_shapes(parameter.shape, b.shape) == b.shape
    require(fits, f"{parameter.type} does not fit the columns of {b.type}")
    return parameter


def _as_int8(x: Value, zero_point: Value | None) -> tuple[Value, int, Value | None]:
    """The operand, and its zero point: a number that TOSA takes, or else 0 and an int32 tensor."""
    require(x.dtype in (_I8, DType.UINT8), f"the operands must be int8 or uint8, and one is {x.type}")
    zero_point = zero_point or constant(0, x.dtype)
    require(zero_point.dtype is x.dtype, f"the element types of {x.type} and {zero_point.type} differ")
    if x.dtype is DType.UINT8:
        x, zero_point = ops.to_signed(x), ops.to_signed(zero_point)
    number = scalar(zero_point)
    return (x, 0, ops.cast(zero_point, _I32)) if number is None else (x, int(number), None)


def _centered(
    product: Callable[[Value, Value, int, int], Value],
    a: Value,
    a_zero_point: Value | None,
    b: Value,
    b_zero_point: Value | None,
) -> Value:
    """(a − p)(b − q) = ab − p·1b − q·a1 + pq·11, for the zero points that are not one constant."""
    (a, a_zp, p), (b, b_zp, q) = _as_int8(a, a_zero_point), _as_int8(b, b_zero_point)

    def with_left(left: Value, left_zp: int) -> Value:
        sums = product(left, b, left_zp, b_zp)
        return sums - product(left, ops.full(b.shape, 1, _I8), left_zp, 0) * q if q else sums

    return with_left(a, a_zp) - with_left(ops.full(a.shape, 1, _I8), 0) * p if p else with_left(a, a_zp)


@converts("ConvInteger")
def conv_integer(
    x: Value,
    weight: Value,
    x_zero_point: Value | None = None,
    w_zero_point: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    kernel = checked_kernel(x, weight, kernel_shape)
    window = geometry(x, kernel, auto_pad=auto_pad, pads=pads, strides=strides, dilations=dilations)
    for zero_point, counts in ((x_zero_point, {1}), (w_zero_point, {1, weight.shape[0]})):
        if zero_point:
            wanted = " or ".join(map(str, sorted(counts)))
            require(zero_point.size in counts, f"a zero point must have {wanted} elements: {zero_point.type}")

    def product(picture: Value, kernels: Value, input_zp: int, weight_zp: int) -> Value:
        return ops.conv(picture, kernels, groups=group, input_zp=input_zp, weight_zp=weight_zp, **window)

    p, q = (zero_point and ops.reshape(zero_point, [-1]) for zero_point in (x_zero_point, w_zero_point))
    return channels_first(_centered(product, channels_last(x), p, channels_last(weight), q))


@converts("MatMulInteger")
def matmul_integer(
    a: Value, b: Value, a_zero_point: Value | None = None, b_zero_point: Value | None = None
) -> Value:
    p, q = a_zero_point and by_row(a_zero_point, a), b_zero_point and by_column(b_zero_point, b)
    if a.rank == 1 < b.rank:
        return ops.squeeze(matmul_integer(ops.unsqueeze(a, [0]), b, p, q), [-2])
    if b.rank == 1 < a.rank:
        return ops.squeeze(matmul_integer(a, ops.unsqueeze(b, [1]), p, q), [-1])
    return _centered(ops.integer_matmul, a, p, b, q)


@converts("com.microsoft.MatMulIntegerToFloat")
def matmul_integer_to_float(
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero_point: Value | None = None,
    b_zero_point: Value | None = None,
    bias: Value | None = None,
) -> Value:
    require(min(a.rank, b.rank) > 1 or a_scale.size * b_scale.size == 1, "a vector takes only one scale")
    scale = ops.cast(by_row(a_scale, a), DType.FP32) * ops.cast(by_column(b_scale, b), DType.FP32)
    real = ops.cast(matmul_integer(a, b, a_zero_point, b_zero_point), DType.FP32) * scale
    return ops.cast(real + ops.cast(bias, DType.FP32) if bias else real, a_scale.dtype)


@converts("com.microsoft.DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    a: Value, b: Value, b_scale: Value, b_zero_point: Value | None = None, bias: Value | None = None
) -> Value:
    stored, a_scale, a_zero_point = dynamic_quantize_linear(a)
    return matmul_integer_to_float(stored, b, a_scale, b_scale, a_zero_point, b_zero_point, bias)
