"""The StableHLO operators that LiteRT has kernels for, and their kin DILATE and REDUCE_WINDOW."""

import math
from collections.abc import Sequence

import numpy as np

from tosmith import ops
from tosmith.errors import require
from tosmith.frontends.common.operands import padded
from tosmith.frontends.context import Context, static_ints
from tosmith.frontends.tflite.control import subgraph
from tosmith.frontends.tflite.registry import converts
from tosmith.ir import DType, Value, constant, reserve, tosa

Ints = Sequence[int]

# By the names that `ops.scatter_nd` has for them: of two elements, and along an axis.
_REDUCTIONS = {
    "add": (ops.add, tosa.REDUCE_SUM),
    "mul": (ops.multiply, tosa.REDUCE_PRODUCT),
    "max": (ops.maximum, tosa.REDUCE_MAX),
    "min": (ops.minimum, tosa.REDUCE_MIN),
}
_OPERATORS = {"ADD": "add", "MUL": "mul", "MULTIPLY": "mul", "MAXIMUM": "max", "MINIMUM": "min"}
_LOGICAL = {"ALL": "min", "AND": "min", "LOGICAL_AND": "min", "ANY": "max", "OR": "max", "LOGICAL_OR": "max"}


def _combine(reduction: str, a: Value, b: Value) -> Value:
    if a.dtype is DType.BOOL:
        return ops.binary(tosa.LOGICAL_OR if reduction in ("add", "max") else tosa.LOGICAL_AND, a, b)
    return _REDUCTIONS[reduction][0](a, b)


def _reduction(name: str, dtype: DType) -> str:
    known = _OPERATORS | _LOGICAL if dtype is DType.BOOL else _OPERATORS
    short = name.removeprefix("STABLEHLO_")
    require(short in known, f"it must combine {dtype} by a sum, product, maximum or minimum, and uses {name}")
    return known[short]


def _body_reduction(index: int, dtype: DType, context: Context) -> str:
    """What a subgraph of two scalars computes. One that returns the second is "none"."""
    body = subgraph(index, context)
    if not body.nodes and len(body.inputs) == 2 and list(body.outputs) == [body.inputs[1]]:
        return "none"
    require(len(body.nodes) == 1, f"its body must be one operator, and is {len(body.nodes)}")
    (node,) = body.nodes
    is_plain = node.attrs.get("fused_activation_function", "NONE") == "NONE"
    require(is_plain and set(node.inputs) == set(body.inputs), "its body must only combine its two inputs")
    return _reduction(node.op, dtype)


def _elementwise(name: str) -> None:
    converts(f"STABLEHLO_{name}")(lambda a, b: _combine(_OPERATORS[name], a, b))


for _name in ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM"):
    _elementwise(_name)


@converts("STABLEHLO_AND")
def both(a: Value, b: Value) -> Value:
    return ops.binary(tosa.LOGICAL_AND if a.dtype is DType.BOOL else tosa.BITWISE_AND, a, b)


@converts("STABLEHLO_SHIFT_LEFT")
def shift_left(x: Value, count: Value) -> Value:
    return ops.shift_left(x, count)


def _check_lengths(x: Value, count: int, **options: Ints) -> None:
    for name, option in options.items():
        require(len(option) == count, f"{name} must be {count} numbers for {x.type}, and is {list(option)}")


def _check_axes(rank: int, **options: Ints) -> None:
    for name, axes in options.items():
        fits = list(axes) == sorted(set(axes)) and all(0 <= axis < rank for axis in axes)
        require(fits, f"{name} must be rising axes below {rank}, and is {list(axes)}")


def _dilated(x: Value, dilations: Ints, fill: Value) -> Value:
    require(
        len(dilations) == x.rank and min(dilations, default=1) > 0,
        f"the dilations {list(dilations)} do not fit {x.type}",
    )
    for axis, (size, step) in enumerate(zip(x.shape, dilations, strict=True)):
        if step > 1 and size > 1:
            before, after = x.shape[:axis], x.shape[axis + 1 :]
            rows = ops.reshape(x, (math.prod(before) * size, 1, math.prod(after)))
            spread = ops.reshape(
                padded(rows, [(0, 0), (0, step - 1), (0, 0)], fill), (*before, size * step, *after)
            )
            x = ops.narrow(spread, axis, 0, (size - 1) * step + 1)
    return x


