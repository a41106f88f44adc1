"""Resize, Upsample and Pad."""

import math
from collections.abc import Sequence

import numpy as np

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.context import Context, static, static_ints
from tosmith.frontends.onnx.registry import converts
from tosmith.frontends.onnx.spatial import Ints, paired
from tosmith.ir import DType, Value, constant


def _floats(value: Value | None, what: str) -> list[float]:
    """An operand that is left out may also be given as an empty tensor."""
    return [] if value is None else [float(item) for item in static(value, what).flat]


def _scaled(dims: Ints, scales: Sequence[float]) -> list[int]:
    require(len(scales) == len(dims), f"{len(scales)} scales do not fit {len(dims)} axes")
    require(
        all(0 < scale < 2**31 for scale in scales),
        f"the scales must be positive and below 2³¹, and are {list(scales)}",
    )
    # In float32, 10 × 0.7 is 7, as the exporter meant it; in float64 it falls just short.
    return [int(np.float32(scale) * np.float32(dim)) for scale, dim in zip(scales, dims, strict=True)]


def _proportional(dims: Ints, sizes: Ints, policy: str) -> tuple[list[int], list[float]]:
    """The sizes and scales that keep the aspect ratio."""
    choices = {"not_larger": min, "not_smaller": max}
    require(policy in choices, f"keep_aspect_ratio_policy cannot be {policy!r}")
    require(all(dims), f"the sizes {list(dims)} have no aspect ratio")
    scale = choices[policy](size / dim for size, dim in zip(sizes, dims, strict=True))
    return [int(scale * dim + 0.5) for dim in dims], [scale] * len(dims)


@converts("Resize", since=11)
def resize(
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    antialias: int = 0,
    axes: Ints = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    context: Context,
) -> Value:
    axes = ops.normalize_axes(axes or range(x.rank), x.rank)
    dims, factors = [x.shape[axis] for axis in axes], _floats(scales, "scales")
    counts = [] if sizes is None else static_ints(sizes, "sizes")
    require(bool(factors) != bool(counts), "it must have either scales or sizes")
    if factors:
        counts = _scaled(dims, factors)
    elif keep_aspect_ratio_policy != "stretch":
        require(len(counts) == len(dims), f"{len(counts)} sizes do not fit {len(dims)} axes")
        counts, factors = _proportional(dims, counts, keep_aspect_ratio_policy)
    region = _floats(roi, "roi") if coordinate_transformation_mode == "tf_crop_and_resize" else []
    require(len(region) in (0, 2 * len(axes)), f"roi must be {2 * len(axes)} numbers, and is {region}")
    require(all(map(math.isfinite, region)), f"roi must be finite, and is {region}")
    regions = list(zip(region[: len(axes)], region[len(axes) :], strict=False))
    kept = [k for k, (dim, count) in enumerate(zip(dims, counts, strict=False)) if dim == count]
    if any((factors and factors[k] != 1) or (regions and regions[k] != (0, 1)) for k in kept):
        context.note("it resamples an axis that keeps its size, which ONNX Runtime may copy instead")
    if x.dtype.is_integer and mode == "linear" and not antialias:
        context.note("interpolated integers are rounded to the nearest, where ONNX Runtime may truncate them")
    return ops.resize(
        x,
        axes,
        counts,
        mode=mode,
        coordinates=coordinate_transformation_mode,
        scales=factors or None,
        rounding=nearest_mode,
        cubic_coeff_a=cubic_coeff_a,
        exclude_outside=bool(exclude_outside),
        antialias=bool(antialias),
        roi=regions,
        extrapolation_value=extrapolation_value,
    )


@converts("Upsample", since=7)
def upsample(x: Value, *, scales: Sequence[float], mode: str = "nearest") -> Value:
    """Samples start at the first element. "nearest" rounds up on the axes that shrink, and else down."""
    mode = "linear" if mode == "bilinear" else mode  # as old exporters spell it
    require(mode in ("nearest", "linear"), f"the mode must be nearest or linear, and is {mode!r}")
    sizes = _scaled(x.shape, scales)
    for rounding in ("ceil", "floor"):
        axes = [k for k in range(x.rank) if (mode == "nearest" and scales[k] < 1) == (rounding == "ceil")]
        counts, factors = [sizes[k] for k in axes], [scales[k] for k in axes]
        x = ops.resize(
            x, axes, counts, mode=mode, coordinates="asymmetric", scales=factors, rounding=rounding
        )
    return x


@converts("Upsample", since=9)
@converts("Resize", since=10)
def upsample_by_operand(x: Value, scales: Value, *, mode: str = "nearest") -> Value:
    return upsample(x, scales=_floats(scales, "scales"), mode=mode)


def _padded(x: Value, widths: Sequence[tuple[int, int]], mode: str, fill: Value | None) -> Value:
    ops.check_choice("the mode", mode, ("constant", "reflect", "edge", "wrap"))
    if mode != "constant":
        return ops.pad_with(x, widths, mode)
    if fill is None or not fill.size:
        return ops.pad(x, widths)
    require(fill.size == 1, f"constant_value must be one number, and is {fill.type}")
    if fill.data is not None:
        return ops.pad(x, widths, fill.data.item())
    # TOSA's PAD takes only a constant, so the value is chosen wherever the mask is padding.
    dims = [dim if any(pair) else 1 for dim, pair in zip(x.shape, widths, strict=True)]
    inside = ops.pad(ops.full(dims, True, DType.BOOL), widths)
    return ops.where(inside, ops.pad(x, widths), ops.reshape(fill, ()))


@converts("Pad", since=2)
def pad_by_attributes(x: Value, *, pads: Ints, mode: str = "constant", value: float = 0.0) -> Value:
    return _padded(x, paired(pads, x.rank), mode, constant(value))


@converts("Pad", since=11)
def pad(
    x: Value,
    pads: Value,
    constant_value: Value | None = None,
    axes: Value | None = None,
    *,
    mode: str = "constant",
) -> Value:
    chosen = ops.normalize_axes(range(x.rank) if axes is None else static_ints(axes, "axes"), x.rank)
    widths = dict(zip(chosen, paired(static_ints(pads, "pads"), len(chosen)), strict=True))
    return _padded(x, [widths.get(axis, (0, 0)) for axis in range(x.rank)], mode, constant_value)
