"""Convolutions, and torchvision's operators on pictures."""

import math

from tosmith import ops
from tosmith.frontends.pytorch.axes import Ints, channels_first, channels_last, per_axis
from tosmith.frontends.pytorch.registry import aten, converts
from tosmith.ir import Value


@aten("convolution")
def convolution(
    x: Value,
    weight: Value,
    bias: Value | None,
    strides: Ints,
    padding: Ints,
    dilations: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
) -> Value:
    axes = weight.rank - 2
    strides, padding, dilations, extras = (
        per_axis(n, axes) for n in (strides, padding, dilations, output_padding)
    )
    picture = channels_last(x, axes)
    if not transposed:
        pads = [(pad, pad) for pad in padding]
        weight = channels_last(weight, axes)
        y = ops.conv(picture, weight, bias, strides=strides, pads=pads, dilations=dilations, groups=groups)
        return channels_first(y, x)
    inputs, outputs, *kernel = weight.shape
    grouped = ops.reshape(weight, (groups, inputs // groups, outputs, math.prod(kernel)))
    weight = ops.reshape(ops.move_axis(grouped, 1, -1), (groups * outputs, *kernel, inputs // groups))
    crops = [(pad, pad - extra) for pad, extra in zip(padding, extras, strict=True)]
    y = ops.conv_transpose(
        picture, weight, bias, strides=strides, crops=crops, dilations=dilations, groups=groups
    )
    return channels_first(y, x)


@aten("conv1d", "conv2d", "conv3d")
def plain_convolution(
    x: Value, weight: Value, bias: Value | None, strides: Ints, padding: Ints, dilations: Ints, groups: int
) -> Value:
    return convolution(x, weight, bias, strides, padding, dilations, False, [0], groups)


@aten("conv_tbc")
def time_first_convolution(x: Value, weight: Value, bias: Value, padding: int) -> Value:
    lines, weight = ops.move_axis(x, 0, 1), ops.move_axis(weight, -1, 0)
    return ops.move_axis(ops.conv(lines, weight, bias, strides=[1], pads=[(padding, padding)]), 0, 1)


@converts("torchvision.deform_conv2d")
def deformable_convolution(
    x: Value, weight: Value, offsets: Value, mask: Value, bias: Value, *numbers: int
) -> Value:
    strides, padding, dilations, (groups, offset_groups, has_mask) = (
        numbers[:2],
        numbers[2:4],
        numbers[4:6],
        numbers[6:],
    )
    y = ops.deformable_conv(
        channels_last(x, 2), channels_last(weight, 2), channels_last(offsets, 2), bias,
        channels_last(mask, 2) if has_mask else None, strides=strides, pads=[(pad, pad) for pad in padding],
        dilations=dilations, groups=groups, offset_groups=offset_groups,
    )  # fmt: skip
    return channels_first(y, x)
