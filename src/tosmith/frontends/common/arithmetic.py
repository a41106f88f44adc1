"""Sums, choices and bits."""

from functools import reduce

import numpy as np

from tosmith import ops
from tosmith.errors import require
from tosmith.ir import DType, Value, constant, tosa


def add_n(first: Value, *others: Value) -> Value:
    return reduce(ops.add, others, first)


def squared_difference(a: Value, b: Value) -> Value:
    difference = a - b
    return difference * difference


def select(condition: Value, a: Value, b: Value) -> Value:
    """A vector of conditions picks along the first axis, where broadcasting would take the last."""
    if condition.rank == 1 and a.rank > 1:
        condition = ops.unsqueeze(condition, range(1, a.rank))
    return select_v2(condition, a, b)


def select_v2(condition: Value, a: Value, b: Value) -> Value:
    require(condition.dtype is DType.BOOL, f"the condition must be bool, and is {condition.type}")
    return ops.where(condition, a, b)


def bit_cast(x: Value, dtype: DType) -> Value:
    """Between widths, the narrow elements are the last axis, with the low bits first."""
    narrow, wide = sorted((x.dtype.bits, dtype.bits))
    if narrow == wide:
        return ops.bit_cast(x, dtype)
    require(narrow >= 8 and DType.BOOL not in (x.dtype, dtype), f"{x.dtype} cannot be read as {dtype}")
    is_split, parts = dtype.bits == narrow, wide // narrow
    require(is_split or x.shape[-1:] == (parts,), f"the last axis must be {parts} long, and it has {x.type}")
    if x.data is not None:
        shape = (*x.shape, parts) if is_split else x.shape[:-1]
        return constant(np.ravel(x.data).view(dtype.numpy).reshape(shape), dtype)
    whole = DType.INT64 if wide == 64 else DType.INT32
    bits = ops.cast(ops.bit_cast(x, DType.of(f"int{x.dtype.bits}")), whole)
    shifts = constant(np.arange(0, wide, narrow), whole)
    if is_split:
        bits = ops.binary(tosa.LOGICAL_RIGHT_SHIFT, ops.unsqueeze(bits, [-1]), shifts)
    else:
        fields = ops.binary(
            tosa.LOGICAL_LEFT_SHIFT, ops.binary(tosa.BITWISE_AND, bits, (1 << narrow) - 1), shifts
        )
        bits = reduce(tosa.BITWISE_OR, ops.unstack(fields, -1))
    return ops.bit_cast(ops.cast(bits, DType.of(f"int{dtype.bits}")), dtype)
