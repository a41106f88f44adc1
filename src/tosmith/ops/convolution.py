"""Convolutions over [N, *spatial, C], with 1 to 3 spatial axes and weights of [OC, *kernel, IC/groups]."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from tosmith.errors import require
from tosmith.ir import DType, Level, Value, constant, reserve, tosa
from tosmith.ops.checks import check_parts
from tosmith.ops.elementwise import add, cast
from tosmith.ops.shaping import (
    concat,
    narrow,
    pad,
    reshape,
    reverse,
    split,
    squeeze,
    strided_slice,
    transpose,
    unsqueeze,
)
from tosmith.ops.windows import UNIT, Pads, Window, as_column, checked_dilations, fitted, from_column, slide

__all__ = ["conv", "conv_transpose", "same_pads"]

_WIDER_RESULTS = {
    DType.INT8: DType.INT32,
    DType.INT16: DType.INT48,
    DType.FP8E4M3: DType.FP16,
    DType.FP8E5M2: DType.FP16,
}


def same_pads(
    sizes: Sequence[int],
    kernel: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int] | None = None,
    *,
    lower: bool = False,
) -> list[tuple[int, int]]:
    """The pads that give ceil(size / stride) outputs. An odd one goes last, or first if `lower`."""
    dilations = checked_dilations(len(sizes), kernel, strides, dilations)
    pads = []
    for size, taps, stride, dilation in zip(sizes, kernel, strides, dilations, strict=True):
        total = max((size - 1) // stride * stride + (taps - 1) * dilation + 1 - size, 0)
        before = (total + lower) // 2
        pads.append((before, total - before))
    return pads


def conv(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    strides: Sequence[int],
    pads: Pads,
    dilations: Sequence[int] | None = None,
    groups: int = 1,
    input_zp: int = 0,
    weight_zp: int = 0,
) -> Value:
    """int8 gives int32, int16 gives int48, and 16-bit floats add up in float32. A negative pad crops."""
    bias = _checked_bias(x, weight, bias, groups)
    windows = slide(x, weight.shape[1:-1], strides, pads, dilations)
    emit = functools.partial(_convolve, input_zp=input_zp, weight_zp=weight_zp)
    if _is_depthwise(weight, groups):
        return emit(x, weight, bias, windows=windows)
    return _by_group(functools.partial(emit, windows=windows), x, weight, bias, groups)


def conv_transpose(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    strides: Sequence[int],
    crops: Pads,
    dilations: Sequence[int] | None = None,
    groups: int = 1,
    input_zp: int = 0,
    weight_zp: int = 0,
) -> Value:
    """Input i adds through tap k to output `i × stride + k × dilation − before`. A negative crop extends."""
    bias = _checked_bias(x, weight, bias, groups)
    kernel = weight.shape[1:-1]
    dilations = checked_dilations(x.rank - 2, kernel, strides, dilations)
    require(len(crops) == len(kernel), f"{len(crops)} pairs of crops do not fit {len(kernel)} spatial axes")
    reaches = [(taps - 1) * dilation + 1 for taps, dilation in zip(kernel, dilations, strict=True)]
    for size, stride, reach, crop in zip(x.shape[1:-1], strides, reaches, crops, strict=True):
        full = (size - 1) * stride + reach
        require(sum(crop) < full, f"cropping {list(crop)} leaves nothing of {full} outputs")

    if x.rank < 5 and tuple(reaches) == kernel and not _is_depthwise(weight, groups):
        emit = functools.partial(
            _scatter, strides=strides, crops=crops, input_zp=input_zp, weight_zp=weight_zp
        )
        return _by_group(emit, x, weight, bias, groups)

    # It is also a plain convolution, with the kernel reversed, of the input spread out by the stride.
    pads = []
    for axis, (stride, reach, (before, after)) in enumerate(zip(strides, reaches, crops, strict=True), 1):
        if stride > 1:
            x = from_column(
                pad(as_column(x, axis), [(0, 0), (0, 0), (0, stride - 1), (0, 0)], input_zp), x, axis
            )
        weight = reverse(weight, axis)
        pads.append((reach - 1 - before, reach - stride - after))
    return conv(
        x, weight, bias, strides=[1] * len(kernel), pads=pads, dilations=dilations, groups=groups,
        input_zp=input_zp, weight_zp=weight_zp,
    )  # fmt: skip


def _is_depthwise(weight: Value, groups: int) -> bool:
    return groups > 1 and weight.shape[-1] == 1


def _accumulator(x: Value) -> DType:
    return _WIDER_RESULTS.get(x.dtype, DType.FP32)


def _zeros(count: int, dtype: DType) -> Value:
    reserve(f"a bias of {count} zeros", count * dtype.numpy.itemsize)
    return constant(np.zeros(count, dtype.numpy), dtype)


def _checked_bias(x: Value, weight: Value, bias: Value | None, groups: int) -> Value:
    """Refuse operands that do not fit each other. The bias has the type of the result."""
    require(
        x.rank == weight.rank >= 3, f"the ranks of {x.type} and {weight.type} must be equal, and 3 or more"
    )
    require(
        x.dtype is weight.dtype
        if x.dtype.is_float
        else x.dtype in _WIDER_RESULTS and weight.dtype.is_integer,
        f"TOSA cannot convolve {x.dtype} with {weight.dtype}",
    )
    outputs, inputs = weight.shape[0], weight.shape[-1] * groups
    require(groups > 0 and outputs % groups == 0, f"{outputs} output channels do not make {groups} groups")
    require(
        x.shape[-1] == inputs, f"the weights are for {inputs} input channels, and the input has {x.shape[-1]}"
    )
    dtype = _WIDER_RESULTS.get(x.dtype, x.dtype)
    if bias is None:
        return _zeros(outputs, dtype)
    require(bias.size == outputs, f"the bias must have {outputs} elements, and is {bias.type}")
    return cast(reshape(bias, [outputs]), dtype)


def _by_group(
    emit: Callable[[Value, Value, Value], Value], x: Value, weight: Value, bias: Value, groups: int
) -> Value:
    check_parts(groups, "groups")
    inputs, outputs = [weight.shape[-1]] * groups, [weight.shape[0] // groups] * groups
    return concat(
        list(map(emit, split(x, -1, inputs), split(weight, 0, outputs), split(bias, 0, outputs))), -1
    )


def _convolve(
    x: Value, weight: Value, bias: Value, *, windows: Sequence[Window], **zero_points: int
) -> Value:
    """One group, or else one group for each input channel."""
    if len(windows) == 1:
        rows = _convolve(
            unsqueeze(x, [1]), unsqueeze(weight, [1]), bias, windows=[UNIT, *windows], **zero_points
        )
        return squeeze(rows, [1])
    depthwise = weight.shape[-1] != x.shape[-1]
    runs = [max(Level.KERNEL // window.dilation, 1) for window in windows]
    if depthwise and len(windows) == 3:
        runs[0] = 1  # TOSA's depthwise convolution has no depth, so each tap along it is one of its own
    check_parts(
        math.prod(-(-w.kernel // taps) for w, taps in zip(windows, runs, strict=True)), "runs of taps"
    )
    for axis, (window, taps) in enumerate(zip(windows, runs, strict=True), 1):
        if window.kernel > taps:
            return _sum_of_parts(x, weight, bias, windows, axis, taps, zero_points)
    if depthwise and len(windows) == 3:
        depth, *plane = windows
        x = pad(x, [(0, 0), (depth.before, depth.after), (0, 0), (0, 0), (0, 0)], zero_points["input_zp"])
        x = strided_slice(x, [slice(None), slice(None, None, depth.stride)])
        planes = reshape(x, (x.shape[0] * depth.count, *x.shape[2:]))
        planes = _convolve(planes, squeeze(weight, [1]), bias, windows=plane, **zero_points)
        return reshape(planes, (*x.shape[:2], *planes.shape[1:]))

    op = tosa.DEPTHWISE_CONV2D if depthwise else tosa.CONV2D if len(windows) == 2 else tosa.CONV3D
    if depthwise:
        weight = transpose(reshape(weight, (x.shape[-1], -1, *weight.shape[1:3])), (2, 3, 0, 1))
    x, padding = fitted(x, windows, zero_points["input_zp"], [Level.KERNEL] * len(windows))
    stride, dilation = [window.stride for window in windows], [window.dilation for window in windows]
    return op(
        x,
        weight,
        bias,
        pad=padding,
        stride=stride,
        dilation=dilation,
        acc_type=_accumulator(x),
        **zero_points,
    )


def _sum_of_parts(
    x: Value,
    weight: Value,
    bias: Value,
    windows: Sequence[Window],
    axis: int,
    taps: int,
    zero_points: dict[str, int],
) -> Value:
    """Cut the kernel into runs of `taps` along `axis`, and add up their convolutions."""
    dtype = bias.dtype
    if x.dtype in (DType.FP16, DType.BF16):
        x, weight, bias = (cast(operand, DType.FP32) for operand in (x, weight, bias))
    parts = []
    for first in range(0, weight.shape[axis], taps):
        window = windows[axis - 1].part(first, taps)
        part = narrow(weight, axis, first, window.kernel)
        parts.append(
            _convolve(x, part, bias, windows=[*windows[: axis - 1], window, *windows[axis:]], **zero_points)
        )
        bias = _zeros(bias.size, bias.dtype)
    return cast(functools.reduce(add, parts), dtype)


def _scatter(
    x: Value, weight: Value, bias: Value, *, strides: Sequence[int], crops: Pads, **zero_points: int
) -> Value:
    """TOSA's own transposed convolution, which crops less than a kernel; the rest is sliced off."""
    if x.rank == 3:
        x, weight = unsqueeze(x, [1]), unsqueeze(weight, [1])
        return squeeze(
            _scatter(x, weight, bias, strides=[1, *strides], crops=[(0, 0), *crops], **zero_points), [1]
        )
    out_pad, rest = [], []
    for taps, crop in zip(weight.shape[1:3], crops, strict=True):
        before, after = (min(edge, taps - 1) for edge in crop)
        out_pad += [-before, -after]
        rest.append((before - crop[0], after - crop[1]))
    y = tosa.TRANSPOSE_CONV2D(
        x, weight, bias, out_pad=out_pad, stride=strides, acc_type=_accumulator(x), **zero_points
    )
    return pad(y, [(0, 0), *rest, (0, 0)])
