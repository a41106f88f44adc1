"""Quantizes the constants of a stage."""

from collections.abc import Mapping

import numpy as np

from tosmith import ops
from tosmith.ir import Array, DType, Node, Value, constant, tosa
from tosmith.ir.families import CONVOLUTIONS
from tosmith.quantize.grids import FINEST_SCALE, Grid
from tosmith.quantize.stages import Stage

_LARGEST_WEIGHT = 127
# In steps of the accumulator, which must also hold the sum of products. Ethos-U stores 40 bits of bias.
_LARGEST_BIAS = {DType.INT8: 2.0**29, DType.INT16: 2.0**37}


def has_weights(stage: Stage) -> bool:
    node = stage.head
    is_product = node.op in (*CONVOLUTIONS, tosa.MATMUL) and node.output.dtype.is_float
    return is_product and node.input.data is None and all(x.data is not None for x in node.inputs[1:])


def rounded_weights(stage: Stage, grid: Grid, mean: Array) -> dict[Value, Value]:
    """What replaces the weights and the bias. `grid` and `mean` are those of the stage's input.

    Weights are int8, symmetric, with a scale for each output channel. The bias takes up the mean error
    that their rounding causes.
    """
    node, bias = stage.head, _bias(stage)
    weight = node.inputs[1].data
    assert weight is not None
    axes = {tosa.DEPTHWISE_CONV2D: (2, 3), tosa.MATMUL: (2,)}.get(node.op, (0,))
    largest = np.abs(weight).max(tuple(k for k in range(weight.ndim) if k not in axes), keepdims=True)
    offset = 0.0 if bias is None or bias.data is None else bias.data.ravel().astype(np.float64)
    # A dead channel has tiny weights and an ordinary bias, which its accumulator must still hold.
    for_bias = np.abs(offset) / (grid.scale * _LARGEST_BIAS[grid.dtype])
    scale = np.maximum(np.maximum(largest.ravel() / _LARGEST_WEIGHT, for_bias), FINEST_SCALE)
    scale = scale.astype(np.float32).reshape(largest.shape)
    stored = np.rint(weight / scale).astype(np.int8)
    replaced = {node.inputs[1]: ops.dequantize(constant(stored), scale)}
    if bias is not None:
        corrected = offset - _mean_error(node, mean, stored * scale - weight)
        replaced[bias] = constant(corrected.reshape(*bias.shape[:-1], -1), DType.FP32)
    return replaced


def _bias(stage: Stage) -> Value | None:
    if stage.head.op is not tosa.MATMUL:
        return stage.head.inputs[2]
    adds = [node for node in stage.nodes if node.op is tosa.ADD]
    return next((x for node in adds for x in node.inputs if x.data is not None), None)


def _mean_error(node: Node, mean: Array, weight_error: Array) -> Array:
    """The operator is linear, so its mean error is its error on the mean input, padding and all."""
    no_bias = [np.zeros(x.shape, np.float32) for x in node.inputs[2:]]
    (error,) = node.op.run(node, [mean.astype(np.float32), weight_error, *no_bias])
    return np.asarray(error.reshape(-1, error.shape[-1]).mean(0, np.float64))


def rounded_operands(stage: Stage, grids: Mapping[Value, Grid]) -> dict[Value, Value]:
    """Other constants become tensors like any, each on a grid of its own. Scalars stay exact."""
    node, replaced = stage.head, {}
    width = next((grids[x].dtype for x in (*stage.inputs, stage.output) if x in grids), DType.INT8)
    raised = raised_constants(stage, grids)
    for x in node.inputs[:2] if node.op in CONVOLUTIONS else node.inputs:
        data = raised.get(x, x).data
        if data is not None and x.dtype.is_float and (x.size > 1 or not node.op.elementwise):
            own = Grid.covering(float(data.min(initial=0)), float(data.max(initial=0)), width)
            grid = grids[stage.output] if node.op is tosa.CONCAT else own
            replaced[x] = grid.dequantize(grid.quantize(raised.get(x, x)))
    return raised | replaced


def raised_constants(stage: Stage, grids: Mapping[Value, Grid]) -> dict[Value, Value]:
    """Constants such as masks, raised to where the result saturates all the same."""
    node = stage.head
    if len(stage.nodes) > 1 or node.op not in (tosa.ADD, tosa.SELECT) or stage.output not in grids:
        return {}
    floor = grids[stage.output].ends[0]
    if node.op is tosa.ADD:
        floor -= sum(grids[x].ends[1] if x in grids else np.inf for x in stage.inputs)
    return {
        x: constant(np.maximum(x.data, floor), x.dtype)
        for x in node.inputs
        if x.data is not None and x.dtype.is_float and (x.data < floor).any()
    }
