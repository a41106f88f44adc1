"""Operators that depend on the order of elements along an axis."""

from tosmith import ops
from tosmith.frontends.context import static_number
from tosmith.frontends.onnx.registry import converts
from tosmith.ir import DType, Value


@converts("TopK")
def top_k_by_attribute(x: Value, *, k: int, axis: int = -1) -> tuple[Value, Value]:
    values, indices = ops.top_k(x, k, axis)
    return values, ops.cast(indices, DType.INT64)


@converts("TopK", since=10)
def top_k(x: Value, k: Value, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Value, Value]:
    """Without `sorted` any order will do, and so the sorted one does."""
    values, indices = ops.top_k(x, static_number(k, "k"), axis, bool(largest))
    return values, ops.cast(indices, DType.INT64)


@converts("CumSum")
def cumulative_sum(x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
    return ops.cumulative(ops.add, x, static_number(axis, "axis"), bool(exclusive), bool(reverse))


@converts("CumProd")
def cumulative_product(x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
    return ops.cumulative(ops.multiply, x, static_number(axis, "axis"), bool(exclusive), bool(reverse))


@converts("ReverseSequence")
def reverse_sequence(x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0) -> Value:
    return ops.reverse_sequence(x, lengths, time_axis, batch_axis)
