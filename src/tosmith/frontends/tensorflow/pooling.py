"""Pools, and the other operators that slide a window without multiplying."""

import math
from collections.abc import Callable, Sequence

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.common.operands import floats
from tosmith.frontends.common.spatial import pads_of
from tosmith.frontends.context import static_ints
from tosmith.frontends.tensorflow.data_formats import DataFormat
from tosmith.frontends.tensorflow.registry import converts
from tosmith.ir import DType, Level, Value, constant
from tosmith.ops.windows import slide


def _pool(
    function: Callable[..., Value],
    x: Value,
    form: DataFormat,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: str,
    explicit_paddings: Sequence[int] = (),
) -> Value:
    x, kernel, steps = form.channels_last(x), form.spatial(ksize, "ksize"), form.spatial(strides, "strides")
    pads = pads_of(form.padding(padding, explicit_paddings), x.shape[1:-1], kernel, steps, [1] * len(kernel))
    return form.restored(function(x, kernel=kernel, strides=steps, pads=pads))


@converts("AvgPool", "AvgPool3D")
def avg_pool(
    x: Value, *, ksize: Sequence[int], strides: Sequence[int], padding: str, data_format: str = "NHWC"
) -> Value:
    return _pool(ops.avg_pool, x, DataFormat.of(floats(x), data_format), ksize, strides, padding)


@converts("MaxPool", "MaxPool3D")
def max_pool(
    x: Value,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: str,
    explicit_paddings: Sequence[int] = (),
    data_format: str = "NHWC",
) -> Value:
    form = DataFormat.of(x, data_format)
    depth = form.ordered(ksize, "ksize")[-1]
    if depth == 1:
        return _pool(ops.max_pool, x, form, ksize, strides, padding, explicit_paddings)
    x = form.channels_last(x)
    require(
        list(ksize) == list(strides) and math.prod(ksize) == depth and not any(explicit_paddings),
        f"a pool across channels must have its window as its stride, and pool nothing else; "
        f"it has ksize {list(ksize)} and strides {list(strides)}",
    )
    require(x.shape[-1] % depth == 0, f"{x.shape[-1]} channels do not make windows of {depth}")
    return form.restored(ops.reduce_max(ops.reshape(x, (*x.shape[:-1], x.shape[-1] // depth, depth)), [-1]))


@converts("MaxPoolV2")
def max_pool_v2(x: Value, ksize: Value, strides: Value, *, padding: str, data_format: str = "NHWC") -> Value:
    window, steps = static_ints(ksize, "ksize"), static_ints(strides, "strides")
    return max_pool(x, ksize=window, strides=steps, padding=padding, data_format=data_format)


@converts("MaxPoolWithArgmax")
def max_pool_with_argmax(
    x: Value,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: str,
    include_batch_in_index: bool = False,
    Targmax: DType = DType.INT64,
) -> list[Value]:
    """An index counts the elements of a picture, or of the whole batch."""
    form = DataFormat.of(x, rank=4)
    pixels = _pool(ops.arg_max_pool, x, form, ksize, strides, padding)
    places = pixels * x.shape[3] + ops.cast(ops.positions(x.shape[3]), pixels.dtype)
    if include_batch_in_index:
        pictures = ops.reshape(ops.cast(ops.positions(x.shape[0]), pixels.dtype), (x.shape[0], 1, 1, 1))
        places = places + pictures * math.prod(x.shape[1:])
    return [_pool(ops.max_pool, x, form, ksize, strides, padding), ops.cast(places, Targmax)]


def _patches(
    x: Value, kernel: Sequence[int], strides: Sequence[int], rates: Sequence[int], padding: str, fill: float
) -> Value:
    """[N, *windows, *kernel, C]"""
    form = DataFormat.of(x, rank=len(kernel) + 2)
    steps, gaps = form.spatial(strides, "strides"), form.spatial(rates, "rates")
    pads = pads_of(padding, x.shape[1:-1], kernel, steps, gaps)
    windows = slide(x, kernel, steps, pads, gaps)
    size = x.shape[0] * x.shape[-1] * math.prod(window.count * window.kernel for window in windows)
    require(size * x.dtype.numpy.itemsize <= Level.BYTES, f"its windows hold {size} elements, above 2 GiB")
    x = ops.pad(x, [(0, 0), *pads, (0, 0)], fill)
    for axis, window in reversed(list(enumerate(windows, 1))):
        x = ops.gather(x, constant(window.positions + window.before, DType.INT32), axis)
    last = x.rank - 1
    return ops.transpose(x, (0, *range(1, last, 2), *range(2, last, 2), last))


@converts("ExtractImagePatches", "ExtractVolumePatches")
def extract_patches(
    x: Value, *, ksizes: Sequence[int], strides: Sequence[int], padding: str, rates: Sequence[int] = ()
) -> Value:
    kernel = DataFormat.of(x).spatial(ksizes, "ksizes")
    patches = _patches(x, kernel, strides, rates, padding, 0)
    return ops.reshape(patches, (*patches.shape[: x.rank - 1], math.prod(kernel) * x.shape[-1]))


@converts("Dilation2D")
def dilation(x: Value, filter: Value, *, strides: Sequence[int], rates: Sequence[int], padding: str) -> Value:
    """Morphology: the largest of input + filter in each window, padding apart."""
    require(
        filter.rank == 3 and filter.shape[-1:] == x.shape[-1:],
        f"the filter {filter.type} does not fit the input {x.type}",
    )
    kernel = filter.shape[:2]
    sums = _patches(x, kernel, strides, rates, padding, 0) + filter
    if padding != "VALID":
        inside = _patches(ops.full((1, *x.shape[1:3], 1), 1, DType.INT8), kernel, strides, rates, padding, 0)
        sums = ops.where(ops.cast(inside, DType.BOOL), sums, x.dtype.lowest)
    return ops.reduce_max(sums, [3, 4])
