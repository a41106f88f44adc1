"""Resizing pictures, at LiteRT's sample positions."""

import numpy as np

from tosmith import ops
from tosmith.frontends.common.operands import floats
from tosmith.frontends.common.spatial import checked_sizes
from tosmith.frontends.tflite.registry import converts
from tosmith.ir import DType, Value, constant, reserve


@converts("RESIZE_BILINEAR")
def resize_bilinear(
    x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    return ops.resize_bilinear(floats(x), checked_sizes(x, size), align_corners, half_pixel_centers)


@converts("RESIZE_NEAREST_NEIGHBOR")
def resize_nearest_neighbor(
    x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    sizes = checked_sizes(x, size)
    if align_corners and half_pixel_centers:
        for axis, count in enumerate(sizes, 1):
            x = ops.gather(x, _aligned_centers(x.shape[axis], count), axis)
        return x
    return ops.resize_nearest(x, sizes, align_corners, half_pixel_centers)


def _aligned_centers(size: int, count: int) -> Value:
    """Only LiteRT takes both flags at once. That moves the picture even when its size stays."""
    reserve(f"the places of {count} samples", 32 * count)
    step = np.float32((size - 1) / (count - 1) if count > 1 else size)
    positions = (np.arange(count, dtype=np.float32) + 0.5) * step
    return constant(np.minimum(np.floor(positions.astype(np.float64) + 0.5), size - 1), DType.INT32)
