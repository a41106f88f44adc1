"""Rewrites that leave kernels less to know: no padding, no zero points, and 32-bit arithmetic."""

import numpy as np

from tosmith import ops, passes
from tosmith.engines.schedule.fourier import fourier_as_products
from tosmith.engines.schedule.primitives import lookup, scale, sum_pool
from tosmith.engines.schedule.transposed import transposed_as_phases
from tosmith.ir import Array, DType, Graph, Node, Shape, Value, constant, tosa
from tosmith.ir.operators.conversion import unsigned_zero_point
from tosmith.ir.operators.layout import pairs
from tosmith.ir.operators.pooling import window_sizes
from tosmith.ir.operators.resize import samples
from tosmith.ir.operators.rules import reciprocal_scale
from tosmith.passes.engine import apply_rules, rewrite

# Composites that every machine has a better way to compute than their TOSA bodies.
NATIVE_COMPOSITES = (ops.quotient, ops.square_root, ops.parametric_relu)
# A depthwise kernel unrolls its columns; wider ones run as plain reductions.
WIDEST_DEPTHWISE = 16
_FEW_CHANNELS = 8
_CONVOLUTIONS = (tosa.CONV2D, tosa.CONV3D, tosa.DEPTHWISE_CONV2D)


def _as(x: Value, dtype: DType) -> Value:
    return x if x.dtype is dtype else tosa.CAST(x, dtype=dtype)


def _centered(x: Value, zero_point: int) -> Value:
    return _as(x, DType.INT32) - zero_point if zero_point else x


def _padded(x: Value, pad: Shape, fill: float) -> Value:
    """The producer of `x` will write straight into the padded buffer."""
    widths = [(0, 0), *pairs(pad), (0, 0)]
    if (node := x.made_by(tosa.TRANSPOSE)) and x.shape[-1] <= _FEW_CHANNELS:
        # A few planes are as good to read as pixels, and much cheaper to copy as they are.
        perms = node.attrs["perms"]
        return ops.transpose(ops.pad(node.input, [widths[k] for k in np.argsort(perms)], fill), perms)
    return ops.pad(x, widths, fill)


@rewrite(*_CONVOLUTIONS, tosa.MATMUL)
def multiply_in_float32(node: Node) -> Value | None:
    """op(narrow floats) → cast(op(float32s))"""
    if not node.input.dtype.is_float or node.input.dtype is DType.FP32:
        return None
    wide = {"dtype" if node.op is tosa.MATMUL else "acc_type": DType.FP32}
    (result,) = node.remake(*(_as(x, DType.FP32) for x in node.inputs), **wide)
    return _as(result, node.output.dtype)


@rewrite(tosa.DEPTHWISE_CONV2D)
def remove_depth_multiplier(node: Node) -> Value | None:
    """depthwise(x, w[C, M]) → conv(x, w) if C is 1, else depthwise(each channel M times, w[C × M, 1])"""
    x, weight, bias = node.inputs
    *kernel, channels, multiplier = weight.shape
    if multiplier == 1:
        return None
    if channels == 1:
        return tosa.CONV2D(x, ops.move_axis(weight, 3, 0), bias, **node.attrs)
    repeated = ops.reshape(ops.tile(ops.unsqueeze(x, [4]), (1, 1, 1, 1, multiplier)), (*x.shape[:3], -1))
    return node.remake(repeated, ops.reshape(weight, (*kernel, -1, 1)), bias)[0]


def _skips_padding(node: Node) -> bool:
    return node.op is tosa.DEPTHWISE_CONV2D and node.inputs[1].shape[1] <= WIDEST_DEPTHWISE


@rewrite(*_CONVOLUTIONS)
def pad_before_convolving(node: Node) -> Value | None:
    """conv(x, pad) → conv(pad(x, input_zp))"""
    pad = node.attrs["pad"]
    if not any(pad) or _skips_padding(node):
        return None
    return node.remake(
        _padded(node.input, pad, node.attrs["input_zp"]), *node.inputs[1:], pad=(0,) * len(pad)
    )[0]


@rewrite(*_CONVOLUTIONS)
def remove_convolution_zero_points(node: Node) -> Value | None:
    """conv(x − a, w − b) + bias → conv(x, w − b) + (bias − a Σ(w − b)), for constant weights"""
    x, weight, bias = node.inputs
    input_zp = 0 if _skips_padding(node) else node.attrs["input_zp"]
    if not input_zp and not node.attrs["weight_zp"]:
        return None
    weight = _centered(weight, node.attrs["weight_zp"])
    if (
        input_zp
        and weight.data is not None
        and bias.data is not None
        and node.op is not tosa.DEPTHWISE_CONV2D
    ):
        sums = weight.data.reshape(len(weight.data), -1).sum(1, np.int64)
        bias = constant((bias.data - input_zp * sums).astype(np.int32))
    else:
        x = _centered(x, input_zp)
    return node.remake(x, weight, bias, input_zp=node.attrs["input_zp"] - input_zp, weight_zp=0)[0]


@rewrite(tosa.MATMUL)
def remove_matmul_zero_points(node: Node) -> Value | None:
    """matmul(a, b, zero points) → matmul(a − a_zp, b − b_zp)"""
    zero_points = node.attrs["a_zp"], node.attrs["b_zp"]
    if not any(zero_points):
        return None
    a, b = (_as(_centered(x, zp), DType.INT32) for x, zp in zip(node.inputs, zero_points, strict=True))
    return node.remake(a, b, a_zp=0, b_zp=0)[0]


