"""Folds each dequantize → float operators → quantize into integer operators that round once.

An activation takes part when it has one constant scale and zero point, and is int8, int16 or their
unsigned forms, which are computed as signed. The types may differ from one edge of a region to another.
Between the edges these fold, in any combination:

- CONV2D, CONV3D, DEPTHWISE_CONV2D and TRANSPOSE_CONV2D, whose input is *plain* and whose weights are a
  dequantized 8-bit constant with a scale for each output channel at most. The bias is any constant.
- MATMUL of a plain value and such weights, as a 1×1 CONV2D, and MATMUL of two plain values.
- ADD, SUB, MUL, NEGATE, ABS, MAXIMUM, MINIMUM, CLAMP, SELECT, REDUCE_SUM and `parametric_relu`, with
  constants of any shape. A constant for each channel after a convolution or MATMUL joins its bias or scale.
- AVG_POOL2D, bilinear RESIZE, `softmax_along` (not its logarithm), `normalized` and ARGMAX of a plain
  value, and comparisons of a plain value with a constant or another plain value.
- All data movement, nearest RESIZE, MAX_POOL2D, REDUCE_MAX and REDUCE_MIN.
- Any elementwise operators and composites whose only operands are one plain value and scalar constants,
  as one TABLE.

A plain value is a dequantized activation, after nothing but data movement, maxima, minima, positive scalar
factors and clamps at its own levels. So the operands of a convolution need a pair of their own, and its
bias, activation or residual sum need none.

Moves and 8-bit tables are exact, and int16 tables interpolate to within 64 steps. Softmax is that of
`ops.integer_softmax`. All else is within one step of the float operators, and a region for which that
cannot be shown stays float, between a real dequantize and quantize. So do layers with float weights.
"""

from tosmith import ops
from tosmith.ir import Graph
from tosmith.passes.engine import apply_rules
from tosmith.passes.integer.edges import with_integer_edges
from tosmith.passes.integer.interface import with_known_scales
from tosmith.passes.integer.sweep import fold_regions
from tosmith.passes.integer.weights import fold_all_but_weights, fold_weights
from tosmith.passes.simplification import SIMPLIFICATIONS

__all__ = [
    "fold_all_but_weights",
    "has_quantization",
    "to_integer",
    "with_integer_edges",
    "with_known_scales",
]


def has_quantization(graph: Graph) -> bool:
    return any(node.op in (ops.quantized, ops.dequantized) for node in graph.walk())


def to_integer(graph: Graph) -> Graph:
    """A float witness whose value becomes an integer gets the `spec.quantization` that leads back to it."""
    graph = fold_weights(fold_regions(fold_all_but_weights(graph)))
    return apply_rules(graph, SIMPLIFICATIONS)
