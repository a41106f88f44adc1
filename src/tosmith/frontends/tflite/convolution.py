"""Convolutions and pools. The option `quantized_bias_type` concerns only quantized operands."""

from collections.abc import Callable, Sequence

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.context import static_ints
from tosmith.frontends.tflite.operands import activated, floats
from tosmith.frontends.tflite.registry import converts
from tosmith.ir import Value


def pads_of(
    padding: str,
    sizes: Sequence[int],
    kernel: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
) -> list[tuple[int, int]]:
    require(padding in ("SAME", "VALID"), f"the padding must be SAME or VALID, and is {padding}")
    require(
        min(*kernel, *strides, *dilations) > 0,
        f"kernel {list(kernel)}, strides {list(strides)} and dilations {list(dilations)} must be positive",
    )
    return ops.same_pads(sizes, kernel, strides, dilations) if padding == "SAME" else [(0, 0)] * len(sizes)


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


def groups_of(x: Value, weight: Value) -> int:
    """`weight` is [outputs, *kernel, inputs], and there are groups if `x` has more channels than that."""
    require(x.rank == weight.rank, f"the input must have rank {weight.rank}, and is {x.type}")
    channels, inputs = x.shape[-1], weight.shape[-1]
    require(inputs and channels % inputs == 0, f"{channels} channels do not make groups of {inputs}")
    return channels // inputs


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


def crops_of(
    x: Value,
    weight: Value,
    output_shape: Value,
    padding: str,
    strides: Sequence[int],
    dilations: Sequence[int],
) -> list[tuple[int, int]]:
    """`padding` is that of the convolution that leads from `output_shape` to `x`."""
    shape = static_ints(output_shape, "the output shape")
    fault = f"the output shape {shape} does not fit the input {x.type}"
    require(len(shape) == x.rank == weight.rank and min(shape) > 0, fault)
    require((shape[0], shape[-1]) == (x.shape[0], weight.shape[0]), fault)
    crops = []
    for axis, (before, after) in enumerate(
        pads_of(padding, shape[1:-1], weight.shape[1:-1], strides, dilations)
    ):
        size, stride = shape[axis + 1], strides[axis]
        full = (x.shape[axis + 1] - 1) * stride + (weight.shape[axis + 1] - 1) * dilations[axis] + 1
        require(0 <= before + size + after - full < stride, fault)
        crops.append((before, full - before - size))
    return crops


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


def pool_window(
    x: Value, padding: str, kernel: Sequence[int], strides: Sequence[int]
) -> tuple[Sequence[int], list[tuple[int, int]]]:
    """The kernel and the pads."""
    require(x.rank == 4, f"the input must have rank 4, and is {x.type}")
    sizes = x.shape[1:3]
    if padding == "SAME":  # at this length, every window already holds the whole axis
        kernel = [min(taps, 2 * size - 1) for taps, size in zip(kernel, sizes, strict=True)]
    return kernel, pads_of(padding, sizes, kernel, strides, (1, 1))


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
