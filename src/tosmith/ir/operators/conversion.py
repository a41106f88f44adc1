"""CAST and RESCALE."""

from typing import Any

import numpy as np

from tosmith.errors import require
from tosmith.ir.operator import Kind, Op, Param, Signature
from tosmith.ir.operators.rules import (
    BF16,
    BOOL,
    F16,
    F32,
    FLOATS,
    FP8,
    I8,
    I16,
    I32,
    I48,
    INTEGERS,
    expect,
    fitting,
    is_float,
    scale_32,
    widen,
)  # fmt: skip
from tosmith.ir.types import Array, DType, TensorType

RESULT_DTYPE = Param("dtype", Kind.RESULT_DTYPE)


def _cast(x: Array, *, dtype: DType) -> Array:
    """Floats round to the nearest even integer and saturate, and NaN gives 0. Integers wrap."""
    if not (is_float(x) and dtype.is_integer):
        return widen(x)
    rounded = np.nan_to_num(np.rint(widen(x)))
    inside = np.clip(rounded, dtype.lowest, np.nextafter(dtype.highest + 1.0, 0)).astype(dtype.numpy)
    return np.where(rounded >= dtype.highest, np.array(dtype.highest, dtype.numpy), inside)


def _cast_types() -> dict[Signature, str]:
    pairs = [(a, b, "int") for a in (BOOL, *INTEGERS) for b in (BOOL, *INTEGERS) if a is not b]
    pairs += [(a, b, need) for a in INTEGERS for b, need in FLOATS.items()]
    pairs += [(F16, F32, "fp"), (BF16, F32, "bf16")]
    pairs += [(a, b, f"bf16+{need}" if a is BF16 else need) for a in FLOATS for b, need in FP8.items()]
    return {signature: need for a, b, need in pairs for signature in ((a, b), (b, a))}


CAST = Op(
    "CAST", 65, ("input",), (RESULT_DTYPE,), lambda x, *, dtype: TensorType(dtype, x.shape), _cast,
    _cast_types(), elementwise=True,
)  # fmt: skip


def unsigned_zero_point(zero_point: int, dtype: DType, unsigned: bool) -> int:
    """A RESCALE's zero point is stored in the signed type, with the bits of the unsigned number."""
    return zero_point % (1 << dtype.bits) if unsigned else zero_point


def _rescale_type(x: TensorType, *, dtype: DType, **attrs: Any) -> TensorType:
    sides = [("input", x.dtype), ("output", dtype)]
    for side, type in sides:
        zero_point, unsigned = attrs[f"{side}_zp"], attrs[f"{side}_unsigned"]
        allowed = range(-128, 128) if type is I8 else (0, -32768) if type is I16 and unsigned else (0,)
        require(zero_point in allowed, f"{side}_zp cannot be {zero_point} for {type}")
        require(not unsigned or {x.dtype, dtype} <= {I8, I16}, "only 8 and 16-bit types can be unsigned")
    require(not (attrs["input_unsigned"] and attrs["output_unsigned"]), "only one side can be unsigned")
    if attrs["scale32"]:
        require(x.dtype is not I48, "an int48 input needs 16-bit multipliers")
    else:
        require(attrs["rounding_mode"] != "DOUBLE_ROUND", "DOUBLE_ROUND needs 32-bit multipliers")
    require(x.rank or not attrs["per_channel"], "per_channel needs a channel axis")
    count = x.shape[-1] if attrs["per_channel"] else 1
    require(
        len(attrs["multiplier"]) == len(attrs["shift"]) == count, f"it needs {count} multipliers and shifts"
    )
    limit = (I32 if attrs["scale32"] else I16).highest
    require(all(0 <= m <= limit for m in attrs["multiplier"]), f"multipliers must be from 0 to {limit}")
    require(all(2 <= shift <= 62 for shift in attrs["shift"]), "shifts must be from 2 to 62")
    return TensorType(dtype, x.shape)


def _rescale(x: Array, *, dtype: DType, input_unsigned: bool, output_unsigned: bool, **attrs: Any) -> Array:
    values = widen(x.astype(f"u{x.itemsize}") if input_unsigned else x)
    values = values - unsigned_zero_point(attrs["input_zp"], DType.of(x.dtype), input_unsigned)
    multiplier, shift = (
        np.array(attrs[name] if attrs["per_channel"] else attrs[name][0], np.int64)
        for name in ("multiplier", "shift")
    )
    if attrs["scale32"]:
        scaled = scale_32(values, multiplier, shift, attrs["rounding_mode"] == "DOUBLE_ROUND")
    else:
        expect((values >= I48.lowest) & (values <= I48.highest), "inputs must fit int48", values)
        scaled = fitting((values * multiplier >> shift - 1) + 1 >> 1, I32)
    scaled = fitting(scaled + unsigned_zero_point(attrs["output_zp"], dtype, output_unsigned), I32)
    bounds = (0, (1 << dtype.bits) - 1) if output_unsigned else (dtype.lowest, dtype.highest)
    return np.asarray(np.clip(scaled, *bounds))


RESCALE = Op(
    "RESCALE", 66, ("input",),
    (
        Param("multiplier", Kind.VECTOR, dtype=lambda node: I32 if node.attrs["scale32"] else I16),
        Param("shift", Kind.VECTOR, dtype=lambda _: I8),
        Param("input_zp", Kind.SCALAR, 0),
        Param("output_zp", Kind.SCALAR, 0, dtype=lambda node: node.output.dtype),
        Param("scale32", Kind.BOOL, True),
        Param("rounding_mode", Kind.ENUM, "SINGLE_ROUND", ("SINGLE_ROUND", "INEXACT_ROUND", "DOUBLE_ROUND")),
        Param("per_channel", Kind.BOOL, False),
        Param("input_unsigned", Kind.BOOL, False),
        Param("output_unsigned", Kind.BOOL, False),
        RESULT_DTYPE,
    ),
    _rescale_type, _rescale,
    {(a, b): "int16" if a is I48 else "int" for a in (*INTEGERS, I48) for b in INTEGERS},
    elementwise=True,
)  # fmt: skip