@converts("DILATE")
def dilate(x: Value, dilations: Value, fill: Value) -> Value:
    return _dilated(x, static_ints(dilations, "the list of dilations"), fill)


@converts("STABLEHLO_PAD")
def pad(
    x: Value, fill: Value, *, edge_padding_low: Ints, edge_padding_high: Ints, interior_padding: Ints
) -> Value:
    _check_lengths(x, x.rank, edge_padding_low=edge_padding_low, edge_padding_high=edge_padding_high)
    spread = _dilated(x, [gap + 1 for gap in interior_padding], fill)
    return padded(spread, list(zip(edge_padding_low, edge_padding_high, strict=True)), fill)


def _reduce_windows(
    x: Value, initial: Value, reduction: str, sizes: Ints, strides: Ints, dilations: Ints
) -> Value:
    """One axis at a time, since each of these reductions may be regrouped."""
    require(
        all(len(option) == x.rank and min(option, default=1) > 0 for option in (sizes, strides, dilations)),
        f"window {list(sizes)}, strides {list(strides)} and dilations {list(dilations)} do not fit {x.type}",
    )
    require(reduction in _REDUCTIONS, "its body must combine its two inputs")
    op = _REDUCTIONS[reduction][1]
    if x.dtype is DType.BOOL:
        op = tosa.REDUCE_ANY if reduction in ("add", "max") else tosa.REDUCE_ALL
    for axis, (taps, stride, dilation) in enumerate(zip(sizes, strides, dilations, strict=True)):
        count = len(range(0, x.shape[axis] - (taps - 1) * dilation, stride))
        if not count:
            x = ops.narrow(x, axis, 0, 0)
            continue
        reserve(f"the places in {count} windows of {taps} along axis {axis}", 32 * count * taps)
        places = constant(np.arange(count)[:, None] * stride + np.arange(taps) * dilation, DType.INT32)
        x = ops.reduce(op, ops.gather(x, places, axis), [axis + 1])
    return _combine(reduction, x, ops.reshape(initial, ()))


@converts("REDUCE_WINDOW")
def reduce_window(
    x: Value, initial: Value, sizes: Value, strides: Value, dilations: Value, *, reduce_function: str
) -> Value:
    window = (static_ints(option, "the window") for option in (sizes, strides, dilations))
    return _reduce_windows(x, initial, _reduction(reduce_function, x.dtype), *window)


@converts("STABLEHLO_REDUCE_WINDOW")
def padded_reduce_window(
    x: Value,
    initial: Value,
    *,
    window_dimensions: Ints,
    window_strides: Ints,
    base_dilations: Ints,
    window_dilations: Ints,
    padding: Ints,
    body_subgraph_index: int,
    context: Context,
) -> Value:
    ones, pads = (1,) * x.rank, padding or (0, 0) * x.rank
    _check_lengths(x, 2 * x.rank, padding=pads)
    x = padded(
        _dilated(x, base_dilations or ones, initial), list(zip(pads[::2], pads[1::2], strict=True)), initial
    )
    reduction = _body_reduction(body_subgraph_index, x.dtype, context)
    return _reduce_windows(
        x, initial, reduction, window_dimensions, window_strides or ones, window_dilations or ones
    )


def _corners(indices: Value, vector_axis: int, axes: Ints, rank: int) -> Value:
    """Where each window starts, as int32 [..., rank]. `indices` gives that for `axes` only."""
    require(indices.dtype.is_integer, f"the indices must be integers, and are {indices.type}")
    vectors = (
        ops.unsqueeze(indices, [-1])
        if vector_axis == indices.rank
        else ops.move_axis(indices, vector_axis, -1)
    )
    named = ops.normalize_axes(axes, rank)
    require(vectors.shape[-1] == len(named), f"the indices {indices.type} do not fit the axes {list(axes)}")
    vectors = ops.cast(ops.clamp(vectors, -(2**30), 2**30), DType.INT32)
    zeros = ops.full((*vectors.shape[:-1], 1), 0, DType.INT32)
    return ops.concat(
        [ops.narrow(vectors, -1, named.index(k), 1) if k in named else zeros for k in range(rank)], -1
    )


def _coordinates(corners: Value, window: Ints) -> Value:
    """Those of every element in every window, as [windows, elements, axes of `window`]."""
    count = len(window)
    reserve(f"the places in a window of {list(window)}", 24 * count * math.prod(window))
    offsets = constant(np.indices(window).reshape(count, math.prod(window)).T, DType.INT32)
    return ops.reshape(ops.narrow(corners, -1, 0, count), (math.prod(corners.shape[:-1]), 1, count)) + offsets


