"""Pieces that several operator families share: type tables, shape checks and exact integer arithmetic."""

from collections.abc import Iterable, Sequence

import numpy as np

from tosmith.errors import ConversionError, ExecutionError, require
from tosmith.ir.operator import Signature
from tosmith.ir.types import Array, DType, Shape, TensorType, format_shape

BOOL, I4, I8, I16, I32, I48 = DType.BOOL, DType.INT4, DType.INT8, DType.INT16, DType.INT32, DType.INT48
E4M3, E5M2, F16, BF16, F32 = DType.FP8E4M3, DType.FP8E5M2, DType.FP16, DType.BF16, DType.FP32

# What each element type needs: a profile ("int", "fp"), "either" profile, or extensions joined by "+".
FLOATS = {F16: "fp", BF16: "bf16", F32: "fp"}
FP8 = {E4M3: "fp8e4m3", E5M2: "fp8e5m2"}
INTEGERS = {I8: "int", I16: "int", I32: "int"}
BOOLS = {BOOL: "either"}


def uniform(count: int, needs: dict[DType, str]) -> dict[Signature, str]:
    """The type table of an operator whose `count` operands and results share one type."""
    return {(dtype,) * count: need for dtype, need in needs.items()}


def same_dtype(*types: TensorType) -> DType:
    require(len({type.dtype for type in types}) == 1, "the element types must be the same")
    return types[0].dtype


def check_ranks(types: Iterable[TensorType], ranks: Sequence[int]) -> None:
    require([type.rank for type in types] == list(ranks), f"the ranks must be {list(ranks)}")


def check_axis(x: TensorType, axis: int) -> None:
    require(0 <= axis < x.rank, f"axis {axis} is outside rank {x.rank}")


def check_zero_point(dtype: DType, name: str, zero_point: int) -> None:
    require(zero_point == 0 or dtype is I8, f"{name} must be 0 for {dtype}, and is {zero_point}")
    require(-128 <= zero_point <= 127, f"{name} must fit int8, and is {zero_point}")


def check_counts(least: int, count: int, **lists: Sequence[int]) -> None:
    for name, values in lists.items():
        if len(values) != count or min(values, default=least) < least:
            raise ConversionError(f"{name} must be {count} numbers of {least} or more, and is {list(values)}")


def check_limit(name: str, values: Iterable[float], limit: int) -> None:
    largest = max(values)
    require(largest <= limit, f"level 8K allows {name} up to {limit}, and it is {largest:g}")


def broadcast_shape(*types: TensorType) -> Shape:
    require(len({type.rank for type in types}) == 1, "the ranks must be the same")
    shape = []
    for dims in zip(*(type.shape for type in types), strict=True):
        sizes = set(dims) - {1}
        if len(sizes) > 1:
            raise ConversionError(f"{' and '.join(format_shape(t.shape) for t in types)} do not broadcast")
        shape.append(sizes.pop() if sizes else 1)
    return tuple(shape)


def is_float(array: Array) -> bool:
    return DType.of(array.dtype).is_float


def widen(array: Array) -> Array:
    """To the widest NumPy type of its kind."""
    if array.dtype in (np.uint64, np.bool_):
        return array
    return array.astype(np.float64 if is_float(array) else np.int64, copy=False)


def expect(holds: Array | np.bool_ | bool, rule: str, values: Array) -> None:
    """Raise where TOSA leaves the result undefined, with the first value that breaks the rule."""
    if not np.all(holds):
        broken, shown = np.broadcast_arrays(np.logical_not(holds), values)
        raise ExecutionError(f"{rule}, and one is {shown[broken].flat[0]}")


def fitting(values: Array, dtype: DType) -> Array:
    """Only TOSA's own accumulators may not overflow. Other integers wrap, as in their frameworks."""
    if dtype in (I32, I48):
        expect((values >= dtype.lowest) & (values <= dtype.highest), f"results must fit {dtype}", values)
    return values


def scale_32(values: Array, multiplier: Array, shift: Array, double_round: bool = False) -> Array:
    """round(values × multiplier / 2^shift), all int64."""
    half = np.int64(1) << shift - 1
    expect((values >= -half) & (values < half), "values to scale must be below 2^(shift − 1)", values)
    if double_round:
        half = half + np.where(shift > 31, np.where(values >= 0, 1 << 30, -(1 << 30)), 0)
    return np.asarray(values * multiplier + half >> shift)


def reciprocal_scale(counts: Array) -> tuple[Array, Array]:
    """The multiplier and shift with which TOSA's integer average divides by `counts`."""
    bits = np.ceil(np.log2(counts)).astype(np.int64)
    return ((1 << 30) + 1 << bits) // counts, 30 + bits
