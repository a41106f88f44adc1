"""Resizing and cropping pictures. All but the nearest neighbour give float32."""

import functools
from collections.abc import Callable

import numpy as np

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.common.spatial import checked_sizes
from tosmith.frontends.context import static
from tosmith.frontends.tensorflow.registry import converts
from tosmith.frontends.tensorflow.resize_filters import Taps, area_taps, cubic_taps, kernel_taps
from tosmith.ir import DType, Level, Value
from tosmith.ops.interpolation import neighbours


@converts("ResizeBilinear")
def resize_bilinear(
    x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    return ops.resize_bilinear(
        ops.cast(x, DType.FP32), checked_sizes(x, size), align_corners, half_pixel_centers
    )


@converts("ResizeNearestNeighbor")
def resize_nearest_neighbor(
    x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    return ops.resize_nearest(x, checked_sizes(x, size), align_corners, half_pixel_centers)


def _filtered(x: Value, size: Value, taps: Callable[[int, int], Taps]) -> Value:
    """`taps` takes an axis and its new size."""
    sizes, y = checked_sizes(x, size), ops.cast(x, DType.FP32)
    require(x.size, f"{x.type} has no elements to resize")
    for axis, count in enumerate(sizes, 1):
        y = ops.resample(y, axis, *taps(axis, count))
    return y


@converts("ResizeBicubic")
def resize_bicubic(
    x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False
) -> Value:
    coordinates = ops.bilinear_coordinates(align_corners, half_pixel_centers)
    return _filtered(x, size, lambda axis, count: cubic_taps(x.shape[axis], count, coordinates))


@converts("ResizeArea")
def resize_area(x: Value, size: Value, *, align_corners: bool = False) -> Value:
    return _filtered(x, size, lambda axis, count: area_taps(x.shape[axis], count, align_corners))


@converts("ScaleAndTranslate")
def scale_and_translate(
    x: Value,
    size: Value,
    scale: Value,
    translation: Value,
    *,
    kernel_type: str = "lanczos3",
    antialias: bool = True,
) -> Value:
    require(
        scale.shape == translation.shape == (2,), "the scale and the translation must be two numbers each"
    )
    scales, shifts = static(scale, "the scale").tolist(), static(translation, "the translation").tolist()

    def taps(axis: int, count: int) -> Taps:
        return kernel_taps(
            x.shape[axis], count, scales[axis - 1], shifts[axis - 1], kernel_type.lower(), antialias
        )

    return _filtered(x, size, taps)


@converts("CropAndResize")
def crop_and_resize(
    x: Value,
    boxes: Value,
    pictures: Value,
    size: Value,
    *,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Value:
    """A box is top, left, bottom and right, as shares of its picture."""
    require(method in ("bilinear", "nearest"), f"the method must be bilinear or nearest, and is {method!r}")
    require(
        pictures.rank == 1 and boxes.shape == (pictures.size, 4),
        f"the boxes must be [n, 4] and their indices [n], and they are {boxes.type} and {pictures.type}",
    )
    fault = f"a box's index must be below {x.shape[0]} and not negative, and is {{}}"
    pictures = ops.from_start(pictures, x.shape[0], False, fault)
    height, width = checked_sizes(x, size)
    shape = (pictures.size, height, width, x.shape[3])
    require(4 * np.prod(shape, dtype=float) <= Level.BYTES, f"a result of {list(shape)} is above 2 GiB")
    top, left, bottom, right = ops.split(boxes, 1, [1] * 4)
    rows = ops.reshape(_spread(top, bottom, x.shape[1], height), (1, pictures.size, height, 1))
    columns = ops.reshape(_spread(left, right, x.shape[2], width), (1, pictures.size, 1, width))
    inside = ops.all_of(
        ops.greater_equal(rows, 0), ops.less_equal(rows, x.shape[1] - 1),
        ops.greater_equal(columns, 0), ops.less_equal(columns, x.shape[2] - 1),
    )  # fmt: skip
    if method == "nearest":
        rows, columns = ops.round_away(rows), ops.round_away(columns)
    # The batch is sampled as a third axis, so that no picture is copied for each of its boxes.
    mode, volume = method.removeprefix("bi"), ops.unsqueeze(ops.cast(x, DType.FP32), [0])
    at = [ops.reshape(pictures, (1, pictures.size, 1, 1)), rows, columns]
    terms = (weight * y for weight, y in neighbours(volume, at, ["nearest", mode, mode], "edge"))
    crops = functools.reduce(ops.add, terms)
    return ops.reshape(ops.where(ops.unsqueeze(inside, [-1]), crops, extrapolation_value), shape)


def _spread(start: Value, end: Value, size: int, count: int) -> Value:
    """In TensorFlow's order of operations, whose rounding decides if a last sample is still inside."""
    if count == 1:
        return (start + end) * (0.5 * (size - 1))
    steps = ops.cast(ops.positions(count), start.dtype)
    return start * (size - 1) + ops.divide((end - start) * (size - 1), count - 1) * steps
