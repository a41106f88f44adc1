"""A window that reaches far past its input would need a padded copy many times the input's size."""

from tosmith import ops
from tosmith.ir import Node, Value, tosa
from tosmith.ir.operators.layout import pairs
from tosmith.passes.engine import rewrite


@rewrite(tosa.CONV2D, tosa.CONV3D, tosa.DEPTHWISE_CONV2D, tosa.MAX_POOL2D, tosa.AVG_POOL2D)
def drop_taps_on_padding(node: Node) -> Value | None:
    """op(x, kernel) → op(x, the kernel without the outer taps that meet padding alone, in every window)"""
    (x, *operands), attrs = node.inputs, node.attrs
    first_axis = 0 if node.op is tosa.DEPTHWISE_CONV2D else 1  # of the weights
    kernel = operands[0].shape[first_axis:][: x.rank - 2] if operands else attrs["kernel"]
    gaps = attrs.get("dilation", (1, 1))
    kept, pad = [], []
    for axis, edges in enumerate(pairs(attrs["pad"])):
        travel = (node.output.shape[axis + 1] - 1) * attrs["stride"][axis]
        idle = [max(0, -((travel - edge) // gaps[axis])) for edge in edges]
        idle = idle if sum(idle) < kernel[axis] else [0, 0]
        kept.append(slice(idle[0], kernel[axis] - idle[1]))
        pad += [edge - count * gaps[axis] for edge, count in zip(edges, idle, strict=True)]
    if pad == list(attrs["pad"]):
        return None
    x = ops.pad(x, [(0, 0), *pairs(tuple(min(width, 0) for width in pad)), (0, 0)])
    pad = [max(width, 0) for width in pad]
    if not operands:
        return node.remake(x, kernel=[part.stop - part.start for part in kept], pad=pad)[0]
    weight, bias = operands
    return node.remake(x, ops.strided_slice(weight, [slice(None)] * first_axis + kept), bias, pad=pad)[0]
