"""Convolutions and pools. The option `quantized_bias_type` concerns only quantized operands."""

from collections.abc import Callable, Sequence

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.common.operands import floats
from tosmith.frontends.common.spatial import crops_of, groups_of, pads_of, pool_window
from tosmith.frontends.tflite.operands import activated
from tosmith.frontends.tflite.registry import converts
from tosmith.ir import Value


def _conv(
    x: Value,
    weight: Value,
    bias: Value | None,
    padding: str,
    strides: Sequence[int],
    dilations: Sequence[int],
) -> Value:
    groups = groups_of(floats(x), weight)
    pads = pads_of(padding, x.shape[1:-1], weight.shape[1:-1], strides, dilations)
    return ops.conv(x, weight, bias, strides=strides, pads=pads, dilations=dilations, groups=groups)


def _conv_transpose(
    x: Value,
    weight: Value,
    bias: Value | None,
    output_shape: Value,
    padding: str,
    strides: Sequence[int],
    dilations: Sequence[int],
) -> Value:
    crops = crops_of(floats(x, rank=weight.rank), weight, output_shape, padding, strides, dilations)
    return ops.conv_transpose(x, weight, bias, strides=strides, crops=crops, dilations=dilations)


@converts("CONV_2D")
def conv_2d(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    padding: str,
    stride_h: int,
    stride_w: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
    fused_activation_function: str,
    quantized_bias_type: str,
) -> Value:
    weight = floats(weight, "the weight", rank=4)
    y = _conv(x, weight, bias, padding, (stride_h, stride_w), (dilation_h_factor, dilation_w_factor))
    return activated(y, fused_activation_function)


@converts("DEPTHWISE_CONV_2D")
def depthwise_conv_2d(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    padding: str,
    stride_h: int,
    stride_w: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
    fused_activation_function: str,
    depth_multiplier: int,
) -> Value:
    """LiteRT takes the multiplier from the shapes, and some writers leave the option at 0."""
    first = floats(weight, "the weight", rank=4).shape[0]
    require(first == 1, f"the weight must be [1, height, width, channels], and is {weight.type}")
    weight = ops.transpose(weight, (3, 1, 2, 0))
    y = _conv(x, weight, bias, padding, (stride_h, stride_w), (dilation_h_factor, dilation_w_factor))
    return activated(y, fused_activation_function)


@converts("TRANSPOSE_CONV")
def transpose_conv(
    output_shape: Value,
    weight: Value,
    x: Value,
    bias: Value | None = None,
    *,
    padding: str,
    stride_h: int,
    stride_w: int,
    fused_activation_function: str,
    quantized_bias_type: str,
) -> Value:
    weight = floats(weight, "the weight", rank=4)
    y = _conv_transpose(x, weight, bias, output_shape, padding, (stride_h, stride_w), (1, 1))
    return activated(y, fused_activation_function)


@converts("CONV_3D")
def conv_3d(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    padding: str,
    stride_d: int,
    stride_h: int,
    stride_w: int,
    dilation_d_factor: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
    fused_activation_function: str,
) -> Value:
    weight = ops.move_axis(floats(weight, "the weight", rank=5), 4, 0)
    dilations = (dilation_d_factor, dilation_h_factor, dilation_w_factor)
    y = _conv(x, weight, bias, padding, (stride_d, stride_h, stride_w), dilations)
    return activated(y, fused_activation_function)


@converts("CONV_3D_TRANSPOSE")
def conv_3d_transpose(
    output_shape: Value,
    weight: Value,
    x: Value,
    bias: Value | None = None,
    *,
    padding: str,
    stride_d: int,
    stride_h: int,
    stride_w: int,
    dilation_d_factor: int,
    dilation_h_factor: int,
    dilation_w_factor: int,
    fused_activation_function: str,
) -> Value:
    weight = ops.move_axis(floats(weight, "the weight", rank=5), 3, 0)
    dilations = (dilation_d_factor, dilation_h_factor, dilation_w_factor)
    y = _conv_transpose(x, weight, bias, output_shape, padding, (stride_d, stride_h, stride_w), dilations)
    return activated(y, fused_activation_function)


def _pool(op: str, function: Callable[..., Value]) -> None:
    @converts(op)
    def convert(
        x: Value,
        *,
        padding: str,
        stride_h: int,
        stride_w: int,
        filter_height: int,
        filter_width: int,
        fused_activation_function: str,
    ) -> Value:
        strides = [stride_h, stride_w]
        kernel, pads = pool_window(floats(x), padding, (filter_height, filter_width), strides)
        return activated(function(x, kernel=kernel, strides=strides, pads=pads), fused_activation_function)


_pool("AVERAGE_POOL_2D", ops.avg_pool)
_pool("MAX_POOL_2D", ops.max_pool)
_pool("L2_POOL_2D", lambda x, **window: ops.sqrt(ops.avg_pool(x * x, **window)))