@rewrite(tosa.MAX_POOL2D)
def pad_before_max_pool(node: Node) -> Value | None:
    """max_pool(x, pad) → max_pool(pad(x, what never wins))"""
    x = node.input
    if not any(node.attrs["pad"]):
        return None
    loser = np.nan if x.dtype.is_float and node.attrs["nan_mode"] == "IGNORE" else x.dtype.lowest
    return node.remake(_padded(x, node.attrs["pad"], loser), pad=(0,) * 4)[0]


@rewrite(tosa.AVG_POOL2D)
def average_as_sum(node: Node) -> Value:
    """avg_pool(x) → sum_pool(pad(x)) / counts"""
    x, attrs = node.input, node.attrs
    kernel, stride, pad = attrs["kernel"], attrs["stride"], attrs["pad"]
    sums = sum_pool(_padded(x, pad, attrs["input_zp"]), kernel=kernel, stride=stride)
    counts = window_sizes(x.shape[1:3], kernel, stride, pad)
    counts = counts if any(pad) else counts[:, :1, :1]
    if x.dtype.is_float:
        return _as(ops.divide(sums, counts), x.dtype)
    means = _scaled(
        sums - attrs["input_zp"] * kernel[0] * kernel[1], *reciprocal_scale(counts), double_round=False
    )
    return _as(ops.clamp(means + attrs["output_zp"], x.dtype.lowest, x.dtype.highest), x.dtype)


def _scaled(x: Value, multiplier: Array, shift: Array, double_round: bool) -> Value:
    factors = (ops.with_rank(constant(part, DType.INT32), x.rank) for part in (multiplier, shift))
    return scale(x, *factors, double_round=double_round)


@rewrite(tosa.RESCALE)
def rescale_in_steps(node: Node) -> Value:
    """rescale(x) → cast(clamp(scale(x − input_zp) + output_zp))"""
    x, attrs, dtype = node.input, node.attrs, node.output.dtype
    wide = x if x.dtype is DType.INT48 else _as(x, DType.INT32)
    if attrs["input_unsigned"]:
        wide = ops.binary(tosa.BITWISE_AND, wide, (1 << x.dtype.bits) - 1)
    if attrs["input_zp"]:
        wide = wide - unsigned_zero_point(attrs["input_zp"], x.dtype, attrs["input_unsigned"])
    multiplier, shift = (np.squeeze(attrs[name]) for name in ("multiplier", "shift"))
    scaled = _scaled(wide, multiplier, shift, attrs["rounding_mode"] == "DOUBLE_ROUND")
    if attrs["output_zp"]:
        scaled = scaled + unsigned_zero_point(attrs["output_zp"], dtype, attrs["output_unsigned"])
    bounds = (0, (1 << dtype.bits) - 1) if attrs["output_unsigned"] else (dtype.lowest, dtype.highest)
    return _as(ops.clamp(scaled, *bounds), dtype)


@rewrite(tosa.GATHER)
def gather_as_lookup(node: Node) -> Value:
    """gather(values, indices) → lookup along axis 1"""
    values, indices = node.inputs
    return lookup(values, ops.unsqueeze(indices, [2]), axes=(1,))


@rewrite(tosa.RESIZE)
def resize_as_lookups(node: Node) -> Value:
    """resize(x) → the nearest element, or a weighted sum of four"""
    x, dtype = node.input, node.output.dtype
    geometry = [node.attrs[name] for name in ("scale", "offset", "border")]
    rows, columns = (samples(x.shape[axis + 1], axis, *geometry) for axis in (0, 1))
    down, across = (1, -1, 1, 1), (1, 1, -1, 1)

    def at(row: Array, column: Array) -> Value:
        indices = constant(row.reshape(down), DType.INT32), constant(column.reshape(across), DType.INT32)
        return lookup(x, *indices, axes=(1, 2))

    if node.attrs["mode"] == "NEAREST_NEIGHBOR":
        return at(rows.nearest, columns.nearest)
    wide = DType.FP32 if dtype.is_float else dtype

    def mix(near: Value, far: Value, fraction: Array, unit: int) -> Value:
        weights = [share / unit if dtype.is_float else share for share in (unit - fraction, fraction)]
        return _as(near, wide) * weights[0] + _as(far, wide) * weights[1]

    upper, lower = (
        mix(at(row, columns.low), at(row, columns.high), columns.fraction.reshape(across), columns.unit)
        for row in (rows.low, rows.high)
    )
    return _as(mix(upper, lower, rows.fraction.reshape(down), rows.unit), dtype)


_RULES = (
    fourier_as_products,
    transposed_as_phases,
    multiply_in_float32,
    remove_depth_multiplier,
    pad_before_convolving,
    remove_convolution_zero_points,
    remove_matmul_zero_points,
    pad_before_max_pool,
    average_as_sum,
    rescale_in_steps,
    gather_as_lookup,
    resize_as_lookups,
)


def simplify(graph: Graph) -> Graph:
    bare = Graph(graph.inputs, graph.outputs, graph.variables)
    return apply_rules(passes.legalize(bare, keep=NATIVE_COMPOSITES), _RULES)
