"""`interpolate` and `grid_sample`."""

import math
from collections.abc import Sequence

import numpy as np

from tosmith import ops
from tosmith.frontends.context import Context
from tosmith.frontends.pytorch.arrays import to_array, to_tensor
from tosmith.frontends.pytorch.axes import Ints, channels_first, channels_last
from tosmith.frontends.pytorch.calls import call_of
from tosmith.frontends.pytorch.registry import aten
from tosmith.ir import Array, DType, Value, constant, reserve
from tosmith.ops.sampling import Sampling

Factors = Sequence[float | None]

_SAMPLING_MODES = ("linear", "nearest", "cubic")
_FINEST_WEIGHTS = 22  # bits after the point, for uint8


def _sized(
    x: Value, sizes: Ints | None, given: Sequence[Factors | float | None]
) -> tuple[list[int], list[float]]:
    """The new sizes, and the scales that place the samples. One overload has the factors in a list."""
    old = x.shape[2:]
    factors = (
        given[0] if isinstance(given[0], Sequence) else [f if isinstance(f, float) else None for f in given]
    )
    factors = [*factors, *[None] * (len(old) - len(factors))]
    sizes = list(sizes or [math.floor(size * (f or 0)) for size, f in zip(old, factors, strict=True)])
    return sizes, [f if f and f > 0 else new / size for f, new, size in zip(factors, sizes, old, strict=True)]


def _nearest(name: str, coordinates: str) -> None:
    @aten(*(f"{name}{axes}d{overload}" for axes in (1, 2, 3) for overload in ("", ".vec")))
    def convert(x: Value, sizes: Ints | None, *factors: Factors | float | None, context: Context) -> Value:
        """Which element lies nearest depends on PyTorch's choice of kernel, so it is asked."""
        new, scales = _sized(x, sizes, factors)
        reserve("the places of its samples", 8 * (math.prod(new) + math.prod(x.shape[2:])))
        axes, samplings = range(2, x.rank), []
        for axis, count, scale in zip(axes, new, scales, strict=True):
            ramp = np.arange(x.shape[axis], dtype=np.float32).reshape(-1, *[1] * (x.rank - 1 - axis))
            picture = to_tensor(np.broadcast_to(ramp, (1, 1, *x.shape[2:])))
            read = to_array(call_of(context).traced.target(picture, sizes, *factors))
            wanted = np.moveaxis(read, axis, -1).reshape(-1, count)[0]
            usual = Sampling(x.shape[axis], count, scale, coordinates, by_step=True).nearest("floor")
            if not np.array_equal(wanted, usual):
                x, scale = ops.gather(x, constant(wanted, DType.INT32), axis), 1
            samplings.append(scale)
        return ops.resize(
            x,
            axes,
            new,
            mode="nearest",
            coordinates=coordinates,
            scales=samplings,
            rounding="floor",
            by_step=True,
        )


_nearest("upsample_nearest", "asymmetric")
_nearest("_upsample_nearest_exact", "tf_half_pixel_for_nn")


def _interpolating(name: str, mode: str) -> None:
    antialias = name.endswith("_aa")

    @aten(name, f"{name}.vec")
    def convert(x: Value, sizes: Ints | None, align_corners: bool, *factors: Factors | float | None) -> Value:
        new, scales = _sized(x, sizes, factors)
        old = x.shape[2:]
        if align_corners:
            scales = [
                (count - 1) / (size - 1) if min(size, count) > 1 else math.inf
                for size, count in zip(old, new, strict=True)
            ]
        if (
            mode == "linear" or antialias or x.dtype is DType.UINT8
        ):  # these kernels copy an axis that keeps its size
            scales = [
                1 if size == count else scale for size, count, scale in zip(old, new, scales, strict=True)
            ]
        # The antialiased kernels take the corners' scale, and still sample at the centres of pixels.
        coordinates = "align_corners" if align_corners and not antialias else "half_pixel"
        cubic = -0.5 if antialias else -0.75
        if x.dtype is DType.UINT8:
            for axis in reversed(range(2, x.rank)):
                sampling = Sampling(old[axis - 2], new[axis - 2], scales[axis - 2], coordinates)
                x = _in_fixed_point(
                    x, axis, *sampling.taps(cubic if mode == "cubic" else None, antialias, antialias)
                )
            return x
        return ops.resize(
            x, range(2, x.rank), new, mode=mode, coordinates=coordinates, scales=scales, cubic_coeff_a=cubic,
            antialias=antialias, exclude_outside=antialias,
        )  # fmt: skip


def _in_fixed_point(x: Value, axis: int, indices: Array, weights: Array) -> Value:
    """PyTorch rounds the weights for uint8 to int16, and the result after each axis."""
    for tap in reversed(range(1, indices.shape[1])):  # taps beyond an edge read its element, and count as one
        repeats = indices[:, tap] == indices[:, tap - 1]
        weights[repeats, tap - 1] += weights[repeats, tap]
        weights[repeats, tap] = 0
    bits = next(
        (n for n in range(_FINEST_WEIGHTS) if weights.max() * 2 ** (n + 1) + 0.5 >= 2**15), _FINEST_WEIGHTS
    )
    whole = np.trunc(weights * 2**bits + np.copysign(0.5, weights))
    total = ops.resample(ops.cast(x, DType.INT32), axis, indices, whole) + (1 << bits - 1)
    return ops.cast(ops.clamp(ops.shift_right(total, constant(bits, DType.INT32)), 0, 255), DType.UINT8)


for _name in ("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d", "_upsample_bilinear2d_aa"):
    _interpolating(_name, "linear")
for _name in ("upsample_bicubic2d", "_upsample_bicubic2d_aa"):
    _interpolating(_name, "cubic")


@aten("grid_sampler", "grid_sampler_2d", "grid_sampler_3d")
def grid_sample(x: Value, grid: Value, mode: int, padding: int, align_corners: bool) -> Value:
    edges = ("zeros", "edge", "reflect" if align_corners else "symmetric")[padding]
    coordinates = [
        (at + 1) * ((size - 1) / 2) if align_corners else (at + 1) * (size / 2) - 0.5
        for at, size in zip(reversed(ops.unstack(ops.as_real(grid), -1)), x.shape[2:], strict=True)
    ]
    return channels_first(
        ops.sample(channels_last(x, x.rank - 2), coordinates, _SAMPLING_MODES[mode], edges), x
    )
