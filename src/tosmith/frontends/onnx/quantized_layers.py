"""The QLinear operators. Each is a float operator between a dequantize and a quantize, which then fold."""

import inspect
import math
from collections.abc import Callable
from typing import Any

from tosmith import ops
from tosmith.errors import ConversionError, require
from tosmith.frontends.context import Context
from tosmith.frontends.onnx import spatial
from tosmith.frontends.onnx.convolution import conv
from tosmith.frontends.onnx.integer_products import by_column, by_row
from tosmith.frontends.onnx.linalg import gemm
from tosmith.frontends.onnx.pooling import average_pool, global_average_pool
from tosmith.frontends.onnx.registry import converts
from tosmith.frontends.onnx.spatial import Ints, channels_first, channels_last, geometry
from tosmith.ir import DType, Value, tosa
from tosmith.ops.windows import slide

_F32 = DType.FP32


def _single(parameter: Value) -> Value:
    require(parameter.size == 1, f"a scale or zero point must be one number, and is {parameter.type}")
    return ops.reshape(parameter, ())


def _real(
    q: Value, scale: Value, zero_point: Value | None, shaped: Callable[[Value], Value] = _single
) -> Value:
    if zero_point:
        require(zero_point.dtype is q.dtype, f"the element types of {q.type} and {zero_point.type} differ")
    return ops.dequantize(q, shaped(scale), shaped(zero_point) if zero_point else 0)


def _stored(y: Value, scale: Value, zero_point: Value | None, like: Value) -> Value:
    if zero_point:
        return ops.quantize(y, _single(scale), _single(zero_point), zero_point.dtype)
    return ops.quantize(y, _single(scale), 0, like.dtype)


def _real_bias(bias: Value, x_scale: Value, w_scale: Value) -> Value:
    require(bias.dtype is DType.INT32, f"the bias must be int32, and is {bias.type}")
    return ops.dequantize(bias, ops.cast(x_scale, _F32) * ops.cast(w_scale, _F32))


def _in_layout(function: Callable[[Value], Value], x: Value, last: int) -> Value:
    return channels_last(function(channels_first(x))) if last else function(x)


