"""Convolutions. A filter is [*kernel, inputs, outputs], or if depthwise [*kernel, channels, multiplier]."""

import math
from collections.abc import Sequence

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.common.operands import floats
from tosmith.frontends.common.spatial import crops_of, groups_of, pads_of
from tosmith.frontends.context import static_ints
from tosmith.frontends.tensorflow.data_formats import DataFormat
from tosmith.frontends.tensorflow.registry import converts
from tosmith.ir import DType, Value, constant


@converts("Conv2D", "Conv3D")
def convolution(
    x: Value,
    filter: Value,
    *,
    strides: Sequence[int],
    padding: str,
    explicit_paddings: Sequence[int] = (),
    data_format: str = "NHWC",
    dilations: Sequence[int] = (),
) -> Value:
    form = DataFormat.of(floats(x), data_format, filter.rank)
    x, weight = form.channels_last(x), ops.move_axis(filter, -1, 0)
    steps, gaps = form.spatial(strides, "strides"), form.spatial(dilations, "dilations")
    pads = pads_of(form.padding(padding, explicit_paddings), x.shape[1:-1], filter.shape[:-2], steps, gaps)
    y = ops.conv(x, weight, strides=steps, pads=pads, dilations=gaps, groups=groups_of(x, weight))
    return form.restored(y)


@converts("Conv")
def batched_convolution(
    x: Value,
    filter: Value,
    *,
    strides: Sequence[int],
    padding: str,
    explicit_paddings: Sequence[int] = (),
    data_format: str = "CHANNELS_LAST",
    dilations: Sequence[int] = (),
    batch_dims: int = 1,
    groups: int = 1,
) -> Value:
    require(0 <= batch_dims == x.rank - filter.rank + 1, f"{batch_dims} batch axes do not fit {x.type}")
    batch = x.shape[:batch_dims]
    x = ops.reshape(x, (math.prod(batch), *x.shape[batch_dims:]))
    channels = x.shape[DataFormat.of(x, data_format).channels]
    require(
        groups in (1, channels // filter.shape[-2]),
        f"{channels} channels are not {groups} groups of {filter.shape[-2]}",
    )
    y = convolution(
        x, filter, strides=strides, padding=padding, explicit_paddings=explicit_paddings,
        data_format=data_format, dilations=dilations,
    )  # fmt: skip
    return ops.reshape(y, (*batch, *y.shape[1:]))


def _as_groups(filter: Value, channels: int) -> Value:
    """A depthwise filter as an ordinary one with a group for each channel."""
    height, width, inputs, multiplier = floats(filter, "the filter", rank=4).shape
    require(inputs == channels, f"the filter is for {inputs} channels, and the picture has {channels}")
    return ops.reshape(filter, (height, width, 1, inputs * multiplier))


@converts("DepthwiseConv2dNative")
def depthwise_convolution(
    x: Value,
    filter: Value,
    *,
    strides: Sequence[int],
    padding: str,
    explicit_paddings: Sequence[int] = (),
    data_format: str = "NHWC",
    dilations: Sequence[int] = (),
) -> Value:
    filter = _as_groups(filter, x.shape[DataFormat.of(x, data_format, 4).channels])
    return convolution(
        x, filter, strides=strides, padding=padding, explicit_paddings=explicit_paddings,
        data_format=data_format, dilations=dilations,
    )  # fmt: skip


@converts("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def transposed_convolution(
    input_sizes: Value,
    filter: Value,
    x: Value,
    *,
    strides: Sequence[int],
    padding: str,
    explicit_paddings: Sequence[int] = (),
    data_format: str = "NHWC",
    dilations: Sequence[int] = (),
) -> Value:
    """The attributes are those of the convolution that leads from the result to `x`."""
    form = DataFormat.of(floats(x), data_format, filter.rank)
    x, sizes = form.channels_last(x), static_ints(input_sizes, "the output shape")
    *kernel, depth, channels = filter.shape
    only_spatial = len(sizes) == len(kernel)
    shape = [x.shape[0], *sizes, depth] if only_spatial else form.ordered(sizes, "the output shape")
    groups, rest = divmod(shape[-1], depth)
    require(
        groups > 0 and not rest and channels % groups == 0,
        f"the output shape {sizes} does not fit the filter {filter.type}",
    )
    weight = ops.reshape(filter, (math.prod(kernel), depth, groups, channels // groups))
    weight = ops.reshape(ops.transpose(weight, (2, 1, 0, 3)), (shape[-1], *kernel, channels // groups))
    steps, gaps = form.spatial(strides, "strides"), form.spatial(dilations, "dilations")
    edges = form.padding(padding, explicit_paddings)
    crops = crops_of(x, weight, constant(shape, DType.INT64), edges, steps, gaps)
    return form.restored(
        ops.conv_transpose(x, weight, strides=steps, crops=crops, dilations=gaps, groups=groups)
    )


@converts("DepthwiseConv2dNativeBackpropInput")
def transposed_depthwise_convolution(
    input_sizes: Value,
    filter: Value,
    x: Value,
    *,
    strides: Sequence[int],
    padding: str,
    explicit_paddings: Sequence[int] = (),
    data_format: str = "NHWC",
    dilations: Sequence[int] = (),
) -> Value:
    sizes = static_ints(input_sizes, "the output shape")
    channels = DataFormat.of(x, data_format, 4).ordered(sizes, "the output shape")[-1]
    return transposed_convolution(
        input_sizes, _as_groups(filter, channels), x, strides=strides, padding=padding,
        explicit_paddings=explicit_paddings, data_format=data_format, dilations=dilations,
    )  # fmt: skip


@converts("BiasAdd", "BiasAddV1")
def bias_add(x: Value, bias: Value, *, data_format: str = "NHWC") -> Value:
    return x + DataFormat.of(x, data_format).along_channels(bias, x, "the bias")
