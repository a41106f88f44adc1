"""Sums, extremes, variances and norms over axes, and their running forms."""

import math

import numpy as np

from tosmith import ops
from tosmith.frontends.pytorch.axes import Ints, along, at_least_1d, chosen_axes
from tosmith.frontends.pytorch.promotion import converted, orderable, widened
from tosmith.frontends.pytorch.registry import aten
from tosmith.ir import DType, Op, Value, constant, reserve, tosa

Dims = Ints | int | None


@aten("sum", "sum.dim_IntList")
def total(x: Value, dims: Dims = None, keepdim: bool = False, *, dtype: DType) -> Value:
    return ops.reduce_sum(widened(x, dtype), chosen_axes(x, dims), keepdim)


@aten("mean", "mean.dim")
def mean(x: Value, dims: Dims = None, keepdim: bool = False, *, dtype: DType) -> Value:
    return ops.reduce_mean(converted(x, dtype), chosen_axes(x, dims), keepdim)


@aten("prod", "prod.dim_int")
def product(x: Value, dim: Dims = None, keepdim: bool = False, *, dtype: DType) -> Value:
    return ops.reduce(tosa.REDUCE_PRODUCT, widened(x, dtype), chosen_axes(x, dim), keepdim)


def _truth(name: str, op: Op) -> None:
    @aten(name, f"{name}.dim", f"{name}.dims")
    def convert(x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
        """Unlike the others, these reduce nothing for an empty list."""
        return ops.reduce(op, converted(x, DType.BOOL), [] if dims == [] else chosen_axes(x, dims), keepdim)


_truth("any", tosa.REDUCE_ANY)
_truth("all", tosa.REDUCE_ALL)


def _extreme(name: str, op: Op) -> None:
    find = ops.arg_max if op is tosa.REDUCE_MAX else ops.arg_min

    @aten(name, f"a{name}")
    def values(x: Value, dims: Dims = None, keepdim: bool = False) -> Value:
        return ops.reduce(op, orderable(x), chosen_axes(x, dims), keepdim)

    @aten(f"arg{name}")
    def places(x: Value, dim: int | None, keepdim: bool) -> Value:
        if dim is not None and x.rank:
            return find(orderable(x), dim, keepdim)
        return ops.reshape(find(ops.reshape(orderable(x), [x.size]), 0), [1] * (x.rank * keepdim))

    @aten(f"{name}.dim")
    def both(x: Value, dim: int, keepdim: bool) -> list[Value]:
        return [values(x, dim, keepdim), places(x, dim, keepdim)]

    @aten(f"cum{name}")
    def running(x: Value, dim: int) -> list[Value]:
        """Of equal elements the last counts, and so does the last NaN."""
        line = at_least_1d(orderable(x))
        best = ops.cumulative(ops.maximum if op is tosa.REDUCE_MAX else ops.minimum, line, dim)
        is_record = tosa.LOGICAL_OR(ops.equal(line, best), ops.is_nan(line))
        records = ops.where(is_record, along(ops.positions(line.shape[dim]), dim, line.rank), 0)
        return [ops.reshape(y, x.shape) for y in (best, ops.cumulative(ops.maximum, records, dim))]


_extreme("max", tosa.REDUCE_MAX)
_extreme("min", tosa.REDUCE_MIN)


@aten("cumsum")
def running_sum(x: Value, dim: int, *, dtype: DType) -> Value:
    return ops.reshape(ops.cumulative(ops.add, at_least_1d(widened(x, dtype)), dim), x.shape)


@aten("cumprod")
def running_product(x: Value, dim: int, *, dtype: DType) -> Value:
    return ops.reshape(ops.cumulative(ops.multiply, at_least_1d(widened(x, dtype)), dim), x.shape)


def _log_add_exp(a: Value, b: Value) -> Value:
    gap = ops.where(ops.equal(a, b), 0, ops.absolute(a - b))  # two infinities have no difference
    return ops.maximum(a, b) + ops.log1p(tosa.EXP(-gap))


@aten("logcumsumexp", "_logcumsumexp")
def running_log_sum_exp(x: Value, dim: int) -> Value:
    return ops.reshape(ops.cumulative(_log_add_exp, at_least_1d(x), dim), x.shape)


@aten("var.correction", "var_mean.correction")
def variance(x: Value, dims: Dims, *, correction: float | None, keepdim: bool) -> list[Value]:
    x, axes = ops.wide_float(x), chosen_axes(x, dims)
    center = ops.reduce_mean(x, axes, keepdims=True)
    freedom = math.prod(x.shape[axis] for axis in axes) - (1 if correction is None else correction)
    deviations = x - center
    spread = ops.divide(ops.reduce_sum(deviations * deviations, axes, keepdim), max(freedom, 0))
    return [spread, ops.reshape(center, spread.shape)]


@aten("linalg_vector_norm")
def norm(x: Value, order: float, dims: Dims, keepdim: bool, *, dtype: DType) -> Value:
    x, axes = widened(x, dtype), chosen_axes(x, dims)
    if math.isinf(order):
        return (ops.reduce_max if order > 0 else ops.reduce_min)(ops.absolute(x), axes, keepdim)
    if order == 0:
        return ops.reduce_sum(ops.cast(ops.not_equal(x, 0), x.dtype), axes, keepdim)
    if all(x.shape[axis] == 1 for axis in axes):  # PyTorch takes no power then, so none overflows
        return ops.reduce_sum(ops.absolute(x), axes, keepdim)
    powers = sum_of_powers(x, order, axes, keepdim, dtype=x.dtype)
    return ops.sqrt(powers) if order == 2 else ops.power(powers, 1 / order)


@aten("linalg__powsum")
def sum_of_powers(x: Value, order: float, dims: Dims, keepdim: bool, *, dtype: DType) -> Value:
    x = widened(x, dtype)
    return ops.reduce_sum(
        ops.power(x if order == 2 else ops.absolute(x), order), chosen_axes(x, dims), keepdim
    )


@aten("dist")
def distance(a: Value, b: Value, order: float, *, dtype: DType) -> Value:
    return norm(widened(a, dtype) - widened(b, dtype), order, None, False, dtype=dtype)


@aten("_cdist_forward")
def distances(a: Value, b: Value, order: float, compute_mode: int | None) -> Value:
    """Every mode gives these, but for the rounding."""
    return norm(ops.unsqueeze(a, [-2]) - ops.unsqueeze(b, [-3]), order, -1, False, dtype=a.dtype)


@aten("_pdist_forward")
def distances_of_pairs(x: Value, order: float) -> Value:
    reserve(f"the pairs of {x.shape[0]} rows", 9 * x.shape[0] ** 2)
    a, b = (ops.gather(x, constant(rows), 0) for rows in np.triu_indices(x.shape[0], 1))
    return norm(a - b, order, -1, False, dtype=x.dtype)