@converts("QLinearConv", "com.microsoft.QLinearConv")
def quantized_conv(
    x: Value,
    x_scale: Value,
    x_zero_point: Value,
    w: Value,
    w_scale: Value,
    w_zero_point: Value,
    y_scale: Value,
    y_zero_point: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    channels_last: int = 0,
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    def by_channel(parameter: Value) -> Value:
        require(parameter.size in (1, w.shape[0]), f"{parameter.type} does not fit the weights {w.type}")
        return ops.reshape(parameter, (-1, *[1] * (w.rank - 1)))

    def convolved(picture: Value) -> Value:
        return conv(
            picture, weight, real_bias, auto_pad=auto_pad, dilations=dilations, group=group,
            kernel_shape=kernel_shape, pads=pads, strides=strides,
        )  # fmt: skip

    weight = _real(w, w_scale, w_zero_point, by_channel)
    real_bias = bias and _real_bias(bias, _single(x_scale), ops.reshape(w_scale, [-1]))
    y = _in_layout(convolved, _real(x, x_scale, x_zero_point), channels_last)
    return _stored(y, y_scale, y_zero_point, x)


@converts("QLinearMatMul")
def quantized_matmul(
    a: Value,
    a_scale: Value,
    a_zero_point: Value,
    b: Value,
    b_scale: Value,
    b_zero_point: Value,
    y_scale: Value,
    y_zero_point: Value,
) -> Value:
    left = _real(a, a_scale, a_zero_point, lambda parameter: by_row(parameter, a))
    y = ops.matmul(left, _real(b, b_scale, b_zero_point, lambda parameter: by_column(parameter, b)))
    return ops.quantize(y, by_row(y_scale, y), by_row(y_zero_point, y), y_zero_point.dtype)


@converts("com.microsoft.QGemm")
def quantized_gemm(
    a: Value,
    a_scale: Value,
    a_zero_point: Value,
    b: Value,
    b_scale: Value,
    b_zero_point: Value,
    c: Value | None = None,
    y_scale: Value | None = None,
    y_zero_point: Value | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    """C is on the scale of the product, alpha included. Without a scale of its own, the result is float."""
    require(b.rank == 2, f"B must be a matrix, and is {b.type}")
    columns = ops.transpose(b, (1, 0)) if transB else b
    weight = _real(columns, b_scale, b_zero_point, lambda parameter: by_column(parameter, columns))
    bias = c and _real_bias(c, _single(a_scale), by_column(b_scale, columns))
    y = gemm(_real(a, a_scale, a_zero_point), weight, bias, alpha=alpha, beta=alpha, transA=transA)
    return _stored(y, y_scale, y_zero_point, a) if y_scale else y


def _binary(op: str, function: Callable[[Value, Value], Value]) -> None:
    @converts(f"com.microsoft.{op}")
    def convert(
        a: Value,
        a_scale: Value,
        a_zero_point: Value | None = None,
        b: Value | None = None,
        b_scale: Value | None = None,
        b_zero_point: Value | None = None,
        y_scale: Value | None = None,
        y_zero_point: Value | None = None,
    ) -> Value:
        y = function(_real(a, a_scale, a_zero_point), _real(_given(b, 3), _given(b_scale, 4), b_zero_point))
        return _stored(y, _given(y_scale, 6), y_zero_point, a)


def _given(operand: Value | None, index: int) -> Value:
    """An input that is required, though it follows an optional one."""
    if operand is None:
        raise ConversionError(f"it lacks input {index}")
    return operand


_binary("QLinearAdd", ops.add)
_binary("QLinearMul", ops.multiply)


def _unary(op: str) -> Callable[[Callable[..., Value]], None]:
    """Registers a function of one float, with its attributes, as an operator on a quantized tensor."""

    def register(function: Callable[..., Value]) -> None:
        def convert(
            x: Value,
            x_scale: Value,
            x_zero_point: Value | None = None,
            y_scale: Value | None = None,
            y_zero_point: Value | None = None,
            **attrs: Any,
        ) -> Value:
            y = function(_real(x, x_scale, x_zero_point), **attrs)
            return _stored(y, _given(y_scale, 3), y_zero_point, x)

        # The driver checks a layer against the signature, so it must name the attributes.
        own = inspect.signature(convert)
        _, *attributes = inspect.signature(function).parameters.values()
        *operands, _ = own.parameters.values()
        vars(convert)["__signature__"] = own.replace(parameters=[*operands, *attributes])
        converts(f"com.microsoft.{op}")(convert)

    return register


@_unary("QLinearSigmoid")
def sigmoid(x: Value) -> Value:
    return tosa.SIGMOID(x)


@_unary("QLinearLeakyRelu")
def leaky_relu(x: Value, *, alpha: float = 0.01) -> Value:
    return ops.prelu(x, alpha)


@_unary("QLinearSoftmax")
def softmax(x: Value, *, opset: int, axis: int = -1) -> Value:
    """Before opset 13, all the axes from `axis` on count as one."""
    if opset >= 13:
        return ops.softmax(x, axis)
    rows = math.prod(x.shape[: ops.normalize_axis(axis, x.rank)])
    return ops.reshape(ops.softmax(ops.reshape(x, (rows, -1))), x.shape)


@_unary("QLinearAveragePool")
def windowed_mean(
    x: Value,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    channels_last: int = 0,
    count_include_pad: int = 0,
    pads: Ints = (),
    strides: Ints = (),
    context: Context,
) -> Value:
    """Unlike AveragePool, `count_include_pad` also counts what `ceil_mode` adds beyond the pads."""

    def pooled(picture: Value) -> Value:
        window = geometry(picture, kernel_shape, auto_pad=auto_pad, pads=pads, strides=strides, dilations=())
        widths = pads
        if ceil_mode and count_include_pad and auto_pad == "NOTSET":
            slid = slide(
                spatial.channels_last(picture), kernel_shape, window["strides"], window["pads"], None, True
            )
            widths = [*(axis.before for axis in slid), *(max(axis.after, 0) for axis in slid)]
        return average_pool(
            picture, kernel_shape=kernel_shape, auto_pad=auto_pad, ceil_mode=ceil_mode,
            count_include_pad=count_include_pad, pads=widths, strides=strides, context=context,
        )  # fmt: skip

    return _in_layout(pooled, x, channels_last)


@_unary("QLinearGlobalAveragePool")
def global_mean(x: Value, *, channels_last: int = 0) -> Value:
    return _in_layout(global_average_pool, x, channels_last)


@_unary("QLinearReduceMean")
def mean(x: Value, *, axes: Ints, keepdims: int) -> Value:
    return ops.reduce_mean(x, axes or None, bool(keepdims))


@converts("com.microsoft.QLinearConcat")
def quantized_concat(y_scale: Value, y_zero_point: Value, *operands: Value, axis: int) -> Value:
    require(
        operands and len(operands) % 3 == 0,
        f"each tensor needs a scale and a zero point, and there are {len(operands)} operands",
    )
    parts = list(map(_real, operands[::3], operands[1::3], operands[2::3]))
    return _stored(ops.concat(parts, axis), y_scale, y_zero_point, operands[0])


@converts("com.microsoft.QLinearWhere")
def quantized_where(
    condition: Value,
    a: Value,
    a_scale: Value,
    a_zero_point: Value,
    b: Value,
    b_scale: Value,
    b_zero_point: Value,
    y_scale: Value,
    y_zero_point: Value,
) -> Value:
    y = ops.where(condition, _real(a, a_scale, a_zero_point), _real(b, b_scale, b_zero_point))
    return _stored(y, y_scale, y_zero_point, a)