def _indexed_axes(x: Value, window: Ints, axes: Ints) -> int:
    """After this many axes every window is whole, so its rows move as one."""
    return 1 + max([0, *axes, *(k for k in range(x.rank) if window[k] != x.shape[k])])


def _windows_last(rank: int, window_axes: Ints) -> list[int]:
    return [*(axis for axis in range(rank) if axis not in window_axes), *window_axes]


@converts("STABLEHLO_GATHER")
def gather(
    x: Value,
    indices: Value,
    *,
    offset_dims: Ints,
    collapsed_slice_dims: Ints,
    start_index_map: Ints,
    index_vector_dim: int,
    slice_sizes: Ints,
    indices_are_sorted: bool,
) -> Value:
    """A window that would leave `x` is moved inside."""
    require(x.rank, f"the input must have an axis, and is {x.type}")
    _check_lengths(x, x.rank, slice_sizes=slice_sizes)
    room = [dim - size for dim, size in zip(x.shape, slice_sizes, strict=True)]
    require(min(*room, *slice_sizes) >= 0, f"slices of {list(slice_sizes)} do not fit {x.type}")
    corners = _corners(indices, index_vector_dim, start_index_map, x.rank)
    corners = ops.minimum(ops.maximum(corners, 0), constant(room, DType.INT32))
    window = slice_sizes[: _indexed_axes(x, slice_sizes, start_index_map)]
    kept = [size for axis, size in enumerate(slice_sizes) if axis not in collapsed_slice_dims]
    windows = ops.reshape(ops.gather_nd(x, _coordinates(corners, window)), (*corners.shape[:-1], *kept))
    _check_axes(windows.rank, offset_dims=offset_dims)
    _check_lengths(x, len(kept), offset_dims=offset_dims)
    return ops.transpose(windows, np.argsort(_windows_last(windows.rank, offset_dims)).tolist())


@converts("STABLEHLO_SCATTER")
def scatter(
    x: Value,
    indices: Value,
    updates: Value,
    *,
    update_window_dims: Ints,
    inserted_window_dims: Ints,
    scatter_dims_to_operand_dims: Ints,
    index_vector_dim: int,
    update_computation_subgraph_index: int,
    indices_are_sorted: bool,
    unique_indices: bool,
    context: Context,
) -> Value:
    """An element that would land outside `x` goes to a spare row."""
    reduction = _body_reduction(update_computation_subgraph_index, x.dtype, context)
    corners = _corners(indices, index_vector_dim, scatter_dims_to_operand_dims, x.rank)
    _check_axes(updates.rank, update_window_dims=update_window_dims)
    updates = ops.transpose(updates, _windows_last(updates.rank, update_window_dims))
    require(
        updates.shape[: updates.rank - len(update_window_dims)] == corners.shape[:-1]
        and len(update_window_dims) + len(inserted_window_dims) == x.rank,
        f"the updates {updates.type} do not fit the indices {indices.type} and {x.type}",
    )
    _check_axes(x.rank, inserted_window_dims=inserted_window_dims)
    sizes = iter(updates.shape[corners.rank - 1 :])
    window = [1 if axis in inserted_window_dims else next(sizes) for axis in range(x.rank)]
    count = _indexed_axes(x, window, scatter_dims_to_operand_dims)
    dims, width = x.shape[:count], math.prod(x.shape[count:])
    coordinates = _coordinates(corners, window[:count])
    clamped = ops.minimum(ops.maximum(coordinates, 0), constant(dims, DType.INT32) - 1)
    inside = ops.reduce(tosa.REDUCE_ALL, ops.equal(coordinates, clamped), [-1], keepdims=True)
    strides = constant([math.prod(dims[k + 1 :]) for k in range(count)], DType.INT32)
    places = ops.where(inside, ops.reduce_sum(clamped * strides, [-1], keepdims=True), math.prod(dims))
    rows = ops.pad(ops.reshape(x, (math.prod(dims), width)), [(0, 1), (0, 0)])
    rows = ops.scatter_nd(rows, places, ops.reshape(updates, (*places.shape[:-1], width)), reduction)
    return ops.reshape(ops.narrow(rows, 0, 0, math.prod(dims)), x.shape)
