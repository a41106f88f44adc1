"""Operators that pick elements."""

from collections.abc import Sequence

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.context import static_ints, static_number
from tosmith.frontends.onnx.registry import REGISTRY, converts
from tosmith.ir import DType, Value

REGISTRY.refuses(
    "Compress", "NonMaxSuppression", "NonZero", "Unique",
    because="its output size depends on the data, and TOSA shapes are static",
)  # fmt: skip

_OPEN_ENDS = (2**31 - 1, 2**63 - 1)


@converts("Gather")
def gather(x: Value, indices: Value, *, axis: int = 0) -> Value:
    return ops.gather(x, indices, axis)


@converts("GatherElements")
def gather_elements(x: Value, indices: Value, *, axis: int = 0) -> Value:
    return ops.gather_elements(x, indices, axis)


@converts("GatherND")
def gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    return ops.gather_nd(x, indices, batch_dims)


@converts("OneHot")
def one_hot_from_start(indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Value:
    require(values.size == 2, f"values must be two numbers, off and on, and is {values.type}")
    off, on = ops.unstack(ops.reshape(values, [2]), 0)
    return ops.one_hot(ops.cast(indices, DType.INT64), int(static_number(depth, "depth")), on, off, axis)


@converts("OneHot", since=11)
def one_hot(indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Value:
    """A negative index counts from the end."""
    places = ops.cast(indices, DType.INT64)
    places = ops.where(
        ops.less(places, 0), ops.minimum(places, 0) + int(static_number(depth, "depth")), places
    )
    return one_hot_from_start(places, depth, values, axis=axis)


@converts("Slice")
def slice_by_attributes(
    x: Value, *, starts: Sequence[int], ends: Sequence[int], axes: Sequence[int] = ()
) -> Value:
    return _slice(x, starts, ends, axes, ())


@converts("Slice", since=10)
def slice_by_inputs(
    x: Value, starts: Value, ends: Value, axes: Value | None = None, steps: Value | None = None
) -> Value:
    return _slice(
        x,
        static_ints(starts, "starts"),
        static_ints(ends, "ends"),
        static_ints(axes, "axes") if axes else (),
        static_ints(steps, "steps") if steps else (),
    )


def _slice(
    x: Value, starts: Sequence[int], ends: Sequence[int], axes: Sequence[int], steps: Sequence[int]
) -> Value:
    axes, steps = ops.normalize_axes(axes or range(len(starts)), x.rank), steps or [1] * len(starts)
    lengths = [len(starts), len(ends), len(axes), len(steps)]
    require(len(set(lengths)) == 1, f"starts, ends, axes and steps must be of one length, and are {lengths}")
    slices = [slice(None)] * x.rank
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backwards, ONNX moves a start before the first element onto it, where Python finds nothing.
        # ONNX Runtime reads the largest integer as "to the end" in either direction.
        slices[axis] = slice(max(start, -x.shape[axis]), None if end in _OPEN_ENDS else end, step)
    return ops.strided_slice(x, slices)
