"""Operators that put the contents of windows back into a picture."""

import math

import numpy as np

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.context import static_ints
from tosmith.frontends.onnx.registry import converts
from tosmith.frontends.onnx.spatial import Ints, check_spatial, explicit_pads
from tosmith.ir import DType, Level, Value, constant, reserve
from tosmith.ops.windows import Window, whole_windows


def _per_axis(name: str, numbers: Ints, axes: int) -> Ints:
    """None at all are ones."""
    require(
        len(numbers) in (0, axes) and min(numbers, default=1) > 0,
        f"{name} must be {axes} positive numbers, and is {list(numbers)}",
    )
    return numbers or [1] * axes


@converts("MaxUnpool", since=9)
def max_unpool(
    x: Value,
    indices: Value,
    output_shape: Value | None = None,
    *,
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    """The indices count in the flattened result, also where `output_shape` enlarges it."""
    check_spatial(x)
    require(indices.shape == x.shape, f"the indices {indices.type} must have the shape of {x.type}")
    axes = x.rank - 2
    kernel, strides = _per_axis("kernel_shape", kernel_shape, axes), _per_axis("strides", strides, axes)
    if output_shape is None:
        windows = zip(x.shape[2:], kernel, strides, explicit_pads("NOTSET", pads, axes), strict=True)
        shape = [*x.shape[:2], *((n - 1) * stride + taps - sum(pad) for n, taps, stride, pad in windows)]
    else:
        shape = static_ints(output_shape, "the output shape")
    require(len(shape) == x.rank and min(shape) >= 0, f"the output shape {shape} does not fit {x.type}")
    blank = ops.full([math.prod(shape)], 0, x.dtype)
    y = ops.scatter_nd(blank, ops.reshape(indices, (x.size, 1)), ops.reshape(x, [x.size]), negative=False)
    return ops.reshape(y, shape)


@converts("Col2Im", since=18)
def col2im(
    x: Value,
    image_shape: Value,
    block_shape: Value,
    *,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    axes = image_shape.size
    require(axes and block_shape.size, "the image shape and the block shape must not be empty")
    sizes = _per_axis("the image shape", static_ints(image_shape, "the image shape"), axes)
    kernel = _per_axis("the block shape", static_ints(block_shape, "the block shape"), axes)
    strides, dilations = _per_axis("strides", strides, axes), _per_axis("dilations", dilations, axes)
    windows = []
    for size, taps, stride, dilation, pad in zip(
        sizes, kernel, strides, dilations, explicit_pads("NOTSET", pads, axes), strict=True
    ):
        count = whole_windows(size + sum(pad), taps, stride, dilation)
        require(count > 0, f"the blocks {list(kernel)} are larger than the padded image {list(sizes)}")
        windows.append(Window(size, count, taps, stride, dilation, pad[0]))
    counts, taps = [window.count for window in windows], math.prod(kernel)
    require(
        x.rank == 3 and x.shape[1] % taps == 0 and x.shape[2] == math.prod(counts),
        f"the input must be [batch, channels × {taps}, {math.prod(counts)}], and is {x.type}",
    )
    shape = (x.shape[0], x.shape[1] // taps, *sizes)
    require(4 * math.prod(shape) <= Level.BYTES, f"the image shape {list(sizes)} makes a tensor above 2 GiB")
    if not x.size:
        return ops.full(shape, 0, x.dtype)
    wide = DType.FP32 if x.dtype.is_float else DType.INT32
    y = ops.reshape(ops.cast(x, wide) if x.dtype.bits < 32 else x, (-1, *kernel, *counts))
    y = ops.transpose(y, [0, *(k + side for k in range(1, axes + 1) for side in (axes, 0))])
    y = ops.reshape(y, (-1, *(window.count * window.kernel for window in windows)))
    for axis, window in enumerate(windows, 1):
        y = _overlap_added(y, axis, window)
    return ops.cast(ops.reshape(y, shape), x.dtype)


def _overlap_added(x: Value, axis: int, window: Window) -> Value:
    """`axis` holds the taps of each window in turn. Each position gathers those that fall on it."""
    taps = np.flatnonzero(window.inside)
    taps = taps[np.argsort(window.positions.flat[taps], kind="stable")]
    positions = window.positions.flat[taps]
    turns = np.arange(taps.size) - np.searchsorted(positions, positions)
    most = int(turns.max(initial=0)) + 1
    reserve(f"the indices for an axis of {window.size} elements", 4 * window.size * most)
    sources = np.full((window.size, most), x.shape[axis], np.int32)
    sources[positions, turns] = taps
    if sources.size > taps.size:  # the gaps read a zero
        x = ops.pad(x, [(0, int(k == axis)) for k in range(x.rank)])
    return ops.reduce_sum(ops.gather(x, constant(sources), axis), [axis + 1])
