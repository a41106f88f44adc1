"""Resizing pictures, at LiteRT's sample positions."""

import numpy as np

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.context import static_ints
from tosmith.frontends.tflite.operands import floats
from tosmith.frontends.tflite.registry import converts
from tosmith.ir import DType, Level, Value, constant


def checked_sizes(x: Value, size: Value) -> list[int]:
    sizes = static_ints(size, "the size")
    require(x.rank == 4, f"the input must have rank 4, and is {x.type}")
    require(len(sizes) == 2 and min(sizes) > 0, f"the size must be a height and a width, and is {sizes}")
    require(x.shape[0] * sizes[0] * sizes[1] * x.shape[3] <= Level.BYTES, f"the size {sizes} is above 2 GiB")
    return sizes


def bilinear_coordinates(align_corners: bool = False, half_pixel_centers: bool = False) -> str:
    require(
        not (align_corners and half_pixel_centers), "align_corners and half_pixel_centers exclude each other"
    )
    return "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"


@converts("RESIZE_BILINEAR")
def resize_bilinear(
    x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    coordinates = bilinear_coordinates(align_corners, half_pixel_centers)
    return ops.resize(
        floats(x), (1, 2), checked_sizes(x, size), mode="linear", coordinates=coordinates, by_step=True
    )


@converts("RESIZE_NEAREST_NEIGHBOR")
def resize_nearest_neighbor(
    x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    sizes = checked_sizes(x, size)
    if align_corners and half_pixel_centers:
        for axis, count in enumerate(sizes, 1):
            x = ops.gather(x, _aligned_centers(x.shape[axis], count), axis)
        return x
    if align_corners:
        coordinates, rounding = "align_corners", "round_prefer_ceil"
    else:
        coordinates, rounding = "tf_half_pixel_for_nn" if half_pixel_centers else "asymmetric", "floor"
    return ops.resize(
        x, (1, 2), sizes, mode="nearest", coordinates=coordinates, rounding=rounding, by_step=True
    )


def _aligned_centers(size: int, count: int) -> Value:
    """Only LiteRT takes both flags at once. That moves the picture even when its size stays."""
    step = np.float32((size - 1) / (count - 1) if count > 1 else size)
    positions = (np.arange(count, dtype=np.float32) + 0.5) * step
    return constant(np.minimum(np.floor(positions.astype(np.float64) + 0.5), size - 1), DType.INT32)
