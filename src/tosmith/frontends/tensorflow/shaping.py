"""Operators that change a shape, or join, split and reorder tensors."""

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.common import shaping, slicing
from tosmith.frontends.common.operands import static_int
from tosmith.frontends.context import static, static_ints
from tosmith.frontends.tensorflow.registry import converts
from tosmith.ir import DType, Value

converts("BroadcastTo")(shaping.broadcast_to)
converts("ExpandDims")(shaping.expand_dims)
converts("MirrorPad")(slicing.mirror_pad)
converts("Pad", "PadV2")(slicing.pad)
converts("ReverseV2")(slicing.reverse)
converts("Squeeze")(shaping.squeeze)
converts("Tile")(shaping.tile)
converts("Transpose", "ConjugateTranspose")(shaping.transpose)


@converts("Reshape")
def reshape(x: Value, shape: Value) -> Value:
    return shaping.reshape(x, static_ints(shape, "the shape"))


@converts("Concat")
def concat(axis: Value, *parts: Value) -> Value:
    return ops.concat(parts, static_int(axis, "the axis"))


@converts("ConcatV2")
def concat_axis_last(*operands: Value) -> Value:
    return concat(operands[-1], *operands[:-1])


@converts("ParallelConcat")
def parallel_concat(*parts: Value, shape: object) -> Value:
    """`shape` restates that of the result."""
    return ops.concat(parts, 0)


@converts("Pack")
def pack(*parts: Value, axis: int = 0) -> Value:
    return ops.stack(parts, axis)


@converts("Unpack")
def unpack(x: Value, *, num: int, axis: int = 0) -> list[Value]:
    return slicing.unpack(x, axis, num)


@converts("Split")
def split(axis: Value, x: Value, *, num_split: int) -> list[Value]:
    return slicing.split(x, axis, num_split)


@converts("SplitV")
def split_sizes(x: Value, sizes: Value, axis: Value, *, num_split: int) -> list[Value]:
    return slicing.split_sizes(x, sizes, axis, num_split)


@converts("Reverse")
def reverse_flagged(x: Value, flags: Value) -> Value:
    require(flags.shape == (x.rank,), f"it needs a flag for each axis of {x.type}, and has {flags.type}")
    for axis, flag in enumerate(static(flags, "the list of axes")):
        x = ops.reverse(x, axis) if flag else x
    return x


@converts("Roll")
def roll(x: Value, shifts: Value, axes: Value) -> Value:
    require(shifts.shape == axes.shape, f"the shifts {shifts.type} do not fit the axes {axes.type}")
    if not x.size:
        return x
    each_shift = ops.unstack(ops.reshape(shifts, [shifts.size]), 0)
    for shift, axis in zip(each_shift, static_ints(axes, "the axis"), strict=True):
        count = x.shape[ops.normalize_axis(axis, x.rank)]
        shift = ops.cast(ops.remainder(shift, count, floored=True), DType.INT32)
        if shift.data is None:
            x = ops.gather(x, ops.positions(count) - shift, axis)  # negative places count from the end
        else:
            x = ops.concat(ops.split(x, axis, [count - int(shift.data), int(shift.data)])[::-1], axis)
    return x
