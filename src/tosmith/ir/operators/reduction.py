"""Operators that reduce one axis."""

from typing import Any

import numpy as np

from tosmith.errors import require
from tosmith.ir.operator import AXIS, NAN_MODE, Op, Param
from tosmith.ir.operators.rules import (
    BOOLS,
    FLOATS,
    FP8,
    I8,
    I16,
    I32,
    INTEGERS,
    check_axis,
    fitting,
    is_float,
    uniform,
    widen,
)  # fmt: skip
from tosmith.ir.types import Array, DType, TensorType


def _reduced(x: TensorType, *, axis: int, **_: Any) -> TensorType:
    check_axis(x, axis)
    require(x.shape[axis], "the axis must not be empty")
    return TensorType(x.dtype, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))


def _declare(
    name: str, code: int, propagate: np.ufunc, needs: dict[DType, str], ignore: np.ufunc | None = None
) -> Op:
    def evaluate(x: Array, *, axis: int, nan_mode: str = "") -> Array:
        combine = ignore if ignore and nan_mode == "IGNORE" else propagate
        return fitting(combine.reduce(widen(x), axis, keepdims=True), DType.of(x.dtype))

    params: tuple[Param, ...] = (AXIS, NAN_MODE) if ignore else (AXIS,)
    return Op(name, code, ("input",), params, _reduced, evaluate, uniform(2, needs))


REDUCE_ALL = _declare("REDUCE_ALL", 49, np.logical_and, BOOLS)
REDUCE_ANY = _declare("REDUCE_ANY", 50, np.logical_or, BOOLS)
REDUCE_MAX = _declare("REDUCE_MAX", 51, np.maximum, {**INTEGERS, **FLOATS}, np.fmax)
REDUCE_MIN = _declare("REDUCE_MIN", 52, np.minimum, {**INTEGERS, **FLOATS}, np.fmin)
REDUCE_PRODUCT = _declare("REDUCE_PRODUCT", 53, np.multiply, FLOATS)
REDUCE_SUM = _declare("REDUCE_SUM", 54, np.add, {I32: "int", **FLOATS})


def _argmax_type(x: TensorType, *, axis: int, nan_mode: str) -> TensorType:
    _reduced(x, axis=axis)
    return TensorType(I32, x.shape[:axis] + x.shape[axis + 1 :])


def _argmax(x: Array, *, axis: int, nan_mode: str) -> Array:
    """The first of equal maxima. A NaN wins under PROPAGATE, and loses even to −∞ under IGNORE."""
    x = widen(x)
    if is_float(x) and nan_mode == "IGNORE":
        x = x == np.fmax.reduce(x, axis, keepdims=True)
    return np.asarray(np.argmax(x, axis))


ARGMAX = Op(
    "ARGMAX", 1, ("input",), (AXIS, NAN_MODE), _argmax_type, _argmax,
    {(dtype, I32): need for dtype, need in {I8: "int", I16: "int16", **FP8, **FLOATS}.items()},
)  # fmt: skip
