"""Conv and ConvTranspose."""

import math

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.onnx.registry import converts
from tosmith.frontends.onnx.spatial import (
    Ints,
    channels_first,
    channels_last,
    explicit_pads,
    geometry,
    is_same,
)
from tosmith.ir import Value


def checked_kernel(x: Value, weight: Value, kernel_shape: Ints) -> Ints:
    require(
        x.rank == weight.rank >= 3, f"the ranks of {x.type} and {weight.type} must be equal, and 3 or more"
    )
    kernel = weight.shape[2:]
    require(
        tuple(kernel_shape) in ((), kernel), f"kernel_shape {list(kernel_shape)} does not fit {weight.type}"
    )
    return kernel


@converts("Conv")
def conv(
    x: Value,
    weight: Value,
    bias: Value | None = None,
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
    return channels_first(ops.conv(channels_last(x), channels_last(weight), bias, groups=group, **window))


@converts("ConvTranspose")
def conv_transpose(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    kernel, axes, same = checked_kernel(x, weight, kernel_shape), x.rank - 2, is_same(auto_pad)
    strides, dilations, extras = strides or [1] * axes, dilations or [1] * axes, output_padding or [0] * axes
    if len(output_shape) == x.rank:  # some exporters list the batch and the channels too
        output_shape = output_shape[2:]
    lists = {
        "strides": strides,
        "dilations": dilations,
        "output_padding": extras,
        "output_shape": output_shape,
    }
    for name, values in lists.items():
        require(len(values) in (0, axes), f"{name} must be {axes} numbers, and is {list(values)}")

    crops = []
    for k, (before, after) in enumerate(explicit_pads(auto_pad, pads, axes)):
        size = x.shape[2 + k]
        if output_shape or same:
            full = (size - 1) * strides[k] + (kernel[k] - 1) * dilations[k] + 1 + extras[k]
            # SAME never extends the result. A larger output_shape does, at the far end.
            total = full - output_shape[k] if output_shape else max(full - size * strides[k], 0)
            before = max((total + (auto_pad != "SAME_UPPER")) // 2, 0)
            after = total - before
        crops.append((before, after - extras[k]))

    inputs, outputs = weight.shape[:2]
    require(group > 0 and inputs % group == 0, f"{inputs} input channels do not make {group} groups")
    grouped = ops.reshape(weight, (group, inputs // group, outputs, math.prod(kernel)))
    weight = ops.reshape(ops.move_axis(grouped, 1, -1), (group * outputs, *kernel, inputs // group))
    y = ops.conv_transpose(
        channels_last(x), weight, bias, strides=strides, crops=crops, dilations=dilations, groups=group
    )
    return channels_first(y)
