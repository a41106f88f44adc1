"""Where the extremes are. NaN is passed over, and of equal elements the first counts."""

from tosmith import ops
from tosmith.frontends.common.operands import static_int
from tosmith.ir import DType, Value, tosa


def arg_max(x: Value, axis: Value, dtype: DType) -> Value:
    along = ops.normalize_axis(static_int(axis, "the axis"), x.rank)
    index = tosa.ARGMAX(x, axis=along, nan_mode="IGNORE") if x.dtype.is_float else ops.arg_max(x, along)
    return ops.cast(index, dtype)


def arg_min(x: Value, axis: Value, dtype: DType) -> Value:
    if x.dtype.is_float:
        return arg_max(-x, axis, dtype)
    return arg_max(tosa.BITWISE_NOT(x) if x.dtype.is_integer else tosa.LOGICAL_NOT(x), axis, dtype)
